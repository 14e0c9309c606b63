"""Writes a block of lines as paragraphs, listings, and tables in which each value keeps its column."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise

from radeonchat.documents.formats import output
from radeonchat.documents.formats.pdf.drawn import Rule
from radeonchat.documents.formats.pdf.lines import Line, Phrase, rules_at

_SAME_ROW = 0.45  # font sizes, as are the next three
_INTERLEAVED = 0.75
_PARAGRAPH_GAP = 1.7
_TABLE_GAP = 4
_MARKER = re.compile(r"[^\w\s$€£¥]|o|\(?\w{1,3}[.)]|\[\d+\]")
_TALL_SIGNS = re.compile("CMEX|MathExtension")  # their font marks a formula, whose gaps are not columns
_NUMBER = re.compile(r"[^a-zA-Z]*\d[^a-zA-Z]*")


@dataclass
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


def block_text(lines: list[Line], rules: Sequence[Rule]) -> str:
    rows = [_with_its_bullet(row) for row in _rows(lines)]
    texts: list[str] = []
    above = None
    for is_table, group in _groups(rows, rules):
        is_listing = all(word.is_monospace for row in group for phrase in row for word in phrase.words)
        is_table = is_table and not any(_TALL_SIGNS.search(p.words[0].font) for row in group for p in row)
        written = _table(group, rules) if is_table else _listing(group) if is_listing else _plain(group)
        if above and _gap(above, group[0]) > _PARAGRAPH_GAP:
            texts.append("")
        texts += written
        above = group[-1]
    return "\n".join(texts)


def _gap(above: Line, below: Line) -> float:
    return (above[0].y - below[0].y) / min(above[0].size, below[0].size)


def _rows(lines: list[Line]) -> list[Line]:
    """Cells of one row may sit on slightly different baselines."""
    rows: list[Line] = []
    for line in lines:
        is_level = rows and abs(_gap(rows[-1], line)) < _SAME_ROW
        if is_level and all(a.right <= b.left or b.right <= a.left for a in rows[-1] for b in line):
            rows[-1] = sorted(rows[-1] + line, key=lambda phrase: phrase.left)
        else:
            rows.append(line)
    return rows


def _with_its_bullet(row: Line) -> Line:
    """The gap after a bullet or an item's number does not part cells."""
    is_item = len(row) == 2 and _MARKER.fullmatch(row[0].text) and len(row[1].words) > 1
    return (
        [Phrase(row[0].words + row[1].words)]
        if is_item and row[1].left - row[0].right < 3 * row[0].size
        else row
    )


def _groups(rows: list[Line], rules: Sequence[Rule]) -> Iterator[tuple[bool, list[Line]]]:
    """Runs of rows, and whether each is a table."""

    def is_code(row: Line) -> bool:
        return all(word.is_monospace for phrase in row for word in phrase.words) and not is_ruled(row)

    def is_ruled(row: Line) -> bool:
        walls = {round(x / 4) for x in rules_at(row[0].y, row[0].size, rules)}
        return len(walls) > 2 and min(walls) - 1 <= row[0].left / 4 <= max(walls)

    def fits(row: Line, table: list[Line]) -> bool:
        """A lone phrase stays in a table if it lies within one column."""
        if _gap(table[-1], row) > _TABLE_GAP:
            return False
        widest = max(table[-30:], key=len)
        covered = sum(cell.left < row[0].right and row[0].left < cell.right for cell in widest)
        return len(row) > 1 or is_ruled(row) or covered <= 1

    for code, group in groupby(rows, key=is_code):
        run = list(group)
        start = 0
        while start < len(run):
            end = len(run) if code else start + 1
            if not code and (len(run[start]) > 1 or is_ruled(run[start])):
                while end < len(run) and fits(run[end], run[max(start, end - 30) : end]):
                    end += 1
                while (
                    end - 1 > start and _trails(run[end - 1], run[start:end]) and not is_ruled(run[end - 1])
                ):
                    end -= 1
            yield not code and end - start > 1 and any(len(row) > 1 for row in run[start:end]), run[start:end]
            start = end


def _trails(row: Line, table: list[Line]) -> bool:
    """Whether a last row is only the text that follows the table."""
    is_first_column = row[0].left < min(other[0].left for other in table) + row[0].size
    return len(row) == 1 and (is_first_column or _gap(table[-2], row) > 2.5)


def _plain(rows: list[Line]) -> list[str]:
    return ["   ".join(phrase.text for phrase in row) for row in rows]


def _listing(rows: list[Line]) -> Iterator[str]:
    """Keeps the spacing of typewriter text."""
    margin = min(row[0].left for row in rows)
    sample = max((word for row in rows for phrase in row for word in phrase.words), key=lambda w: len(w.text))
    pitch = max((sample.right - sample.left) / len(sample.text), sample.size / 3)
    for above, row in pairwise([rows[0], *rows]):
        if _gap(above, row) > _PARAGRAPH_GAP:
            yield ""
        text = ""
        for phrase in row:
            text = (text and f"{text}  ").ljust(min(300, round((phrase.left - margin) / pitch))) + phrase.text
        yield text


def _table(rows: list[Line], rules: Sequence[Rule]) -> Iterator[str]:
    columns = _rejoined(_columns(rows), [x for row in rows for x in rules_at(row[0].y, row[0].size, rules)])
    # Lines that overlap in height are one row: a short cell centred beside one that wraps.
    starts = [at for at in range(len(rows)) if not at or _gap(rows[at - 1], rows[at]) > _INTERLEAVED]
    for start, end in pairwise([*starts, len(rows)]):
        cells = (
            [phrase.text for at in range(start, end) for phrase in column.cells.get(at, ())]
            for column in columns
        )
        yield output.table_row(map(" ".join, cells))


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
    heading = min((row for column in columns for row in column.cells), key=lambda row: _poverty(columns, row))

    def can_join(left: _Column, right: _Column) -> bool:
        is_walled = any(left.right - 1 < wall < right.left + 1 for wall in walls)
        if is_walled or left.cells.keys() & right.cells.keys():
            return False
        is_ruled = any(columns[0].right < wall < columns[-1].left for wall in walls)
        return is_ruled or any(set(one.cells) == {heading} for one in (left, right))

    def distance(left: _Column, right: _Column) -> tuple[bool, float]:
        """Numbers end at the right of their column, so their heading is never further right."""
        is_numeric = all(_NUMBER.fullmatch(cell[0].text) for cell in left.cells.values())
        return is_numeric and len(
            {round(cell[0].right) for cell in left.cells.values()}
        ) == 1, right.left - left.right

    while pairs := [pair for pair in pairwise(columns) if can_join(*pair)]:
        left, right = min(pairs, key=lambda pair: distance(*pair))
        left.take(right)
        columns = [column for column in columns if column is not right]
    return columns


def _poverty(columns: list[_Column], row: int) -> tuple[bool, int]:
    """Orders rows so that the heading comes first: the top one with a cell in most columns."""
    return sum(row in column.cells for column in columns) * 2 < len(columns), row
