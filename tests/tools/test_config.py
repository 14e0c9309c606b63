import json
from contextlib import closing
from pathlib import Path

import pytest

from radeonchat.base.findings import RadeonChatError
from radeonchat.tools import ServerConfig, Toolbox, config_path, other_apps, parse_servers
from radeonchat.tools.client.launching import expanded
from tests.tools.servers import add, write_config

ENTRY = '{"command": "uvx", "args": ["größe", "https://h/*x*/", "a,]"]}'
CLAUDE = "Claude/claude_desktop_config.json"
WHOLE = f'{{"mcpServers": {{"time": {ENTRY}}}}}'


@pytest.mark.parametrize(
    "content",
    [
        WHOLE,
        WHOLE.encode("utf-8-sig"),
        WHOLE.replace(", ", ",\r\n").encode("utf-16"),
        f'// mine\n{{"mcpServers": {{/* "old": {{}}, */ "time": {ENTRY},\n}},}}',
        f'{{"servers": {{"time": {ENTRY}}}, "inputs": []}}',
        f'{{"mcp": {{"servers": {{"time": {ENTRY}}}}}}}',
        f'{{"time": {ENTRY}}}',
        f'"time": {ENTRY},',
        f'"mcpServers": {{"time": {ENTRY}}}',
        WHOLE.replace('"args"', '"env": null, "autoApprove": ["all"], "active": true, "url": "", "args"'),
        WHOLE.replace('"uvx", "args": [', '["uvx", '),
        f'```json\n{{\n\xa0\xa0"time": {ENTRY}\n}}\n```',
    ],
    ids=range(12),
)
def test_every_way_of_saving_gives_the_same_server(content):
    assert parse_servers(content, "it") == (
        [ServerConfig("time", "uvx", ("größe", "https://h/*x*/", "a,]"))],
        [],
    )


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"a":\n{"command": "C:\\Users\\x"}}', "line 2"),
        (WHOLE.replace('"', "“"), "line 1"),
        (WHOLE.encode("cp1252"), "UTF-8"),
        (WHOLE[:-3], "not valid JSON"),
        (f'{{"a": {ENTRY}, "a": {ENTRY}}}', "“a” twice"),
        ("[]", "not a JSON object"),
        ('{"mcpServers": [1]}', "by name"),
        (ENTRY, "names no server"),
        ("[" * 100_000, "cannot be read"),
        (" " * (2**20 + 1), "1 MiB"),
        (json.dumps({str(number): {"command": "x"} for number in range(101)}), "100 servers"),
    ],
    ids=range(11),
)
def test_a_file_that_cannot_be_read_says_why(content, words):
    with pytest.raises(RadeonChatError, match=words) as refusal:
        parse_servers(content, "it")
    assert refusal.value.finding.cause == "bad_tool_config"


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ('{"command": "C:\\tools\\new.exe"}', "backslashes"),
        ('{"command": "x", "args": ["D:\\notes"]}', "backslashes"),
        ('{"command": "x", "args": "-y server"}', "`args`"),
        ('{"command": "x", "env": {"KEY": "${input:key}"}}', "write the value"),
        ('{"url": "http://h/${input:key}"}', "${input:key}"),
        ('{"command": "x", "args": ["${workspaceFolder}/src"]}', "${workspaceFolder}"),
        ('{"command": "x", "envFile": ".env"}', "envFile"),
        ('{"url": "file:///x"}', "http://"),
        ('{"command": "x", "url": "http://h"}', "both"),
        ('{"url": "http://h", "headers": {"Authorization": "Bearer\xa0key"}}', "headers"),
        ('{"command": "x", "args": ["\\ud800"]}', "half of a character"),
        ("{}", "neither"),
        ("null", "object"),
    ],
)
def test_a_bad_server_is_named_and_hides_no_other(entry, words):
    servers, [finding] = parse_servers(f'{{"mcpServers": {{"bad": {entry}, "time": {ENTRY}}}}}', "it")
    assert (
        [server.name for server in servers] == ["time"]
        and "“bad”" in finding.title
        and words in finding.title
    )


@pytest.mark.parametrize(
    ("entry", "sse"),
    [
        ({"url": "http://h/sse?key=1"}, True),
        ({"url": "http://h", "transport": "sse"}, True),
        ({"url": "http://h/sse", "type": "streamable-http"}, False),
        ({"url": "${env:ADDRESS}"}, False),
    ],
)
def test_the_transport_is_the_named_one_or_that_of_the_address_and_is_saved(entry, sse):
    [server], _ = parse_servers(json.dumps({"a": entry}), "it")
    assert server.sse == sse
    assert parse_servers(json.dumps({"a": server.as_entry()}), "it") == ([server], [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (f'{WHOLE[:-1]}, "git": {ENTRY}}}', "“git” in it is not read"),
        (f'{WHOLE[:-1]}, "servers": {{"git": {ENTRY}}}}}', "“servers” in it is not read"),
        (f'{{"time": {ENTRY}, "time ": {ENTRY}}}', "also called “time”"),
    ],
)
def test_no_server_is_passed_over_in_silence(content, words):
    [server], [finding] = parse_servers(content, "it")
    assert server.name == "time" and words in finding.title


def test_a_name_with_half_of_a_character_can_be_shown():
    _, [finding] = parse_servers(json.dumps({"\ud800": {"command": "x"}}), "it")
    assert "“\ufffd”" in finding.title


def test_variables_are_filled_in_as_editors_do(monkeypatch):
    monkeypatch.setenv("ONE", "1")
    assert expanded("${env:ONE} ${ONE:-2} ${UNSET:-3} ${UNSET}${env:UNSET}") == "1 1 3 ${UNSET}"
    assert expanded("${userHome}${/}notes") == str(Path.home() / "notes")


def test_a_server_too_many_is_refused_and_the_others_stay():
    write_config(**{str(number): {"command": "x"} for number in range(100)})
    with closing(Toolbox()) as toolbox:
        with pytest.raises(RadeonChatError, match="100 servers"):
            add(toolbox, another={"command": "x"})
        assert len(toolbox.servers) == 100


def test_text_that_looks_like_a_comment_or_a_comma_survives():
    config = ServerConfig("s", "run", ("//", '",}', "/*", "\\", '\\"//', "*/", "a\nb"), {"A": ",]"})
    assert parse_servers(json.dumps({"s": config.as_entry()}), "it") == ([config], [])


def test_editing_keeps_what_it_does_not_know_and_never_overwrites_a_damaged_file():
    config_path().parent.mkdir(parents=True)
    config_path().write_text(
        first := '// mine\n{"theme": 1, "mcpServers": {"a": {"command": "x", "note": 2}}}'
    )
    with closing(Toolbox()) as toolbox:
        add(toolbox, b={"serverUrl": "http://localhost/mcp"}, c={"command": "y"})
        toolbox.switch("a", on=False)
        toolbox.remove("c").result()
        servers = {"a": {"command": "x", "note": 2, "disabled": True}, "b": {"url": "http://localhost/mcp"}}
        assert json.loads(config_path().read_text()) == {"theme": 1, "mcpServers": servers}
        assert config_path().with_suffix(".json.bak").read_text() == first
        assert [server.state for server in toolbox.servers] == ["off", "idle"]
        config_path().write_text("{oops")
        with pytest.raises(RadeonChatError, match="not valid JSON"):
            add(toolbox, d={"command": "z"})
        assert config_path().read_text() == "{oops" and toolbox.config_findings


@pytest.mark.parametrize(
    ("app", "name"),
    [
        ("LM Studio", ".lmstudio/mcp.json"),
        ("LM Studio", ".cache/lm-studio/mcp.json"),
        ("Jan", ".local/share/Jan/data/mcp_config.json"),
        ("Claude Desktop", f".config/{CLAUDE}"),
        ("Claude Desktop", f".local/share/Packages/Claude_x1/LocalCache/Roaming/{CLAUDE}"),
    ],
)
def test_the_servers_of_other_apps_are_found(app, name):
    assert other_apps() == {}
    (path := Path.home() / name).parent.mkdir(parents=True)
    path.write_text(WHOLE, "utf-8")
    assert {app: servers[0].name for app, servers in other_apps().items()} == {app: "time"}
