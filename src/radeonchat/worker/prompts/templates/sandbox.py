"""Runs a chat template, which is a program from a stranger, within limits of time and memory."""

import ctypes
import json
import re
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from functools import lru_cache, wraps
from types import BuiltinMethodType
from typing import Any, NoReturn

import jinja2
import psutil
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from radeonchat.base.text import GIB

DEADLINE_SECONDS = 5.0  # of its own CPU time, so that a busy machine or model is not held against it
MAX_MEMORY_GROWTH = GIB
_MAX_REPEATED_LENGTH = 2**20
_MAX_NUMBER_BITS = 4096
_MAX_BUILT_LENGTH = 2**28
_TOO_LARGE = "it builds a value that is far too large"
_WIDE_FIELD = re.compile(r"\d{7}")
# Filters and methods of strings whose result can be far longer than what they are given.
_GROWING = frozenset({
    "batch", "center", "expandtabs", "format", "format_map", "indent", "join", "ljust", "replace", "rjust",
    "slice", "tojson", "wordwrap", "zfill",
})  # fmt: skip


class TemplateRefused(Exception):
    """The template would not take these messages; others might do."""


class TemplateRanAway(Exception):
    """The template passed a limit."""


class _GenerationTag(Extension):
    """Marks the assistant's text for training; it means nothing here."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[jinja2.nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(ImmutableSandboxedEnvironment):
    # One such operation can run for hours inside C, where no deadline reaches it.
    intercepted_binops = frozenset({"*", "**", "%"})

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)
        if isinstance(method, BuiltinMethodType) and method.__name__ in _GROWING:
            _require_modest(method.__name__, [method.__self__, *arguments, *named.values()])
        return super().call(context, function, *arguments, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "%":
            _require_modest(
                "format",
                [left, *(right if isinstance(right, tuple) else [right])] if isinstance(left, str) else [],
            )
            return super().call_binop(context, operator, left, right)
        numbers = [side for side in (left, right) if isinstance(side, int)]
        lengths = [len(side) for side in (left, right) if isinstance(side, str | list | tuple)]
        if len(numbers) == 2:
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            too_large = bits > _MAX_NUMBER_BITS
        else:
            too_large = bool(numbers and lengths) and numbers[0] * lengths[0] > _MAX_REPEATED_LENGTH
        if too_large:
            raise TemplateRanAway(_TOO_LARGE)
        return super().call_binop(context, operator, left, right)


def _require_modest(operation: str, operands: list[Any]) -> None:
    """One call can fill the memory before the watch next looks, so its result is estimated beforehand."""
    texts = [operand for operand in operands if isinstance(operand, str)]
    lists = [operand for operand in operands if isinstance(operand, list | tuple)]
    width = max((operand for operand in operands if isinstance(operand, int)), default=0)
    if operation == "join":
        size = sum(len(item) if isinstance(item, str) else 1 for items in lists for item in items)
        size += sum(map(len, lists + texts[1:])) * len(texts[0] if texts else "")
    elif operation == "replace":
        size = texts[0].count(texts[1]) * len(texts[2]) if len(texts) > 2 else 0
    elif operation.startswith("format"):
        pattern = texts[0] if texts else ""
        size = (
            _MAX_BUILT_LENGTH
            if _WIDE_FIELD.search(pattern)
            else width * bool(re.search(r"\*|:.?.?\{", pattern))
        )
    else:
        repeats = sum(text.count("\n") + text.count("\t") for text in texts) + 1
        size = _MAX_BUILT_LENGTH if width > _MAX_REPEATED_LENGTH else width * repeats
    if size >= _MAX_BUILT_LENGTH:
        raise TemplateRanAway(_TOO_LARGE)


def _checked(name: str, filter_: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(filter_)
    def checked(*arguments: Any, **named: Any) -> Any:
        _require_modest(name, [*arguments, *named.values()])
        return filter_(*arguments, **named)

    return checked


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    # Jinja's own filter escapes for HTML. Escaping non-ASCII would hide the escaper's marks.
    return json.dumps(value, ensure_ascii=False, **layout)


@lru_cache(maxsize=4)
def _compile(source: str) -> jinja2.Template:
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
    )
    sandbox.filters |= {"tojson": _to_json, "from_json": json.loads}
    sandbox.filters |= {
        name: _checked(name, sandbox.filters[name]) for name in _GROWING & set(sandbox.filters)
    }
    sandbox.globals |= {"raise_exception": _raise_exception, "strftime_now": time.strftime}
    return sandbox.from_string(source)


def render(source: str, variables: Mapping[str, Any]) -> str:
    outcome: Future[str] = Future()

    def work() -> None:
        try:
            outcome.set_result(_compile(source).render(variables))
        except TemplateRanAway as error:
            outcome.set_exception(error)
        except Exception as error:
            outcome.set_exception(TemplateRefused(str(error) or type(error).__name__))

    def is_late() -> bool:
        threads = process.threads() if time.monotonic() > began + DEADLINE_SECONDS else []
        return any(
            t.id == thread.native_id and t.user_time + t.system_time > DEADLINE_SECONDS for t in threads
        )

    def is_too_large() -> bool:
        # Either alone also grows by the model's doing: when its file is paged in, or its GPU memory mapped.
        now = process.memory_info()
        return bool(min(now.rss - before.rss, now.vms - before.vms) > MAX_MEMORY_GROWTH)

    process, thread = psutil.Process(), threading.Thread(target=work, daemon=True)
    before, began = process.memory_info(), time.monotonic()
    thread.start()
    while not wait([outcome], 0.01).done:
        late = is_late()
        if late or is_too_large():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(TemplateRanAway)
            )
            raise TemplateRanAway("it takes too long" if late else "it takes too much memory")
    return outcome.result()
