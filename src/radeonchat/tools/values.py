"""Servers, their tools, and what a call gives back."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, Severity
from radeonchat.tools.config import ServerConfig

# A "new" server's command has not been shown to the user yet. An "idle" one starts when it is needed.
ServerState = Literal["new", "off", "idle", "starting", "ready", "failed"]


class Tool(Struct, frozen=True):
    server: str
    name: str
    description: str = ""
    schema: dict[str, Any] = {}
    origin: str = ""  # the fingerprint of its server's command or address

    @property
    def id(self) -> str:
        return f"{self.server}/{self.name}"

    @property
    def fingerprint(self) -> str:
        """Consent is given to this, so a tool that changes in any way asks again."""
        return digest(self.id, self.origin, self.description, self.schema)

    def definition(self, call_name: str) -> dict[str, Any]:
        """As a Request holds it."""
        parameters = {"type": "object", "properties": {}} | self.schema
        function = {"name": call_name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}


class ToolResult(Struct, frozen=True):
    text: str
    failed: bool = False
    pictures: tuple[bytes, ...] = ()  # as the server sent them, unchecked
    finding: Finding | None = None  # when the server, and not the tool, was at fault
    changed: Tool | None = None  # the tool as it now is, if it was not run because it had changed


class Server(Struct, frozen=True):
    config: ServerConfig
    state: ServerState = "idle"
    tools: tuple[Tool, ...] = ()
    finding: Finding | None = None

    @property
    def name(self) -> str:
        return self.config.name


def server_of(tool_id: str) -> str:
    return tool_id.partition("/")[0]


def by_call_name(tools: Sequence[Tool]) -> dict[str, Tool]:
    """The names under which a model is offered the tools: their own, or with the server's where two clash."""
    uses = Counter(tool.name for tool in tools)
    named: dict[str, Tool] = {}
    for tool in tools:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", tool.name if uses[tool.name] == 1 else tool.id)[-64:]
        while name in named or not name:
            name += "_"
        named[name] = tool
    return named


def server_fault(
    cause: str, server: str, what: str, fix: str, detail: str = "", severity: Severity = "error"
) -> Finding:
    return Finding(cause, f"The tool server “{server}” {what}.", fix, severity, detail, "open_tools")
