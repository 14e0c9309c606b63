"""The list of tools in ever plainer forms, for templates that trip over some schemas or have no tools."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

Tool = dict[str, Any]

_INSTRUCTIONS = """\
# Tools

You may call these functions:
<tools>
{tools}
</tools>

To call one, reply with its name and arguments as JSON between these tags:
<tool_call>
{{"name": "the function's name", "arguments": {{"an argument's name": "its value"}}}}
</tool_call>
Its result comes back between <tool_response> tags."""
_NO_PARAMETERS = {"type": "object", "properties": {}}


def instructions(tools: Sequence[Tool]) -> str:
    return _INSTRUCTIONS.format(tools="\n".join(map(_as_json, tools)))


def plainer_forms(tool: Tool) -> Iterator[Tool]:
    """The tool as it came; with the keys that templates count on; with its schema only in its description."""
    yield tool
    function = tool["function"]
    description, parameters = str(function.get("description") or ""), function.get("parameters")
    if isinstance(parameters, dict | None):
        filled = _filled(_NO_PARAMETERS | (parameters or {}))
        yield tool | {"function": function | {"description": description, "parameters": filled}}
    described = f"{description} Its arguments, as JSON Schema: {_as_json(parameters)}".lstrip()
    yield tool | {"function": function | {"description": described, "parameters": _NO_PARAMETERS}}


def _filled(schema: Any) -> dict[str, Any]:
    filled = dict(schema) if isinstance(schema, dict) else {}
    if (
        "default" in filled
        and ("enum" in filled or "oneOf" in filled)
        and not isinstance(filled["default"], str)
    ):
        filled["default"] = _as_json(filled["default"])
    if isinstance(properties := filled.get("properties"), dict):
        filled["properties"] = {
            name: {"description": ""} | _filled(value) for name, value in properties.items()
        }
    if filled.get("type") == "array":
        filled["items"] = _filled(filled.get("items"))
    return filled


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
