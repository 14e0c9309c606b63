"""Estimates what one step of a template would build, since it could fill the memory before it is stopped."""

import re
from collections.abc import MappingView, Sequence
from typing import Any

from jinja2.utils import Namespace

MAX_LENGTH = 64_000_000
_MAX_REPEATED_LENGTH = 2**20
_MAX_NUMBER_BITS = 4096
_SEQUENCES = (str, bytes, list, tuple)
_WIDE_FIELD = re.compile(r"\d{7}")
_COMPUTED_WIDTH = re.compile(r"\*|:.?.?\{")
# Filters and methods that pad or group by a number that they are given.
_PADDING = frozenset(
    {"batch", "center", "expandtabs", "indent", "ljust", "rjust", "slice", "tojson", "wordwrap", "zfill"}
)
GROWING_METHODS = _PADDING | {"format", "format_map", "join", "replace"}


def text_length(value: object) -> int:
    """About how long it is when written out. A small list can hold one long text a million times."""
    return len(value) if isinstance(value, str) else _nested_length(value, {})


def _nested_length(value: Any, known: dict[int, tuple[object, int]]) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, Namespace):
        value = value._Namespace__attrs
    if not isinstance(value, list | tuple | dict | MappingView):
        return 1
    if id(value) not in known:
        items: Any = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = value, sum(_nested_length(item, known) + 1 for item in items)
    return known[id(value)][1]


def of_call(name: str, operands: Sequence[Any]) -> int:
    """The length of the result of a filter, or of a string's method."""
    given = sum(map(text_length, operands))
    if name not in GROWING_METHODS:
        return given
    texts = [operand for operand in operands if isinstance(operand, str)]
    width = max((operand for operand in operands if isinstance(operand, int)), default=0)
    first = texts[0] if texts else ""
    if name == "join":
        items = sum(len(operand) for operand in operands if isinstance(operand, list | tuple | dict))
        return given + (items * len(first) if len(texts) < 2 else len(first) * len(texts[1]))
    if name == "replace":
        return given + (first.count(texts[1]) * len(texts[2]) if len(texts) > 2 else 0)
    if name in _PADDING:
        lines = sum(text.count("\n") + text.count("\t") for text in texts) + 1
        return MAX_LENGTH + 1 if width > _MAX_REPEATED_LENGTH else given + width * lines
    if _WIDE_FIELD.search(first):
        return MAX_LENGTH + 1
    field = given - len(first) + width * bool(_COMPUTED_WIDTH.search(first))
    return len(first) + (first.count("%") + first.count("{")) * field


def is_too_large(operator: str, left: Any, right: Any) -> bool:
    if operator == "+":
        both = isinstance(left, _SEQUENCES) and isinstance(right, _SEQUENCES)
        return both and len(left) + len(right) > MAX_LENGTH
    if operator == "%":
        values = right if isinstance(right, tuple) else [right]
        return isinstance(left, str) and of_call("format", [left, *values]) > MAX_LENGTH
    numbers = [side for side in (left, right) if isinstance(side, int)]
    lengths = [len(side) for side in (left, right) if isinstance(side, _SEQUENCES)]
    if len(numbers) == 2:
        bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
        return bool(bits > _MAX_NUMBER_BITS)
    return bool(numbers and lengths) and numbers[0] * lengths[0] > _MAX_REPEATED_LENGTH
