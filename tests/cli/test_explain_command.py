import io
import json
import subprocess
import sys
from pathlib import Path

import pytest

from radeonchat.cli.main import run

LOG = "loading\r\n\x1b[31mROCm error: out of memory\x1b]0;title\x07\r\n"


def test_a_log_from_powershell(tmp_path, capsys):
    (tmp_path / "run.log").write_bytes(LOG.encode("utf-16"))
    assert run(["explain", str(tmp_path / "run.log"), "--json"]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert answer["cause"] == "out_of_vram" and "ran out of memory" in answer["title"] and answer["fix"]


def test_stdin_is_quoted_without_its_control_characters(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    assert run(["explain", "-"]) == 0
    printed = capsys.readouterr().out
    assert "The log says: ROCm error: out of memory" in printed and "\x1b" not in printed


def test_a_missing_log_is_an_error(tmp_path, capsys):
    assert run(["explain", str(tmp_path / "gone.log"), "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["cause"] == "file_not_found"


def test_running_out_of_memory_is_said_plainly(monkeypatch, capsys):
    class Endless(io.BytesIO):
        def read(self, size):
            return bytes(2**60)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Endless()))
    assert run(["explain", "-", "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["error"]["cause"] == "out_of_ram"


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_standard_output_is_named_without_a_traceback():
    with Path("/dev/full").open("wb") as full:
        command = [sys.executable, "-m", "radeonchat", "explain", "-", "--json"]
        done = subprocess.run(command, input="text", stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1) and "disk is full" in done.stderr
