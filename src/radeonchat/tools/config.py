"""Reads servers from JSON in the `mcpServers` form, as a whole file or as a snippet from a server's page."""

import json
import re
import shlex
from collections import Counter
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.text import without_surrogates

MAX_SERVERS = 100
MAX_CONFIG_BYTES = 2**20

_STRING = r'"(?:\\.|[^"\\\n])*+"?'
# Comments, and the fences and no-break spaces that come with a snippet from a web page.
_PADDING = re.compile(rf"({_STRING})|//[^\n]*|/\*.*?(?:\*/|\Z)|```\w*|\xa0", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"({_STRING})|,(?=\s*+(?:[\]}}]|\Z))")
_CONTROL = re.compile("[\0-\x1f\ud800-\udfff]")
_PATH_WITH_ESCAPE = re.compile(r"^[A-Za-z]:.*[\b\f\n\r\t]")
_EDITOR_VARIABLE = re.compile(r"\$\{(input:|workspace(Folder|Root)|config:|command:)[^}]{0,100}\}")


class ServerConfig(Struct, frozen=True):
    """It has either a command or an address."""

    name: str
    command: str = ""
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    cwd: str = ""
    url: str = ""
    headers: dict[str, str] = {}
    sse: bool = False  # the older HTTP transport
    disabled: bool = False
    seconds: float | None = None  # how long it may take to start, or to answer

    @property
    def fingerprint(self) -> str:
        return digest(self.command, self.args, sorted(self.env.items()), self.cwd, self.url)

    @property
    def launch(self) -> str:
        """Exactly what runs, or what is contacted."""
        if self.url:
            return "\n".join([self.url, *(f"{name}: {value}" for name, value in self.headers.items())])
        lines = [f"cd {shlex.quote(self.cwd)}"] if self.cwd else []
        lines += (f"{name}={shlex.quote(value)}" for name, value in self.env.items())
        return "\n".join([*lines, shlex.join((self.command, *self.args))])

    def masked(self) -> "ServerConfig":
        """Without the values of its variables and headers, which are often keys."""
        return replace(self, env=dict.fromkeys(self.env, "..."), headers=dict.fromkeys(self.headers, "..."))

    def as_entry(self) -> dict[str, Any]:
        kind = "sse" if self.sse else "http" if _looks_like_sse(self.url) else ""
        entry = msgspec.to_builtins(self) | {"type": kind, "timeoutSeconds": self.seconds}
        return {key: value for key, value in entry.items() if value and key not in ("name", "sse", "seconds")}


_Value = str | int | float | bool


class _Entry(Struct, rename="camel"):
    """The keys of the apps that people copy from. Null stands for an absent key."""

    command: str | list[str] = ""
    args: list[_Value] = []
    env: dict[str, _Value] = {}
    environment: dict[str, _Value] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    server_url: str = ""
    http_url: str = ""
    headers: dict[str, str | int] = {}
    type: str = ""
    transport: Any = ""  # some apps keep an object here
    disabled: bool = False
    enabled: bool = True
    active: bool = True
    timeout_seconds: Annotated[float, Meta(gt=0, le=86_400)] | None = None


def bad_config(title: str, fix: str = "") -> RadeonChatError:
    return RadeonChatError(Finding("bad_tool_config", without_surrogates(title), fix, action="open_tools"))


def parse_servers(content: str | bytes, source: str) -> tuple[list[ServerConfig], list[Finding]]:
    """The usable servers, and a finding for each other one. Raises RadeonChatError if it is not JSON."""
    document = parse_json(content, source)
    entries = entries_of(document, source)
    if len(entries) > MAX_SERVERS:
        raise bad_config(f"{source} names more than {MAX_SERVERS} servers.", "Remove some.")
    servers: dict[str, ServerConfig] = {}
    findings = [
        bad_config(f"“{key}” in {source} is not read.", "Keep all servers in one “mcpServers”.").finding
        for key, value in (() if entries is document else document.items())
        if value and value is not entries and (_is_entry(value) or key in ("mcpServers", "servers"))
    ]
    for name, entry in entries.items():
        try:
            server = _server(name, entry)
            if servers.setdefault(server.name, server) is not server:
                raise ValueError(f"another is also called “{server.name}”")
        except (ValueError, msgspec.ValidationError) as error:
            reason = str(error).replace("`$.", "`").rstrip(".")
            findings.append(
                bad_config(f"The tool server “{name}” in {source} is not usable: {reason}.").finding
            )
    return list(servers.values()), findings


def parse_json(content: str | bytes, source: str) -> dict[str, Any]:
    """Takes the comments and trailing commas that editors allow, and a snippet without its outer braces."""
    if len(content) > MAX_CONFIG_BYTES:
        raise bad_config(f"{source} is larger than 1 MiB.")
    try:
        text = content if isinstance(content, str) else content.decode(json.detect_encoding(content))
        text = _PADDING.sub(lambda match: match[1] or "\n" * match[0].count("\n"), text)
        text = _TRAILING_COMMA.sub(lambda match: match[1] or "", text)
        whole = f"{{{text}}}" if text.lstrip()[:1] in ('"', "") else text
        document = json.loads(whole, object_pairs_hook=_without_repeats)
    except UnicodeError as error:
        raise bad_config(f"{source} is not UTF-8 text.", "Save it as UTF-8.") from error
    except json.JSONDecodeError as error:
        title = f"{source} is not valid JSON at line {error.lineno}: {error.msg.removesuffix(' at')}."
        raise bad_config(title, "Use straight double quotes, and write each \\ of a path as \\\\.") from error
    except (ValueError, RecursionError) as error:
        raise bad_config(f"{source} cannot be read: {error}.") from error
    if not isinstance(document, dict):
        raise bad_config(f"{source} is not a JSON object.", 'It should begin with {"mcpServers":')
    return document


def entries_of(document: dict[str, Any], source: str) -> dict[str, Any]:
    """The object in the document that holds the servers by name."""
    for key in ("mcpServers", "servers", "mcp"):
        if key in document and not _is_entry(document[key]):
            if not isinstance(inner := document[key] or {}, dict):
                raise bad_config(f"“{key}” in {source} is not an object of servers by name.")
            document[key] = inner
            return entries_of(inner, source) if key == "mcp" else inner
    if not document or any(map(_is_entry, document.values())):
        return document
    fix = 'Write it like this: {"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'
    raise bad_config(f"{source} names no server.", fix)


def server_name(key: str) -> str:
    return key.strip().replace("/", "-")  # a slash parts a server from its tool


def _looks_like_sse(url: str) -> bool:
    """Cursor's and LM Studio's files name no transport."""
    return url.partition("?")[0].rstrip("/").endswith("/sse")


def _is_entry(value: object) -> bool:
    keys = ("command", "url", "serverUrl", "httpUrl")
    return isinstance(value, dict) and any(isinstance(value.get(key), str | list) for key in keys)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise ValueError(f"it has “{repeated[0]}” twice")
    return dict(pairs)


def _server(name: str, value: object) -> ServerConfig:
    given = (
        {key: item for key, item in value.items() if item is not None} if isinstance(value, dict) else value
    )
    entry = msgspec.convert(given, _Entry, strict=False)
    command, *leading = [entry.command] if isinstance(entry.command, str) else entry.command or [""]
    url = (entry.url or entry.server_url or entry.http_url).strip()
    kind = (entry.type or str(entry.transport)).lower()
    if entry.env_file:
        raise ValueError("its envFile is not read; write those variables under env")
    if command and url and kind not in ("stdio", "http", "sse", "streamable-http", "streamablehttp"):
        raise ValueError("it has both a command and a url")
    if command and url:
        command, url = (command, "") if kind == "stdio" else ("", url)
    config = ServerConfig(
        server_name(name),
        command.strip(),
        (*leading, *map(_as_text, entry.args)),
        {key: _as_text(item) for key, item in (entry.environment | entry.env).items()},
        entry.cwd,
        url,
        {key: _as_text(item) for key, item in entry.headers.items()},
        kind == "sse" or ("http" not in kind and _looks_like_sse(url)),
        entry.disabled or not entry.enabled or not entry.active,
        entry.timeout_seconds,
    )
    _check(config)
    return config


def _as_text(value: str | float) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _check(config: ServerConfig) -> None:
    if not config.name or _CONTROL.search(config.name):
        raise ValueError("it needs a plain name")
    if not config.command and not config.url:
        raise ValueError("it has neither a command nor a url")
    if (
        config.url
        and not config.url.startswith("${")
        and urlsplit(config.url).scheme not in ("http", "https")
    ):
        raise ValueError("its url does not begin with http:// or https://")
    values = (*config.args, *config.env.values(), *config.headers.values())
    if _CONTROL.search(config.command + config.cwd) or any(map(_PATH_WITH_ESCAPE.search, values)):
        raise ValueError("a path in it has single backslashes; write each as \\\\")
    if any(text != without_surrogates(text) for text in (config.url, *config.env, *values)):
        raise ValueError("it has half of a character, such as \\ud83d alone")
    if not all(text.isascii() and text.isprintable() for pair in config.headers.items() for text in pair):
        raise ValueError("one of its headers has a character that HTTP does not allow")
    if found := _EDITOR_VARIABLE.search("\n".join((config.command, config.cwd, config.url, *values))):
        raise ValueError(f"only an editor knows {found[0]}; write the value in its place")
