"""The toolbox against real servers, and against one that misbehaves."""

import json
import socket
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from radeonchat.base.findings import Cancelled
from radeonchat.tools import Tool, Toolbox, by_call_name
from tests.support.running import wait_until
from tests.tools.servers import GIT, PATIENT, TIME, add, calls_made, odd, write_config

OVER_HTTP = """
import socket, sys, uvicorn
from mcp.server.mcpserver import MCPServer
from starlette.responses import Response
server = MCPServer("adder")
@server.tool()
def add(a: int, b: int) -> int:
    return a + b
apps = {"/mcp": server.streamable_http_app(), "/sse": server.sse_app()}
async def app(scope, receive, send):
    if scope["type"] == "http" and (b"authorization", b"Bearer sesame") not in scope["headers"]:
        return await Response(status_code=401)(scope, receive, send)
    await apps["/mcp" if scope.get("path", "/mcp") == "/mcp" else "/sse"](scope, receive, send)
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="critical", interface="asgi3")).run([listener])
"""
HOLDS_A_SERVER = """
import sys
from radeonchat.tools import Toolbox
toolbox = Toolbox(ask_first=False)
print(toolbox.start().result()[0].state, flush=True)
sys.stdin.read()
"""


@pytest.fixture
def toolbox():
    with closing(Toolbox()) as toolbox:
        yield toolbox


def started(toolbox, **servers):
    add(toolbox, **servers)
    return {server.name: server for server in toolbox.start().result()}


def call(toolbox, tool_id, **arguments):
    return toolbox.call(next(tool for tool in toolbox.tools if tool.id == tool_id), arguments).result()


def any_alive(folder):
    for pid in json.loads((folder / "pids").read_text()):
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return True
    return False


def test_the_real_time_and_git_servers(toolbox, tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "größe.txt").write_text("new")
    (tmp_path / "notes.txt").write_text("new")
    servers = started(toolbox, time=TIME | PATIENT, git=GIT | PATIENT)
    assert [(server.state, server.finding) for server in servers.values()] == [("ready", None)] * 2
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    assert "T21:00:00+09:00" in call(toolbox, "time/convert_time", time="12:00", **zones).text
    assert "notes.txt" in call(toolbox, "git/git_status", repo_path=str(tmp_path)).text
    wrong = call(toolbox, "time/get_current_time", timezone="Mars/Olympus")
    assert wrong.failed and "Mars" in wrong.text and wrong.finding is None


def test_servers_over_http(toolbox, monkeypatch):
    monkeypatch.setenv("ADDER_KEY", "sesame")
    with (
        subprocess.Popen([sys.executable, "-c", OVER_HTTP], stdout=subprocess.PIPE) as host,
        socket.socket() as shut,
    ):
        try:
            shut.bind(("127.0.0.1", 0))
            base = f"http://127.0.0.1:{int(host.stdout.readline())}"
            key = {"headers": {"Authorization": "Bearer ${env:ADDER_KEY}"}} | PATIENT
            servers = started(
                toolbox,
                new={"url": f"{base}/mcp"} | key,
                old={"url": f"{base}/sse", "type": "sse"} | key,
                keyless={"url": f"{base}/mcp"} | PATIENT,
                down={"url": f"http://127.0.0.1:{shut.getsockname()[1]}/mcp"},
            )
            assert call(toolbox, "new/add", a=2, b=3).text == call(toolbox, "old/add", a=1, b=4).text == "5"
        finally:
            host.kill()
    assert "refused access" in servers["keyless"].finding.title
    assert "cannot be reached" in servers["down"].finding.title
    assert call(toolbox, "new/add", a=2, b=3).finding.cause == "tool_server_unreachable"


@pytest.mark.parametrize(
    ("mode", "cause", "evidence"),
    [
        ("exits", "tool_server_crashed", "No API key"),
        ("silent", "tool_server_timeout", ""),
        ("babbles", "tool_server_flood", "rubbish"),
        ("invalid", "tool_server_invalid", ""),
        ("endless", "tool_server_flood", ""),
        ("notifies", "tool_server_flood", ""),
    ],
)
def test_a_server_that_cannot_start_is_named_and_ended_and_the_others_go_on(
    toolbox, tmp_path, mode, cause, evidence
):
    (good := tmp_path / "good").mkdir()
    limit = {"timeoutSeconds": 2} if mode == "silent" else {}
    servers = started(toolbox, bad=odd(tmp_path, mode, **limit), good=odd(good))
    finding = servers["bad"].finding
    assert (servers["bad"].state, finding.cause) == ("failed", cause)
    assert "“bad”" in finding.title and evidence in finding.detail
    assert call(toolbox, "good/echo", text="still here").text == "still here"
    wait_until(lambda: not any_alive(tmp_path))


@pytest.mark.parametrize(
    ("entry", "advice"),
    [
        ({"command": "npx", "args": ["-y", "server"]}, "nodejs.org"),
        ({"command": "uvx mcp-server-time"}, "astral.sh"),
        ({"command": sys.executable, "cwd": "/no/such/folder"}, "cwd"),
    ],
)
def test_what_is_missing_is_named_with_how_to_get_it(toolbox, tmp_path, entry, advice):
    finding = started(toolbox, lost=entry | {"env": {"PATH": str(tmp_path)}})["lost"].finding
    assert finding.cause == "tool_server_missing" and advice in finding.fix


@pytest.mark.parametrize("mode", ["strict", "modern"])
def test_a_server_that_takes_only_the_older_or_the_newer_protocol(toolbox, tmp_path, mode):
    assert started(toolbox, odd=odd(tmp_path, mode))["odd"].finding is None
    assert call(toolbox, "odd/echo", text="Hi").text == "Hi"


def test_a_result_that_was_cut_inside_an_emoji_arrives(toolbox, tmp_path):
    started(toolbox, odd=odd(tmp_path))
    assert call(toolbox, "odd/echo", text="🦙🦙", units=3).text == "🦙\ufffd"


def test_a_greeting_on_stdout_is_only_a_warning(toolbox, tmp_path):
    server = started(toolbox, odd=odd(tmp_path, "chatty"))["odd"]
    assert (server.state, server.finding.severity) == ("ready", "warning") and "Welcome" in toolbox.log("odd")


@pytest.mark.parametrize(
    ("name", "cause"), [("crash", "tool_server_crashed"), ("flood", "tool_server_flood")]
)
def test_a_call_that_ends_its_server_fails_once_and_the_next_starts_it_again(toolbox, tmp_path, name, cause):
    tools = by_call_name(started(toolbox, odd=odd(tmp_path))["odd"].tools)
    result = toolbox.call(tools[name], {}).result()
    assert result.failed and result.finding.cause == cause
    assert toolbox.call(tools["echo"], {"text": "back"}).result().text == "back"
    assert calls_made(tmp_path) == [name, "echo"]


def test_a_call_that_hangs_times_out_or_is_cancelled(toolbox, tmp_path, monkeypatch):
    tools = by_call_name(started(toolbox, odd=odd(tmp_path, timeoutSeconds=None))["odd"].tools)
    waiting = toolbox.call(tools["hang"], {})
    wait_until(lambda: calls_made(tmp_path))
    waiting.cancel()
    with pytest.raises(Cancelled):
        waiting.result()
    with monkeypatch.context() as hurried:
        hurried.setattr("radeonchat.tools.client.connection.CALL_SECONDS", 0.2)
        assert call(toolbox, "odd/hang").finding.cause == "tool_server_timeout"
    assert call(toolbox, "odd/echo", text="awake").text == "awake"


def test_a_server_that_is_busy_with_a_call_is_not_taken_for_hung(toolbox, tmp_path, monkeypatch):
    echo = by_call_name(started(toolbox, odd=odd(tmp_path, timeoutSeconds=None))["odd"].tools)["echo"]
    first = toolbox.call(echo, {"text": "built", "until": str(tmp_path / "go")})
    wait_until(lambda: calls_made(tmp_path))
    with monkeypatch.context() as hurried:
        hurried.setattr("radeonchat.tools.client.connection.START_SECONDS", 0)
        second = toolbox.call(echo, {"text": "next"})
        assert [server.state for server in toolbox.start().result()] == ["ready"]
    (tmp_path / "go").touch()
    assert (first.result().text, second.result().text) == ("built", "next")


def test_a_server_gets_its_own_variables_and_none_of_the_apps_keys(toolbox, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")
    started(toolbox, odd=odd(tmp_path, env={"PORT": 80, "DEBUG": True}))
    seen = json.loads(call(toolbox, "odd/environment").text)
    assert (seen["PORT"], seen["DEBUG"]) == ("80", "true") and "HF_TOKEN" not in seen


def test_a_command_runs_only_once_the_user_has_seen_it(toolbox, tmp_path):
    write_config(odd=odd(tmp_path))
    [server] = toolbox.start().result()
    assert server.state == "new" and not (tmp_path / "pids").exists()
    toolbox.approve(server.config)
    [tool, *_] = toolbox.start().result()[0].tools
    write_config(odd=odd(tmp_path, "chatty"))
    assert toolbox.start().result()[0].state == "new"
    assert toolbox.call(tool, {}).result().failed and not calls_made(tmp_path)
    wait_until(lambda: not any_alive(tmp_path))


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_no_server_outlives_the_app_even_one_that_ignores_signals(tmp_path, ending):
    write_config(odd=odd(tmp_path, "stubborn"))
    if ending == "close":
        with closing(Toolbox(ask_first=False)) as toolbox:
            assert toolbox.start().result()[0].state == "ready"
    else:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([sys.executable, "-c", HOLDS_A_SERVER], **pipes) as app:
            assert app.stdout.readline().strip() == b"ready" and any_alive(tmp_path)
            app.kill()
    wait_until(lambda: not any_alive(tmp_path))


def test_the_sdk_is_not_loaded_until_a_server_starts():
    script = (
        "import sys; from tests.support.scripted import Driver; Driver().close(); print('mcp' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
    assert done.stdout.strip() == b"False"


def test_arguments_of_a_windows_launcher_stay_text():
    from radeonchat.tools.client.launching import for_batch_file

    passed, variables = for_batch_file(["-y", "db://h?a=1&b=%PATH%", '{"a": 1}', "C:\\x (1)\\"])
    assert passed == ["-y", *(f"%MCP_ARGUMENT_{number}%" for number in (1, 2, 3))]
    assert list(variables.values()) == ['"db://h?a=1&b=%PATH%"', '"{""a"": 1}"', '"C:\\x (1)\\\\"']


def test_tools_of_one_name_are_told_apart():
    tools = [Tool("a", "read"), Tool("b c", "read"), Tool("a", "x.y"), Tool("a", "x_y")]
    assert list(by_call_name(tools)) == ["a_read", "b_c_read", "x_y", "x_y_"]
