"""A markdown-it rule for tables. Unlike GitHub's, it keeps a bar within code or maths, and loses no cell."""

import re
from typing import TYPE_CHECKING

from radeonchat.ui.transcript.markup.blocks import Align

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_block import StateBlock

MAX_COLUMNS = 200  # a wider table is shown as its source

_UNDERLINE = re.compile(r"\s*:?-+:?\s*")
_BAR = re.compile(r"\\.|(?P<bar>\|)")
_BAR_OUTSIDE_SPANS = re.compile(
    r"(?<!`)(`+)(?!`).{1,500}?(?<!`)\1(?!`)|\$\$.{1,500}?\$\$|\\\(.{1,500}?\\\)"
    r"|\$(?!\s)[^$]{1,500}(?<![\s|])\$(?!\d)|\$\|[^$]{1,500}\|\$|\$[^\s$|][^$]{0,500}[^\s$]\|\$(?!\d)"
    r"|\$ [^$]{1,500} \$(?! ?\d)|\\.|(?P<bar>\|)"
)


def add_tables(parser: "MarkdownIt") -> None:
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})


def cells_of(line: str, columns: int) -> list[str]:
    """At most `columns` cells: the last one takes any that are left over."""
    cells = _split(line, _BAR)
    if len(cells) != columns:
        cells = _split(line, _BAR_OUTSIDE_SPANS)
    if len(cells) > columns:
        cells[columns - 1 :] = [" | ".join(filter(None, cells[columns - 1 :]))]
    return [cell.replace("\\|", "|") for cell in cells]


def _split(line: str, pattern: re.Pattern[str]) -> list[str]:
    bars = [match.start() for match in pattern.finditer(line) if match["bar"]]
    cells = [line[a + 1 : b].strip() for a, b in zip([-1, *bars], [*bars, len(line)], strict=True)]
    return cells[not cells[0] : len(cells) - (not cells[-1])]


def line_at(state: "StateBlock", number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]].strip()


def _aligns(underline: str) -> list[Align]:
    """Empty unless the line is one that goes under a table's head."""
    if not underline.startswith(("|", ":", "-")) or underline.startswith("- "):
        return []
    marks = _split(underline, _BAR)
    if len(marks) > MAX_COLUMNS or not all(map(_UNDERLINE.fullmatch, marks)):
        return []
    return ["left" if mark[-1] != ":" else "center" if mark[0] == ":" else "right" for mark in marks]


def _table(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    def is_inside(number: int) -> bool:
        return number < end and state.sCount[number] >= state.blkIndent and not state.is_code_block(number)

    head = line_at(state, start)
    if "|" not in head or state.is_code_block(start) or not is_inside(start + 1):
        return False
    aligns = _aligns(underline := line_at(state, start + 1))
    if not aligns or underline == "-" or len(aligns) not in _possible_widths(head):
        return False
    if silent:
        return True
    parent, state.parentType = state.parentType, "table"
    terminators = state.md.block.ruler.getRules("blockquote")
    rows, number = [head], start + 2
    while is_inside(number) and (row := line_at(state, number)):
        if row[0] != "|" and any(rule(state, number, end, True) for rule in terminators):
            break
        rows.append(row)
        number += 1
    token = state.push("table", "", 0)
    token.map, token.meta = [start, number], {"rows": rows, "aligns": tuple(aligns)}
    state.line, state.parentType = number, parent
    return True


def _possible_widths(head: str) -> tuple[int, int]:
    return len(_split(head, _BAR)), len(_split(head, _BAR_OUTSIDE_SPANS))
