"""`radeonchat engines`, as a user runs it."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from radeonchat.base.download import sha256_of
from radeonchat.cli.main import run
from tests.support.fake_engines import engine_files, lay_engine, make_wheel

linux_only = pytest.mark.skipif(sys.platform == "win32", reason="uses Linux libraries")


def engines(*arguments, **options):
    command = [sys.executable, "-m", "radeonchat", "engines", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in done.stderr
    return done.returncode, json.loads(done.stdout) if "--json" in arguments else done.stdout + done.stderr


@pytest.fixture(scope="module")
def real_wheel(tmp_path_factory):
    """The engine that came with the bindings, packed as a wheel."""
    folder = Path(importlib.util.find_spec("llama_cpp").origin).with_name("lib")
    libraries = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}
    return make_wheel(tmp_path_factory.mktemp("wheel"), libraries)


def test_a_real_wheel_is_installed_over_a_cut_connection_tested_listed_and_removed(index, real_wheel):
    index.publish("cpu/llama-cpp-python", real_wheel)
    index.cuts = 1
    status, installed = engines("install", "cpu", "--json")
    assert (status, installed["passed"], installed["findings"]) == (0, True, [])
    assert [start > 0 for _, start in index.requests] == [False, True]
    listed = {row["backend"]: row for row in engines("list", "--json")[1]}
    assert list(listed) == ["vulkan", "rocm", "cpu"]
    assert (listed["cpu"]["state"], listed["cpu"]["origin"]) == ("ready", "installed")
    assert [row["observed"] for row in listed.values()] == [None, None, "passed"]
    assert listed["cpu"]["path"] in engines()[1]
    assert engines("remove", "cpu", "--json")[1]["freed_bytes"] == listed["cpu"]["removable_bytes"] > 0
    assert "Nothing to remove" in engines("remove", "cpu")[1]


def test_a_real_wheel_with_a_wrong_hash_is_refused(index, real_wheel):
    index.publish("cpu/llama-cpp-python", real_wheel, sha256="f" * 64)
    status, answer = engines("install", "cpu", "--json")
    assert (status, answer["error"]["cause"]) == (1, "checksum_mismatch")


def test_a_real_wheel_on_a_full_disk_is_refused(index, real_wheel, monkeypatch, capsys):
    index.publish("cpu/llama-cpp-python", real_wheel)
    full = shutil.disk_usage(real_wheel)._replace(free=real_wheel.stat().st_size // 2)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: full)
    assert run(["engines", "install", "cpu", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["cause"] == "disk_full"


@linux_only
def test_an_engine_that_does_not_load_is_installed_but_never_called_working(tmp_path):
    status, answer = engines("install", "cpu", "--from", make_wheel(tmp_path, engine_files()), "--json")
    assert (status, answer["passed"], len(answer["findings"])) == (0, False, 1)
    assert "is passed over" in engines()[1]


@linux_only
def test_the_real_vulkan_engine_from_a_file_passes_its_test(tmp_path, lavapipe):
    wheel = make_wheel(tmp_path, {file.name: file.read_bytes() for file in lavapipe.glob("lib*.so*")})
    environment = {name: value for name, value in os.environ.items() if name != "LLAMA_CPP_LIB_PATH"}
    status, words = engines("install", "vulkan", "--from", wheel, env=environment)
    assert status == 0 and "Vulkan is installed and passed its test." in words


def test_inspect(tmp_path):
    folder = lay_engine(tmp_path / "движок", "rocm", gfx=["gfx1100", "gfx906"])
    status, answer = engines("inspect", folder, "--json")
    assert (status, answer["backends"], answer["gfx_targets"]) == (0, ["cpu", "rocm"], ["gfx906", "gfx1100"])
    assert "gfx906, gfx1100" in engines("inspect", folder)[1]


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["inspect", "absent"], 1, "file_not_found"),
        (["install", "vulkan", "--from", "absent.whl"], 1, "file_not_found"),
        (["install", "cuda"], 2, "usage"),
        (["build", "vulkan", "--target", "gfx1100"], 1, "unsupported_gfx"),
    ],
)
def test_mistakes_get_a_cause(tmp_path, arguments, status, cause):
    got, answer = engines(*arguments, "--json", cwd=tmp_path)
    assert (got, answer["error"]["cause"]) == (status, cause)


def test_a_download_without_a_published_hash_is_never_installed_in_silence(index, real_wheel):
    index.publish("cpu/llama-cpp-python", real_wheel, sha256="")
    (warning,) = engines("install", "cpu", "--json")[1]["findings"]
    assert warning["cause"] == "unverified_download" and sha256_of(real_wheel) in warning["fix"]


def test_downloads_can_be_turned_off(monkeypatch):
    monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", "none")
    status, answer = engines("install", "vulkan", "--json")
    assert status == 1 and "turned off" in answer["error"]["message"]
