"""The ways in which models write tool calls.

Layouts are regular expressions that Python and Rust read alike, so that one gives both the grammar and the
reader. In them NAME stands for a name, and "~" for optional white space.
"""

import re
from functools import lru_cache
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

UNLISTED_NAME = r"[\w.$@-]+"  # of an argument that the schema does not list
CONSTRAINT = r"( {0,2}(<\|constrain\|> ?)?json)?"  # in a gpt-oss header


class Tagged(Struct, frozen=True):
    """Each argument stands alone. Before an `end`, a string is unescaped; other values are JSON."""

    key: str
    end: str = ""  # plain text
    separator: str = ""


class ToolFormat(Struct, frozen=True):
    opener: str  # plain text that starts the calls
    head: str  # of each call, up to its arguments
    tail: str = ""  # of each call
    between: str | None = None  # from one call's tail to the next one's head; None allows a single call
    closer: str = ""  # after the last call
    arguments: Tagged | None = None  # None is one JSON object
    list_start: str = ""  # between the opener and the first head
    quote: str = ""  # for an object with bare keys, and unescaped strings between these
    bare_starts: tuple[str, ...] = ()  # plain texts, with NAME, that start a call without its opener
    in_text: bool = True  # a call may follow some text
    ends_reasoning: bool = False  # these models sometimes call without closing their reasoning first


def layout(pattern: str, name: str = "") -> str:
    """The expression itself. `name` is one too."""
    return pattern.replace("~", r"[ \t\n]{0,8}").replace("NAME", name)


def escape(text: str) -> str:
    """Unlike `re.escape`, for Rust too."""
    return re.sub(r"[\\.+*?()|\[\]{}^$~]", lambda found: f"\\x{ord(found[0]):02x}", text)


def _each_in(opener: str, closer: str, head: str, tail: str = "", **more: Any) -> ToolFormat:
    """Every call stands between markers of its own."""
    return ToolFormat(opener, head, f"{tail}~{escape(closer)}", f"~{escape(opener)}", **more)


def _listed(opener: str, closer: str, head: str) -> ToolFormat:
    """All calls stand in one JSON array."""
    return ToolFormat(
        opener, rf"~\{{~{head}", r'(,~"id": "\w{1,40}")?~\}', ",", rf"~\]{escape(closer)}", list_start=r"~\["
    )


def _key_and_value(prefix: str) -> Tagged:
    tag = escape(prefix)
    return Tagged(f"~<{tag}arg_key>NAME</{tag}arg_key>~<{tag}arg_value>", f"</{prefix}arg_value>")


def _invocations(prefix: str, section: str, *, between: str = "", attributes: str = "") -> ToolFormat:
    parameter = Tagged(f'~<{prefix}parameter name="NAME"{attributes}>', f"</{prefix}parameter>")
    head, tail = f'~<{prefix}invoke name="NAME">', f"~</{prefix}invoke>"
    return ToolFormat(f"<{section}>", head, tail, between, f"~</{section}>", parameter, ends_reasoning=True)


_NAMED = '"name": ?"NAME",~"arguments": ?'
_DSML = "\uff5cDSML\uff5c"
_DSML_STRING = ' string="(true|false)"'
_ATEM = "atem:function_calls"

_HERMES = _each_in("<tool_call>", "</tool_call>", rf"~\{{~{_NAMED}", r"~\}")
# For a model that knows the format only from its prompt. Allowed a second call, it seldom stops.
TAUGHT = replace(_HERMES, between=None)
_QWEN_XML = _each_in(
    "<tool_call>",
    "</tool_call>",
    "~<function=NAME>",
    "~</function>",
    arguments=Tagged("~<parameter=NAME>\n", "\n</parameter>"),
    bare_starts=("<function=NAME>",),
    ends_reasoning=True,
)
_SEED = _each_in(
    "<seed:tool_call>",
    "</seed:tool_call>",
    "~<function=NAME>",
    "~</function>",
    arguments=Tagged("~<parameter=NAME>", "</parameter>"),
    ends_reasoning=True,
)
_GLM = _each_in("<tool_call>", "</tool_call>", "NAME", arguments=_key_and_value(""), ends_reasoning=True)
_GEMMA = _each_in("<|tool_call>", "<tool_call|>", "call:NAME", quote='<|"|>', ends_reasoning=True)
# A call is the whole reply. Only a tool's name tells it from an answer in JSON.
_LLAMA = ToolFormat(
    "<|python_tag|>",
    r'\{("type": "function", )?"name": "NAME", "parameters": ?',
    r"\}",
    bare_starts=('{"name": "NAME"', '{"type": "function", "name": "NAME"'),
    in_text=False,
)
# The recipient of a message, named before or after its channel.
_GPT_OSS = ToolFormat(
    "to=functions.",
    rf"NAME( ?<\|channel\|> ?(commentary|analysis))?{CONSTRAINT}<\|message\|> ?",
    in_text=False,
)
_MISTRAL = ToolFormat(
    "[TOOL_CALLS]", r"NAME(\[CALL_ID\]\w{9})?\[ARGS\]", between=r"\[TOOL_CALLS\]", ends_reasoning=True
)
_MUSE = _invocations(
    "atem:", _ATEM, between=rf"~</{_ATEM}><\|eom\|><\|start\|>assistant to=[\w.-]+<\|message\|><{_ATEM}>"
)
_PYTHONIC = ToolFormat(
    "<|tool_call_start|>",
    r"NAME\(",
    r"\)",
    ", ?",
    r"\]<\|tool_call_end\|>",
    Tagged("NAME=", separator=", ?"),
    list_start=r"\[",
)
_K2_HORIZON = ToolFormat(
    "<ifm|tool_calls>",
    r"~<ifm\|tool_call>NAME",
    r"~</ifm\|tool_call>",
    "",
    r"~</ifm\|tool_calls>",
    _key_and_value("ifm|"),
)
_COHERE_HEAD = r'"tool_call_id": "\d{1,4}", "tool_name": "NAME", "parameters": ?'

# A template has a format if it holds all of these texts. The first match counts.
_SIGNS: tuple[tuple[tuple[str, ...], ToolFormat], ...] = (
    (("<|channel|>", "<|message|>", "functions."), _GPT_OSS),
    ((f"<{_ATEM}>", "<|eom|>"), _MUSE),
    (("<|tool_call>call:",), _GEMMA),
    (("<seed:tool_call>",), _SEED),
    (("<minimax:tool_call>",), _invocations("", "minimax:tool_call")),
    (("DSML", "function_calls>"), _invocations(_DSML, f"{_DSML}function_calls", attributes=_DSML_STRING)),
    (("DSML", "tool_calls>"), _invocations(_DSML, f"{_DSML}tool_calls", attributes=_DSML_STRING)),
    (("<ifm|arg_key>",), _K2_HORIZON),
    (("<tool_calls>[",), _listed("<tool_calls>", "</tool_calls>", _NAMED)),
    (("<TOOLCALL>[",), _listed("<TOOLCALL>", "</TOOLCALL>", _NAMED)),
    (("<|tools_prefix|>",), _listed("<|tools_prefix|>", "<|tools_suffix|>", '"NAME": ?')),
    (("<|START_ACTION|>",), _listed("<|START_ACTION|>", "<|END_ACTION|>", _COHERE_HEAD)),
    (("<tool_call>", "<function=", "<parameter="), _QWEN_XML),
    (("<tool_call>", "<arg_key>"), _GLM),
    (("<tool_call>", '"arguments'), _HERMES),
    (("<|start_header_id|>", '"parameters": '), _LLAMA),
    (("[TOOL_CALLS]", "[ARGS]"), _MISTRAL),
    (("[TOOL_CALLS][",), _listed("[TOOL_CALLS]", "", _NAMED)),
    (("<|tool_call_start|>",), _PYTHONIC),
)


@lru_cache(maxsize=8)
def tool_format(template_source: str) -> ToolFormat:
    """TAUGHT unless the template lists the tools, and writes past calls in a format known here."""
    if "tool_calls" in template_source and re.search(r"\btools\b", template_source):
        for signs, known in _SIGNS:
            if all(sign in template_source for sign in signs):
                return known
    return TAUGHT
