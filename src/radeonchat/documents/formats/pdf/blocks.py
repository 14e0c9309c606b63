"""Writes a block of lines as paragraphs, listings and tables."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from radeonchat.documents.formats.pdf.drawn import Rule
from radeonchat.documents.formats.pdf.lines import Line, Phrase, line_gap, rules_at
from radeonchat.documents.formats.pdf.tables import Tables, lines_up
from radeonchat.documents.formats.pdf.words import Word

_SAME_ROW = 0.45  # font sizes, as are the next three
_NARROWEST_GAP = 0.4  # between cells
_PARAGRAPH_GAP = 1.7
_TABLE_GAP = 4
_NEAR_ROWS = 10
_MARKER = re.compile(r"[^\w\s$€£¥]|o|\(?\w{1,3}[.)]|\[\d+\]")
_TALL_SIGNS = re.compile("CMEX|MathExtension")  # their font marks a formula, whose gaps are not columns


def block_text(lines: list[Line], rules: Sequence[Rule], tables: Tables) -> str:
    rows = list(_with_close_cells_parted([_with_its_bullet(row) for row in _rows(lines)]))
    texts: list[str] = []
    above = None
    for is_table, group in _groups(rows, rules):
        is_listing = all(word.is_monospace for row in group for phrase in row for word in phrase.words)
        is_table = is_table and not any(_TALL_SIGNS.search(p.words[0].font) for row in group for p in row)
        if above and line_gap(above, group[0]) > _PARAGRAPH_GAP:
            texts.append("")
        if is_table:
            texts += tables.write(group, rules)
        elif is_listing:
            texts += _listing(group)
        else:
            texts += (len(group) == 1 and tables.write_lone(group[0])) or _plain(group)
        above = group[-1]
    return "\n".join(texts)


def _rows(lines: list[Line]) -> list[Line]:
    """Cells of one row may sit on slightly different baselines."""
    rows: list[Line] = []
    for line in lines:
        is_level = rows and abs(line_gap(rows[-1], line)) < _SAME_ROW
        if is_level and all(a.right <= b.left or b.right <= a.left for a in rows[-1] for b in line):
            rows[-1] = sorted(rows[-1] + line, key=lambda phrase: phrase.left)
        else:
            rows.append(line)
    return rows


def _with_its_bullet(row: Line) -> Line:
    """The gap after a bullet or an item's number does not part cells."""
    is_item = len(row) == 2 and _MARKER.fullmatch(row[0].text) and len(row[1].words) > 1
    if is_item and row[1].left - row[0].right < 3 * row[0].size:
        return [Phrase(row[0].words + row[1].words)]
    return row


def _with_close_cells_parted(rows: list[Line]) -> Iterator[Line]:
    for at, row in enumerate(rows):
        if any(len(other) > 1 for other in rows[max(0, at - 1) : at + 2]):
            around = rows[max(0, at - _NEAR_ROWS) : at] + rows[at + 1 : at + _NEAR_ROWS]
            cells = [cell for other in around for cell in other[1:]]
            row = [part for phrase in row for part in _parted(phrase, cells)]
        yield row


def _parted(phrase: Phrase, cells: list[Phrase]) -> list[Phrase]:
    """Gaps that are little more than a space part cells, where other rows' cells have the same edges."""

    def is_edge(before: Word, word: Word) -> bool:
        gap, pitch = word.left - before.right, (word.right - word.left) / len(word.text)
        if gap < _NARROWEST_GAP * word.size or abs(gap - pitch) < 0.01 * word.size:  # a typewriter's space
            return False
        return any(min(abs(cell.left - word.left), abs(cell.right - before.right)) < 0.3 for cell in cells)

    words = phrase.words
    starts = [at for at, pair in enumerate(pairwise(words), 1) if is_edge(*pair)]
    if 3 * len(starts) < max(1, len(words) - 1):  # in a line of text, a word may line up by chance
        return [phrase]
    return [Phrase(words[start:end]) for start, end in pairwise([0, *starts, len(words)])]


def _groups(rows: list[Line], rules: Sequence[Rule]) -> Iterator[tuple[bool, list[Line]]]:
    """Runs of rows, and whether each is a table."""

    def is_code(row: Line) -> bool:
        return all(word.is_monospace for phrase in row for word in phrase.words) and not is_ruled(row)

    def is_ruled(row: Line) -> bool:
        walls = {round(x / 4) for x in rules_at(row[0].y, row[0].size, rules)}
        return len(walls) > 2 and min(walls) - 1 <= row[0].left / 4 <= max(walls)

    def fits(row: Line, table: list[Line]) -> bool:
        """A lone phrase stays in a table if it lies within one column, and a far row if it lines up."""
        widest = max(table, key=len)
        if line_gap(table[-1], row) > _TABLE_GAP:
            return len(widest) > 2 and len(row) > 1 and all(lines_up(phrase, widest) for phrase in row)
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
    return len(row) == 1 and (is_first_column or line_gap(table[-2], row) > 2.5)


def _plain(rows: list[Line]) -> list[str]:
    return ["   ".join(phrase.text for phrase in row) for row in rows]


def _listing(rows: list[Line]) -> Iterator[str]:
    """Keeps the spacing of typewriter text."""
    margin = min(row[0].left for row in rows)
    sample = max((word for row in rows for phrase in row for word in phrase.words), key=lambda w: len(w.text))
    pitch = max((sample.right - sample.left) / len(sample.text), sample.size / 3)
    for above, row in pairwise([rows[0], *rows]):
        if line_gap(above, row) > _PARAGRAPH_GAP:
            yield ""
        text = ""
        for phrase in row:
            text = (text and f"{text}  ").ljust(min(300, round((phrase.left - margin) / pitch))) + phrase.text
        yield text
