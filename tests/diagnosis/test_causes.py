import ast
import tomllib
from pathlib import Path

import pytest

import radeonchat
from radeonchat.diagnosis import explain_exit, finding_for, without_private
from radeonchat.diagnosis.causes import causes


def test_every_cause_has_sentences_for_both_systems():
    for cause in causes():
        linux, windows = (finding_for(cause, os=name) for name in ("linux", "windows"))
        assert all(text.endswith(".") for text in (linux.title, linux.fix, windows.fix))
        assert "sudo" not in windows.fix and "Adrenalin" not in linux.fix


def test_the_code_and_the_list_have_the_same_causes():
    package = Path(radeonchat.__file__).parent
    nodes = [node for file in package.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]
    makers = ("Finding", "failure", "finding_for", "server_fault")
    calls = (node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") in makers)
    made = {call.args[0].value for call in calls if call.args and isinstance(call.args[0], ast.Constant)}
    in_code = set(tomllib.loads((package / "diagnosis/causes.toml").read_text("utf-8"))["worded_in_code"])
    assert made - in_code - set(causes()) == set()
    assert in_code - {node.value for node in nodes if isinstance(node, ast.Constant)} == set()


def test_overrides_replace_fields():
    finding = finding_for("out_of_vram", title="Too big.", action=None)
    assert (finding.title, finding.action, finding.fix) == ("Too big.", None, finding_for("out_of_vram").fix)


@pytest.mark.parametrize(
    ("code", "log", "cause"),
    [
        (-4, "", "illegal_instruction"),
        (0xC000001D, "", "illegal_instruction"),
        (-1073741795, "", "illegal_instruction"),
        (-7, "", "model_changed"),
        (0xC0000006, "", "model_changed"),
        (-9, "", "worker_killed"),
        (-11, "", "engine_crashed"),
        (-6, "ROCm error: out of memory", "out_of_vram"),
        (3, "vk::Queue::submit: ErrorDeviceLost", "device_lost"),
        (-6, "load_tensors: offloaded 0/31 layers to GPU", "engine_crashed"),
        (-11, "ggml_vulkan: 0 = llvmpipe (LLVM 19)", "engine_crashed"),
    ],
)
def test_a_dead_worker_has_a_cause(code, log, cause):
    finding = explain_exit(code, log)
    assert finding.cause == cause
    assert log in finding.detail and "The engine ended with" in finding.detail


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("in /home/ada/rocm", "in /home/<user>/rocm"),
        (r"C:\Users\Ada Byron\hip", r"C:\Users\<user>\hip"),
        ("/run/media/ada/disk", "/run/media/<user>/disk"),
        ("/data/grace/engines", "/data/<user>/engines"),
        ("/srv/homes/g/.local", "~/.local"),
        ("token hf_abcDEF123456 and open-sesame", "token <secret> and <secret>"),
        ("a graceful /data/graceful", "a graceful /data/graceful"),
    ],
)
def test_private_parts_are_taken_out(text, public, monkeypatch):
    monkeypatch.setenv("USER", "grace")
    monkeypatch.setenv("HOME", "/srv/homes/g")
    assert without_private(text, ["open-sesame", ""]) == public
