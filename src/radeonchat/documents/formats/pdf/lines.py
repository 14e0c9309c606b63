"""Groups words into lines, with raised and lowered text in its place. Distances are in font sizes."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby, pairwise
from operator import attrgetter

from radeonchat.documents.formats import output
from radeonchat.documents.formats.pdf.drawn import Rule
from radeonchat.documents.formats.pdf.words import Word

_SAME_BASELINE = 0.1
_FARTHEST_SHIFT = 0.72
_TOUCHING = 0.4
_SPACE = 0.17
_WIDE_GAP = 0.85
_WIDEST_SPACE = 5
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LEFT = attrgetter("left")


class Phrase:
    """Words of one line with no wide gap between them: a line of a column, or a table's cell."""

    def __init__(self, words: list[Word]) -> None:
        self.words = words
        self.left, self.right = words[0].left, max(word.right for word in words)
        main = max(words, key=lambda word: (not word.shift, len(word.text)))
        self.y, self.size, self.order = main.y, main.size, words[0].order
        self.text = _spelt(words)


Line = list[Phrase]  # from left to right


def lines_of(words: Sequence[Word], rules: Sequence[Rule]) -> list[Line]:
    """From top to bottom."""
    rows: list[list[Word]] = []
    for word in sorted(words, key=lambda word: -word.y):
        if rows and rows[-1][0].y - word.y <= _SAME_BASELINE * word.size:
            rows[-1].append(word)
        else:
            rows.append([word])
    for row in rows:
        row.sort(key=_LEFT)
    _move_shifted(rows)
    return [_phrases(sorted(row, key=_LEFT), rules) for row in rows if row]


def line_gap(above: Line, below: Line) -> float:
    return (above[0].y - below[0].y) / min(above[0].size, below[0].size)


def rules_at(y: float, size: float, rules: Sequence[Rule]) -> list[float]:
    return [rule.x for rule in rules if rule.bottom < y + 0.3 * size < rule.top]


def _move_shifted(rows: list[list[Word]]) -> None:
    """Moves a word that touches a larger one on a near baseline into that one's row."""
    heights = [row[0].y for row in rows]
    reaches = [_FARTHEST_SHIFT * max(word.size for word in row) for row in rows]
    moves: dict[Word, tuple[int, Word]] = {}
    for index, row in enumerate(rows):
        around = range(max(0, index - 6), min(len(rows), index + 7))
        near = [at for at in around if at != index and abs(heights[at] - heights[index]) <= reaches[at]]
        for at in sorted(near, key=lambda at: abs(heights[at] - heights[index])):
            previous: Word | None = None
            for word in row:
                follows = previous and word.left - previous.right < _TOUCHING * word.size
                host = _host(word, rows[at], len(row)) or (
                    moves[previous][1] if previous and follows else None
                )
                previous = word if host and word not in moves else None
                if host and previous:
                    moves[word] = at, host
    for row in rows:
        row[:] = [word for word in row if word not in moves]
    for word, (at, host) in moves.items():
        least = 0.1 if word.size < 0.9 * host.size else 0.25
        if abs(word.y - host.y) > least * host.size:
            word.shift = 1 if word.y > host.y else -1
        for _ in range(4):  # an exponent may have its own
            at, host = moves.get(host, (at, host))
        rows[at].append(word)


def _host(word: Word, row: list[Word], own_row_length: int) -> Word | None:
    at = bisect_left(row, word.left, key=_LEFT)
    beside = row[max(0, at - 1) : at + 1]
    gaps = [max(word.left - other.right, other.left - word.right) / other.size for other in beside]
    if min(gaps) < -0.3:  # it stands over or under that row, not in it
        return None
    for other, gap in zip(beside, gaps, strict=True):
        is_smaller = word.size < 0.9 * other.size
        is_outnumbered = word.size < 1.1 * other.size and (own_row_length, other.left) < (len(row), word.left)
        is_near = abs(word.y - other.y) <= _FARTHEST_SHIFT * other.size and word.size > 0.4 * other.size
        if is_near and (gap < _TOUCHING + 0.1 if is_smaller else is_outnumbered and gap < _SPACE):
            return other
    return None


def _phrases(words: list[Word], rules: Sequence[Rule]) -> Line:
    walls = rules_at(words[0].y, words[0].size, rules)
    gaps = [(word.left - before.right) / max(before.size, word.size) for before, word in pairwise(words)]
    stretched = _stretched(words, gaps) if max(gaps, default=0) > _WIDE_GAP else set()
    groups, right = [[words[0]]], words[0].right
    for place, (before, word) in enumerate(pairwise(words)):
        is_walled = walls and any(right - 1 < wall < word.left + 1 for wall in walls)
        is_far = word.left - right > _WIDE_GAP * max(before.size, word.size)
        if is_walled or (is_far and place not in stretched):
            groups.append([])
        groups[-1].append(word)
        right = max(right, word.right)
    return list(map(Phrase, groups))


def _stretched(words: list[Word], gaps: list[float]) -> set[int]:
    """The places of gaps that only justify a line: they are equal, and between the words of a sentence."""
    places: set[int] = set()
    start = 0
    for end in range(1, len(gaps) + 1):
        if end == len(gaps) or abs(gaps[end] - gaps[start]) > 0.06:
            in_lower_case = sum(word.text.islower() for word in words[start : end + 1])
            if end - start >= 2 and gaps[start] < _WIDEST_SPACE and 2 * in_lower_case >= end + 1 - start:
                places.update(range(start, end))
            start = end
    return places


def _spelt(words: list[Word]) -> str:
    if any(not word.text.isascii() and _RIGHT_TO_LEFT.search(word.text) for word in words):
        words = _right_to_left(words)
    elif any(word.shift for word in words):  # a stacked pair is read from the top
        runs = groupby(words, key=lambda word: bool(word.shift))
        words = [word for _, run in runs for word in sorted(run, key=lambda word: -word.shift)]
    pieces: list[str] = []
    previous, above = None, ""
    for (shift, is_struck), group in groupby(words, key=lambda word: (word.shift, word.is_struck)):
        text, is_denominator = "", shift < 0 and previous and previous.shift > 0 and previous.is_over_bar
        for word in group:
            text += f" {word.text}" if previous and _is_spaced(previous, word) else word.text
            previous = word
        if is_denominator:
            pieces[-1] = rf" $\frac{{{above.strip()}}}{{{text.strip()}}}$"
            continue
        above, text = text, output.raised(text) if shift > 0 else output.lowered(text) if shift else text
        pieces.append(output.struck(text) if is_struck else text)
    return "".join(pieces).strip()


def _is_spaced(before: Word, word: Word) -> bool:
    gap = max(word.left - before.right, before.left - word.right) / max(before.size, word.size)
    return gap > _SPACE or (word.after_space and word.shift == before.shift)


def _right_to_left(words: list[Word]) -> list[Word]:
    """Arabic and Hebrew words are read from the right, and Latin ones among them from the left."""
    runs = [
        list(run)[:: 1 if is_latin else -1]
        for is_latin, run in groupby(words, key=lambda word: bool(re.search("[A-Za-z]", word.text)))
    ]
    is_mostly_latin = sum(bool(_RIGHT_TO_LEFT.search(word.text)) for word in words) * 2 < len(words)
    return [word for run in (runs if is_mostly_latin else runs[::-1]) for word in run]
