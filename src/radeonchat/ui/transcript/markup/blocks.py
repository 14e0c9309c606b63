"""A message as a flat run of blocks. They compare by value, so a view redraws only those that changed."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

Align = Literal["left", "center", "right"]

_OPENABLE = re.compile(r"https?://|mailto:", re.IGNORECASE)


class Span(Struct, frozen=True):
    text: str
    bold: bool = False
    italic: bool = False
    struck: bool = False
    code: bool = False
    maths: Literal["inline", "display"] | None = None  # the text is LaTeX
    link: str = ""


Spans = tuple[Span, ...]


class Paragraph(Struct, frozen=True):
    spans: Spans
    heading: int = 0
    depth: int = 0  # in lists
    marker: str = ""  # "•" or "3.", on the first paragraph of an item
    quotes: tuple[int, ...] = ()  # the list depth at which each enclosing quotation began
    rule: bool = False


class Code(Struct, frozen=True):
    text: str
    language: str = ""
    depth: int = 0


class TableRow(Struct, frozen=True):
    cells: tuple[Spans, ...]  # it may have fewer than the table has columns
    aligns: tuple[Align, ...]
    head: bool = False  # a new table begins with it
    depth: int = 0


Block = Paragraph | Code | TableRow


def words_of(spans: Spans) -> str:
    return "".join(span.text for span in spans)


def may_open(url: str) -> bool:
    """Other schemes would let a model start programs or reach file shares."""
    return bool(_OPENABLE.match(url))


def shared_start(old: Sequence[object], new: Sequence[object]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((i for i, (a, b) in pairs if a is not b and a != b), min(len(old), len(new)))
