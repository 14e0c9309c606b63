"""The ways in which models write tool calls. Each format gives the grammar of a call and reads calls back."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from radeonchat.base.findings import failure
from radeonchat.worker.replies.grammar.keywords import Schema, type_of
from radeonchat.worker.replies.grammar.notation import Notation
from radeonchat.worker.replies.grammar.rules import EMPTY, Unsupported, literal
from radeonchat.worker.replies.grammar.values import SPACE, Values, properties
from radeonchat.worker.replies.reasoning import CHANNEL, MESSAGE, uses_channels
from radeonchat.worker.replies.tool_prompt import knows_tools

Tools = Mapping[str, Values]  # the arguments of each, by name
Call = tuple[str, Any]

CONSTRAINT = '(" "? "<|constrain|>"? "json")?'  # in a gpt-oss header
_NAME = r"([\w.:-]+)"


class ToolFormat(ABC):
    in_text = True  # a call may follow some text
    parallel = True

    @abstractmethod
    def openers(self, tools: Tools) -> tuple[str, ...]:
        """The texts that mark the start of a call."""

    @abstractmethod
    def rule(self, name: str, arguments: Values) -> str: ...

    @abstractmethod
    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        """The complete calls in text that starts with an opener."""


def _json_calls(head: str, text: str) -> Iterator[Call]:
    """Calls made of a head, whose one group is the name, and then a JSON object."""
    position = 0
    while found := re.compile(head + r"\s*").search(text, position):
        try:
            arguments, position = json.JSONDecoder().raw_decode(text, found.end())
        except (ValueError, RecursionError):
            return
        yield found[1], arguments


class Hermes(ToolFormat):
    def openers(self, tools: Tools) -> tuple[str, ...]:
        return ("<tool_call>",)

    def rule(self, name: str, arguments: Values) -> str:
        head = literal(f'{{"name": "{name}", "arguments":')
        return (
            f'"<tool_call>" {SPACE} {head} " "? {arguments.rule(arguments.root)} "}}" {SPACE} "</tool_call>"'
        )

    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        return _json_calls(rf'"name": "{_NAME}", "arguments":', text)


class Taught(Hermes):
    """For a model that knows the format only from its prompt. Allowed a second call, it seldom stops."""

    parallel = False


class Llama3(ToolFormat):
    """A call is the whole reply. Only a tool's name tells it from an answer in JSON."""

    in_text = parallel = False
    _HEADS = ('{{"name": "{}"', '{{"type": "function", "name": "{}"')

    def openers(self, tools: Tools) -> tuple[str, ...]:
        return ("<|python_tag|>", *(head.format(name) for name in tools for head in self._HEADS))

    def rule(self, name: str, arguments: Values) -> str:
        heads = " | ".join(literal(head.format(name) + ', "parameters":') for head in self._HEADS)
        return f'"<|python_tag|>"? ({heads}) " "? {arguments.rule(arguments.root)} "}}"'

    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        return _json_calls(rf'"name": "{_NAME}", "parameters":', text)


class GptOss(ToolFormat):
    """A call is a message with a recipient, named before or after its channel."""

    parallel = False

    def openers(self, tools: Tools) -> tuple[str, ...]:
        return ()

    def rule(self, name: str, arguments: Values) -> str:
        to, channel = literal(f" to=functions.{name}"), f'{literal(CHANNEL)} ("commentary" | "analysis")'
        header = f"({to} {channel} | {channel} {to}) {CONSTRAINT} {literal(MESSAGE)}"
        return f"{header} {arguments.rule(arguments.root)}"

    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        names = "|".join(map(re.escape, sorted(tools, key=len, reverse=True)))
        return _json_calls(rf"to=functions\.({names}).*?{re.escape(MESSAGE)}", text)


class Mistral(ToolFormat):
    def openers(self, tools: Tools) -> tuple[str, ...]:
        return ("[TOOL_CALLS]",)

    def rule(self, name: str, arguments: Values) -> str:
        head = literal(f"[TOOL_CALLS]{name}")
        return f'{head} ("[CALL_ID]" [a-zA-Z0-9]{{9}})? "[ARGS]" {arguments.rule(arguments.root)}'

    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        return _json_calls(rf"\[TOOL_CALLS\]{_NAME}(?:\[CALL_ID\]\w+)?\[ARGS\]", text)


class Gemma4(ToolFormat):
    """JSON but for bare keys, and unescaped strings between special quotes."""

    _QUOTE = '<|"|>'

    def openers(self, tools: Tools) -> tuple[str, ...]:
        return ("<|tool_call>",)

    def rule(self, name: str, arguments: Values) -> str:
        value = arguments.rule(arguments.root, Notation(self._QUOTE, self._QUOTE, bare_keys=True))
        return f'{literal(f"<|tool_call>call:{name}")} {value} "<tool_call|>"'

    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        parts = text.split(self._QUOTE)
        parts[1::2] = map(json.dumps, parts[1::2])
        key = re.compile(r"([{,])\s*([^:,{}<\[\]\n]+):")
        parts[::2] = [
            key.sub(lambda found: f"{found[1]}{json.dumps(found[2])}:", part) for part in parts[::2]
        ]
        return _json_calls(rf"<\|tool_call>call:{_NAME}", "".join(parts))


class Tagged(ToolFormat):
    """Each argument in tags of its own: a string as it is, any other value as JSON.

    In the layouts, NAME stands for a name and "~" for optional white space.
    """

    def __init__(self, call: tuple[str, str], argument: tuple[str, str]) -> None:
        self._call, self._argument = call, argument

    def openers(self, tools: Tools) -> tuple[str, ...]:
        return (self._call[0][: self._call[0].index(">") + 1],)

    def rule(self, name: str, arguments: Values) -> str:
        before, after = self._argument
        notation = Notation(quote="", raw_until=after.strip("~\n"))

        def member(key: str, value: Schema) -> str:
            return f"{_layout_rule(before, key)} {arguments.rule(value, notation)} {_layout_rule(after)}"

        branches = arguments.branches(arguments.root)
        if any(branch.enum for branch in branches):
            raise Unsupported("`enum` and `const` are not supported for the arguments as a whole")
        body = " | ".join(arguments.members(branch, member, EMPTY) for branch in branches)
        return f"{_layout_rule(self._call[0], name)} ({body}) {_layout_rule(self._call[1])}"

    def read(self, text: str, tools: Tools) -> Iterator[Call]:
        start, end = (_layout_pattern(layout, _NAME) for layout in self._call)
        before, after = (_layout_pattern(layout, "(.*?)") for layout in self._argument)
        position = 0
        while (head := start.search(text, position)) and head[1] in tools:
            arguments, position = {}, head.end()
            while key := before.match(text, position):
                if not (found := _value(text, key.end(), after, _types(key[1], tools[head[1]]))):
                    return
                arguments[key[1]], position = found
            if not end.match(text, position):
                return
            yield head[1], arguments


def _layout_rule(layout: str, name: str = "") -> str:
    return f" {SPACE} ".join(literal(part.replace("NAME", name)) for part in layout.split("~"))


def _layout_pattern(layout: str, name: str) -> re.Pattern[str]:
    return re.compile(r"\s*".join(re.escape(part).replace("NAME", name) for part in layout.split("~")))


def _types(key: str, arguments: Values) -> set[str]:
    schemas = [properties(branch).get(key) for branch in arguments.branches(arguments.root)]
    branches = [branch for schema in schemas if schema is not None for branch in arguments.branches(schema)]
    return {kind for branch in branches for kind in branch.types}


def _value(text: str, start: int, after: re.Pattern[str], types: set[str]) -> tuple[Any, int] | None:
    """A value and the end of its closing tag. Only the schema can tell the number 5 from the string "5"."""
    with suppress(ValueError, RecursionError):
        value, end = json.JSONDecoder().raw_decode(text, start)
        json.dumps(value, allow_nan=False)
        wanted = type_of(value) in types - {"string"} or (type_of(value) == "integer" and "number" in types)
        if wanted and (closed := after.match(text, end)):
            return value, closed.end()
    closed = after.search(text, start)
    return (text[start : closed.start()], closed.end()) if closed else None


_XML_ARGUMENT = ("<parameter=NAME>\n", "\n</parameter>~")
QWEN_XML = Tagged(("<tool_call>~<function=NAME>~", "</function>~</tool_call>"), _XML_ARGUMENT)
GLM = Tagged(("<tool_call>NAME~", "</tool_call>"), ("<arg_key>NAME</arg_key>~<arg_value>", "</arg_value>~"))
# A template has a format if it holds all of these texts. The first match counts.
_SIGNS: tuple[tuple[tuple[str, ...], ToolFormat], ...] = (
    (("<tool_call>", "<function=", "<parameter="), QWEN_XML),
    (("<tool_call>", "<arg_key>"), GLM),
    (("<tool_call>", '"arguments'), Hermes()),
    (("<|start_header_id|>", '"parameters": '), Llama3()),
    (("[TOOL_CALLS]", "[ARGS]"), Mistral()),
    (("<|tool_call>call:",), Gemma4()),
)


def tool_format(template_source: str) -> ToolFormat:
    if uses_channels(template_source):
        return GptOss()
    if not knows_tools(template_source):
        return Taught()
    listed = "<tool_calls>" in template_source  # all calls in one array, which no format here has
    for signs, known in _SIGNS:
        if all(sign in template_source for sign in signs) and not listed:
            return known
    raise failure(
        "invalid_request",
        "`tools` cannot be used with this model: RadeonChat cannot read its format of calls.",
        "Use a model with the format of Hermes, Qwen, Llama 3, gpt-oss, Gemma 4, GLM or Mistral.",
    )
