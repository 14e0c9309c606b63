"""The Responses API's tools, as the flat list of functions that a model is offered."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from radeonchat.server.dialects.dialect import Note
from radeonchat.server.dialects.parameters import ToolName, converted
from radeonchat.server.dialects.translation import function_tool
from radeonchat.server.dialects.wire import Json

# A custom tool takes free text. To the model it is a function of one string.
CUSTOM_ARGUMENT = "input"
_CUSTOM_SCHEMA = {
    "type": "object",
    "properties": {CUSTOM_ARGUMENT: {"type": "string"}},
    "required": [CUSTOM_ARGUMENT],
}


class Format(Struct):
    definition: str = ""


class Tool(Struct):
    name: ToolName
    description: str | None = None
    parameters: Any = None
    strict: bool | None = None
    format: Format | None = None
    tools: list[Json] = []


class Origin(Struct, frozen=True):
    """How the client knows a tool."""

    name: str
    namespace: str = ""
    custom: bool = False


def flat_name(name: str, namespace: str | None) -> str:
    return f"{namespace.removesuffix('__')}__{name}" if namespace else name


class Toolbox:
    def __init__(self, note: Note) -> None:
        self.offered: list[Json] = []
        self._origins: dict[str, Origin] = {}
        self._note = note

    def add(self, tools: Sequence[Json], place: str, namespace: str = "") -> None:
        for index, fields in enumerate(tools):
            kind, inner = fields.get("type", "function"), f"{place}[{index}]"
            if kind not in ("function", "custom", "namespace"):
                self._note(f"Not offered to the model: the built-in tool {str(kind)[:60]}.")
                continue
            tool = converted(fields, Tool, inner)
            name = flat_name(tool.name, namespace)
            if kind == "namespace":
                self.add(tool.tools, f"{inner}.tools", name)
                continue
            self._origins[name] = Origin(tool.name, namespace, custom=kind == "custom")
            if kind == "function":
                self.offered.append(function_tool(name, tool.description, tool.parameters, tool.strict))
            else:
                grammar = tool.format and tool.format.definition
                about = (tool.description or "") + (f"\nThe input's grammar:\n{grammar}" if grammar else "")
                self.offered.append(function_tool(name, about, _CUSTOM_SCHEMA, None))

    def origin(self, name: str) -> Origin:
        return self._origins.get(name) or Origin(name)
