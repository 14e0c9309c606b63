"""The user's mcp.json, and those of other apps. Everything here waits for the disk."""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_config_path, user_data_path

from radeonchat.base import folders
from radeonchat.base.files import describe_os_error, write_atomically
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.tools.config import (
    MAX_CONFIG_BYTES,
    ServerConfig,
    entries_of,
    parse_json,
    parse_servers,
    server_name,
)


def config_path() -> Path:
    return folders.config_dir() / "mcp.json"


def read_servers(path: Path) -> tuple[list[ServerConfig], list[Finding]]:
    try:
        return parse_servers(_content(path), str(path))
    except RadeonChatError as error:
        return [], [error.finding]


def other_apps() -> dict[str, list[ServerConfig]]:
    """The servers that each other app on this computer has."""
    claude = "Claude/claude_desktop_config.json"
    # Installed as a Windows package, Claude Desktop has a roaming folder of its own.
    packaged = user_data_path().glob(f"Packages/Claude_*/LocalCache/Roaming/{claude}")
    places = {
        "LM Studio": [Path.home() / home / "mcp.json" for home in (".cache/lm-studio", ".lmstudio")],
        "Jan": [user_data_path(roaming=True) / "Jan/data/mcp_config.json"],
        "Claude Desktop": [*packaged, user_config_path(roaming=True) / claude],
    }
    return {
        app: servers
        for app, paths in places.items()
        for path in reversed(paths)  # the first that names a server counts
        if (servers := read_servers(path)[0])
    }


def put_server(config: ServerConfig) -> None:
    def put(entries: dict[str, Any]) -> None:
        entries[_key(entries, config.name)] = config.as_entry()

    _edit(put)


def remove_server(name: str) -> None:
    _edit(lambda entries: entries.pop(_key(entries, name), None))


def switch_server(name: str, *, on: bool) -> None:
    def switch(entries: dict[str, Any]) -> None:
        if isinstance(entry := entries.get(_key(entries, name)), dict):
            for key in ("disabled", "enabled", "active"):
                entry.pop(key, None)
            entry |= {} if on else {"disabled": True}

    _edit(switch)


def _key(entries: dict[str, Any], name: str) -> str:
    return next((key for key in entries if server_name(key) == name), name)


def _edit(change: Callable[[dict[str, Any]], object]) -> None:
    """Keeps every key that it does not know. A file that cannot be read is never overwritten."""
    path = config_path().resolve()
    content = _content(path)
    document = parse_json(content, str(path)) or {"mcpServers": {}}
    change(entries_of(document, str(path)))
    edited = (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
    parse_servers(edited, f"With this change, {path.name}")  # past a limit, every server would be lost
    try:
        if re.search(rb"(?<!:)//|/\*", content.replace(b"\0", b"")):
            write_atomically(path.with_name(f"{path.name}.bak"), content)  # comments do not survive
        write_atomically(path, edited)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error


def _content(path: Path) -> bytes:
    try:
        with suppress(FileNotFoundError, NotADirectoryError), path.open("rb") as file:
            return file.read(MAX_CONFIG_BYTES + 1)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error
    return b""
