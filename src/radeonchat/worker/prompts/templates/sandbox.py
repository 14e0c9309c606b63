"""Runs a chat template, which is a program from a stranger, within limits of time and memory."""

import ctypes
import json
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from functools import lru_cache, wraps
from types import BuiltinMethodType
from typing import Any, NoReturn

import jinja2
import psutil
from jinja2.compiler import CodeGenerator, Frame
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import Namespace

from radeonchat.base.text import GIB
from radeonchat.worker.prompts.templates import sizes

DEADLINE_SECONDS = 5.0  # of its own CPU time, so that a busy machine or model is not held against it
MAX_MEMORY_GROWTH = GIB
_TOO_LARGE = "it builds a value that is far too large"
_DICT_ATTRIBUTES = frozenset(dir(dict))
# These never write a list out, and templates apply them to all the messages again and again.
_UNCHECKED_FILTERS = frozenset({
    "count", "default", "dictsort", "first", "items", "last", "length", "list", "map", "reject", "rejectattr",
    "reverse", "select", "selectattr",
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


class _Compiler(CodeGenerator):
    def visit_Concat(self, node: jinja2.nodes.Concat, frame: Frame) -> None:
        """Sends `~` through the environment, as the sandbox does with other operators."""
        self.write("environment.concat((")
        for operand in node.nodes:
            self.visit(operand, frame)
            self.write(", ")
        self.write("))")


class _Sandbox(ImmutableSandboxedEnvironment):
    """A single operation runs inside C, where nothing can stop it, so its size is checked beforehand."""

    intercepted_binops = frozenset({"+", "*", "**", "%"})
    code_generator_class = _Compiler

    @staticmethod
    def concat(pieces: Iterable[object]) -> str:
        listed = list(pieces)
        _require_modest(sum(map(sizes.text_length, listed)))
        return "".join(map(str, listed))

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Skips the checks for plain data. They are most of a template's time, in a long chat seconds."""
        data = obj._Namespace__attrs if type(obj) is Namespace else obj
        if type(data) is dict and attribute in data and attribute not in _DICT_ATTRIBUTES:
            return data[attribute]
        return super().getattr(obj, attribute)

    def call(self, context: Context, function: Any, /, *arguments: Any, **named: Any) -> Any:
        method = getattr(function, "__wrapped__", function)
        if isinstance(method, BuiltinMethodType) and method.__name__ in sizes.GROWING_METHODS:
            arguments = _unrolled(arguments)
            _require_modest(sizes.of_call(method.__name__, [method.__self__, *arguments, *named.values()]))
        return super().call(context, function, *arguments, **named)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if sizes.is_too_large(operator, left, right):
            raise TemplateRanAway(_TOO_LARGE)
        return self.binop_table[operator](left, right)


def _require_modest(length: int) -> None:
    if length > sizes.MAX_LENGTH:
        raise TemplateRanAway(_TOO_LARGE)


def _unrolled(arguments: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(list(each) if isinstance(each, Iterator) else each for each in arguments)


def _checked_filter(name: str, filter_: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(filter_)
    def checked(*arguments: Any, **named: Any) -> Any:
        arguments = _unrolled(arguments) if name == "join" else arguments
        _require_modest(sizes.of_call(name, [*arguments, *named.values()]))
        return filter_(*arguments, **named)

    return checked


def _checked_output(value: object) -> object:
    _require_modest(sizes.text_length(value))
    return value


def _raise_exception(message: object) -> NoReturn:
    raise jinja2.TemplateError(str(_checked_output(message)))


def _to_json(value: Any, ensure_ascii: bool = False, **layout: Any) -> str:
    # Jinja's own filter escapes for HTML. Escaping non-ASCII would hide the escaper's marks.
    return json.dumps(value, ensure_ascii=False, **layout)


@lru_cache(maxsize=4)
def _compile(source: str) -> jinja2.Template:
    sandbox = _Sandbox(
        trim_blocks=True,
        lstrip_blocks=True,
        extensions=["jinja2.ext.loopcontrols", _GenerationTag],
        finalize=_checked_output,
    )
    sandbox.filters |= {"tojson": _to_json, "from_json": json.loads}
    sandbox.filters |= {
        name: _checked_filter(name, sandbox.filters[name])
        for name in sandbox.filters.keys() - _UNCHECKED_FILTERS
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
