"""The settings that the API page offers carry any key whole."""

import json
import subprocess
import sys

import pytest
import yaml

from radeonchat.server.clients import CLIENTS, Connection

API = Connection("http://[::1]:9", "a'b\"c$(d)`e`\\;#&", 40000, sees=True)
BY_NAME = {client.name: client for client in CLIENTS}


@pytest.mark.parametrize("name", ["opencode", "Continue"])
def test_a_file_holds_the_address_the_key_and_the_context(name):
    (step,) = BY_NAME[name].steps(API)
    content = json.dumps((json.loads if step.file.endswith("json") else yaml.safe_load)(step.text))
    assert all(json.dumps(value) in content for value in (API.v1, API.key, API.context))


@pytest.mark.skipif(sys.platform == "win32", reason="there they are PowerShell's")
@pytest.mark.parametrize("name", ["Claude Code", "Codex", "Cline", "aider"])
def test_a_command_hands_the_key_over_as_it_is(name, tmp_path):
    program = tmp_path / name.split()[0].lower()
    program.write_text('#!/bin/sh\nprintf "%s\\n" "$@"; env')
    program.chmod(0o755)
    command = ["sh", "-c", BY_NAME[name].steps(API)[-1].text]
    given = subprocess.check_output(command, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, text=True)
    assert f"{API.key}\n" in given and API.url in given


def test_windows_gets_powershell(monkeypatch):
    monkeypatch.setattr("radeonchat.server.clients.sys", type("Windows", (), {"platform": "win32"}))
    (step,) = BY_NAME["Codex"].steps(API)
    assert step.text.startswith(
        "$env:RADEONCHAT_API_KEY = 'a''b\"c$(d)`e`\\;#&'\ncodex `\n  -c 'model=local' `\n"
    )
