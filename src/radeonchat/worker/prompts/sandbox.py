"""Runs a chat template, which is a program from a stranger, within limits of time and memory."""

import ctypes
import json
import threading
import time
from collections.abc import Mapping
from concurrent.futures import Future, wait
from functools import lru_cache
from typing import Any, NoReturn

import jinja2
import psutil
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

from radeonchat.base.text import GIB

DEADLINE_SECONDS = 5.0  # of CPU time, so that a busy machine is not held against the template
MAX_MEMORY_GROWTH = GIB
_MAX_REPEATED_LENGTH = 2**20
_MAX_NUMBER_BITS = 4096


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
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        numbers = [side for side in (left, right) if isinstance(side, int)]
        lengths = [len(side) for side in (left, right) if isinstance(side, str | list | tuple)]
        if len(numbers) == 2:
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            too_large = bits > _MAX_NUMBER_BITS
        else:
            too_large = bool(numbers and lengths) and numbers[0] * lengths[0] > _MAX_REPEATED_LENGTH
        if too_large:
            raise TemplateRanAway("it builds a value that is far too large")
        return super().call_binop(context, operator, left, right)


def _raise_exception(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    # Jinja's own filter escapes for HTML. Escaping non-ASCII would hide the guard's marks.
    return json.dumps(value, ensure_ascii=False, **layout)


@lru_cache(maxsize=4)
def _compile(source: str) -> jinja2.Template:
    sandbox = _Sandbox(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols", _GenerationTag]
    )
    sandbox.filters |= {"tojson": _to_json, "from_json": json.loads}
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

    process = psutil.Process()
    ceiling, deadline = process.memory_info().rss + MAX_MEMORY_GROWTH, time.process_time() + DEADLINE_SECONDS
    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while not wait([outcome], 0.01).done:
        late = time.process_time() > deadline
        if late or process.memory_info().rss > ceiling:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(TemplateRanAway)
            )
            raise TemplateRanAway("it takes too long" if late else "it takes too much memory")
    return outcome.result()
