"""Lays rows of phrases out as a table, in which each value keeps its column."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from radeonchat.documents.formats import output
from radeonchat.documents.formats.pdf.drawn import Rule
from radeonchat.documents.formats.pdf.lines import Line, Phrase, line_gap, rules_at

_INTERLEAVED = 0.75  # font sizes
_ALIGNED = 1  # points
_MOST_LINES_BETWEEN = 8  # the parts of one table: a page's foot and head, say
_NUMBER = re.compile(r"[^a-zA-Z]*\d[^a-zA-Z]*")


@dataclass(eq=False)
class _Column:
    left: float
    right: float
    cells: dict[int, list[Phrase]] = field(default_factory=dict)  # by row

    def overlap(self, other: "Phrase | _Column") -> float:
        return min(self.right, other.right) - max(self.left, other.left)

    def take(self, other: "_Column") -> None:
        self.left, self.right = min(self.left, other.left), max(self.right, other.right)
        for row, phrases in other.cells.items():
            self.cells.setdefault(row, []).extend(phrases)

    @property
    def phrases(self) -> list[Phrase]:
        return [phrase for cell in self.cells.values() for phrase in cell]


class Tables:
    """Those of one document. Rows that line up with the last table go on with it, as on its next page."""

    def __init__(self) -> None:
        self._last: list[_Column] = []
        self._lines_since = 0

    def write(self, rows: list[Line], rules: Sequence[Rule]) -> list[str]:
        walls = [x for row in rows for x in rules_at(row[0].y, row[0].size, rules)]
        columns = _rejoined(_columns(rows), walls)
        if not (continued := self._continued(columns)):
            self._last = columns
        self._lines_since = 0
        return _written(rows, continued or columns)

    def write_lone(self, row: Line) -> list[str]:
        """Nothing, unless this row has figures that belong to the last table."""
        has_figure = any(_NUMBER.fullmatch(phrase.text) for phrase in row[1:])
        columns = self._continued(_columns([row])) if has_figure else []
        self._lines_since = 0 if columns else self._lines_since + 1
        return _written([row], columns) if columns else []

    def _continued(self, columns: list[_Column]) -> list[_Column]:
        """With the last table's other columns as empty ones between them, if they all line up with it."""
        if len(columns) >= len(self._last) or self._lines_since > _MOST_LINES_BETWEEN:
            return []
        placed = [_Column(earlier.left, earlier.right) for earlier in self._last]
        for column in columns:
            first = column.phrases[0]
            places = (at for at, earlier in enumerate(self._last) if lines_up(first, earlier.phrases))
            if (at := next(places, None)) is None or placed[at].cells:
                return []
            placed[at] = column
        return placed


def lines_up(phrase: Phrase, others: Iterable[Phrase]) -> bool:
    """With any of them: at the left, at the right or in the middle."""
    offsets = ((phrase.left - other.left, phrase.right - other.right) for other in others)
    return any(min(abs(left), abs(right), abs(left + right) / 2) < _ALIGNED for left, right in offsets)


def _written(rows: list[Line], columns: list[_Column]) -> list[str]:
    def cell(column: _Column, start: int, end: int) -> str:
        return " ".join(phrase.text for at in range(start, end) for phrase in column.cells.get(at, ()))

    # Lines that overlap in height are one row: a short cell centred beside one that wraps.
    starts = [at for at in range(len(rows)) if not at or line_gap(rows[at - 1], rows[at]) > _INTERLEAVED]
    spans = pairwise([*starts, len(rows)])
    return [output.table_row(cell(column, *span) for column in columns) for span in spans]


def _columns(rows: list[Line]) -> list[_Column]:
    """Phrases that overlap share a column. The fullest rows go first, so a spanning cell joins none."""
    columns: list[_Column] = []
    for number in sorted(range(len(rows)), key=lambda number: -len(rows[number])):
        for phrase in rows[number]:
            alone = _Column(phrase.left, phrase.right, {number: [phrase]})
            covered = [column for column in columns if column.overlap(phrase) > 0]
            if not covered:
                columns.append(alone)
            elif len(covered) == 1 and number not in covered[0].cells:
                covered[0].take(alone)
            else:
                free = [column for column in covered if number not in column.cells] or covered
                min(free, key=lambda column: column.left).cells.setdefault(number, []).append(phrase)
    return sorted(columns, key=lambda column: column.left)


def _rejoined(columns: list[_Column], walls: list[float]) -> list[_Column]:
    """Joins neighbours that are one column: a heading at its left over numbers at its right, say."""
    heading = min(
        (row for column in columns for row in column.cells), key=lambda row: _heading_order(columns, row)
    )

    def can_join(left: _Column, right: _Column) -> bool:
        is_walled = any(left.right - 1 < wall < right.left + 1 for wall in walls)
        if is_walled or left.cells.keys() & right.cells.keys():
            return False
        is_ruled = any(columns[0].right < wall < columns[-1].left for wall in walls)
        return is_ruled or any(set(one.cells) == {heading} for one in (left, right))

    def joining_order(left: _Column, right: _Column) -> tuple[bool, bool, float]:
        """Values with one heading beside them go first. Numbers that end alike have none to the right."""
        values = right if heading in left.cells else left
        has_choice = values is columns[0] or sum(values in pair for pair in pairs) > 1
        is_numeric = all(_NUMBER.fullmatch(phrase.text) for phrase in left.phrases)
        ends_alike = len({round(phrase.right) for phrase in left.phrases}) == 1
        return has_choice, is_numeric and ends_alike, right.left - left.right

    while pairs := [pair for pair in pairwise(columns) if can_join(*pair)]:
        left, right = min(pairs, key=lambda pair: joining_order(*pair))
        left.take(right)
        columns = [column for column in columns if column is not right]
    return columns


def _heading_order(columns: list[_Column], row: int) -> tuple[bool, int]:
    """Orders rows so that the heading comes first: the top one with a cell in most columns."""
    return sum(row in column.cells for column in columns) * 2 < len(columns), row
