import io
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from radeonchat.base.findings import RadeonChatError
from radeonchat.diagnosis import explain, explain_any_log, log_text, read_log
from radeonchat.diagnosis.causes import causes
from radeonchat.diagnosis.signs import HEALTH, compiled, rules

BLOCKS = Path(__file__).with_name("logs.txt").read_text("utf-8").split("\n== ")[1:]
LOGS = dict(block.split("\n", 1) for block in BLOCKS)
TROUBLE = ["not", "timeout", "reset", "missing", "slot", "ok"]
LOST = "ggml_vulkan: device lost on Vulkan0"


def coloured(text):
    return "".join(f"\x1b[1;31m{word}\x1b[0m " for word in text.split(" "))


SAVED = {
    "as it is": lambda text: text.encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": lambda text: text.encode("utf-16-be"),
    "appended and cut": lambda text: b"start\n" + text.encode("utf-16-le") + b"\n",
    "coloured": lambda text: coloured(text).encode(),
    "stray bytes": lambda text: b"\xef\xbb\xbf\xff\xe9\n" + text.encode(),
}


@pytest.mark.parametrize("title", LOGS)
def test_a_log_has_one_cause_however_it_was_saved(title):
    found = {way: explain(read_log(io.BytesIO(save(LOGS[title])))).cause for way, save in SAVED.items()}
    assert found == dict.fromkeys(SAVED, title.partition(":")[0])


def test_every_sign_has_a_log_words_and_known_facts():
    shown = {title.partition(":")[0] for title in LOGS}
    used = {"harmless", "replies", "gave_up", "linux", "windows", *HEALTH}
    for entry in rules().advice:
        assert set(entry.causes) <= set(causes())
        used |= set(entry.needs)
    for sign in rules().signs:
        assert sign.cause in shown and sign.cause in causes()
        used |= {*sign.needs, *sign.unless, sign.recovered_by} - {None}
    assert used == set(rules().facts)


def test_no_pattern_is_lost_to_capitals_or_matches_nothing_at_all():
    groups = (rules().cut, *rules().facts.values(), *(sign.patterns for sign in rules().signs))
    for pattern in (pattern for group in groups for pattern in group):
        plain = pattern.replace(r"\S", "").replace(r"\W", "").replace(r"\Z", "")
        assert plain == plain.lower() and " ?" not in pattern and " *" not in pattern
        assert compiled(pattern).search("") is None


def test_the_telling_line_is_quoted_as_written():
    assert explain(f"loading\n\x1b[31m{LOST}\x1b[0m\nAborted\n").detail == LOST


NO_DEVICE = "ggml_cuda_init: failed to initialize ROCm: no ROCm-capable device is detected\n"


@pytest.mark.parametrize(
    ("log", "said", "unsaid"),
    [
        (NO_DEVICE + r"loaded ROCm backend from C:\llm\ggml-hip.dll", "Adrenalin", "/dev/"),
        (NO_DEVICE + "loaded ROCm backend from /opt/llm/libggml-hip.so", "amdgpu", "Adrenalin"),
        (LOGS["no_gpu_found: Ollama leaves an integrated GPU out"], "OLLAMA_IGPU_ENABLE=1", "driver"),
        (LOGS["gpu_device_missing: the container does not start"], "--device /dev/kfd", "usermod"),
        ("Welcome to KoboldCpp\n" + LOGS["out_of_vram: Vulkan"], "--gpulayers", "-ngl"),
        (LOGS["engine_crashed: a fast fail, as JavaScript rounds it"], "LM Studio", "Mesa"),
        (LOGS["engine_crashed: in the event log"], "Adrenalin", "LM Studio"),
        (LOGS["cpu_only_build: Ollama lists a card that it has no library for"], "ollama-rocm", "-DGGML"),
        ("llama-cli -m ~/.lmstudio/models/m.gguf\n" + LOGS["out_of_vram: Vulkan"], "-ngl", "GPU Offload"),
    ],
)
def test_advice_is_for_the_system_and_program_that_wrote_the_log(log, said, unsaid):
    fix = explain_any_log(log).fix
    assert said in fix and unsaid not in fix


def test_an_empty_log_is_called_empty():
    assert explain(" \n").title == "The log is empty."


@pytest.mark.parametrize("middle", [LOST, ""])
@pytest.mark.parametrize("filler", ["repeats", "prose", "trouble", "one line"])
def test_a_cause_in_the_middle_of_a_long_log_is_found(filler, middle):
    words = random.Random(1)
    half = {
        "repeats": lambda: "".join(
            f"slot release: id 0 | task {n} | no error so far\n" for n in range(30_000)
        ),
        "prose": lambda: "".join("".join(words.choices("wxyz", k=60)) + "\n" for _ in range(20_000)),
        "trouble": lambda: "".join(" ".join(words.choices(TROUBLE, k=12)) + "\n" for _ in range(15_000)),
        "one line": lambda: "one more tensor " * 90_000,
    }[filler]
    assert explain(f"{half()}{middle}\n{half()}").cause == ("device_lost" if middle else "unknown")


@pytest.mark.parametrize("before", range(0, 40, 3))
def test_no_line_is_cut_where_a_log_is_taken_in_blocks(monkeypatch, before):
    monkeypatch.setattr(log_text, "_BLOCK", 50)
    lines = ["ok"] * before + [LOST] + ["ok"] * 40
    assert log_text.log_lines("\n".join(lines)) == lines


def test_a_log_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(log_text, "MAX_LOG_BYTES", 2048)
    assert read_log(io.BytesIO(b"x" * 2048))
    with pytest.raises(RadeonChatError, match="larger than 2 KiB"):
        read_log(io.BytesIO(b"x" * 2049))


@given(st.text() | st.binary().map(lambda content: read_log(io.BytesIO(content))))
def test_any_text_gets_a_known_cause(text):
    assert explain(text).cause in causes()
