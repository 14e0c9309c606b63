"""Finds columns of running text, which are read one after the other. A table is read across instead."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

from radeonchat.documents.formats.pdf.lines import Line, Phrase

_FEWEST_LINES = 2
_WIDE = 7  # font sizes. A narrower phrase is more often a cell than a line of text
_MOST_GUTTERS = 8


def in_reading_order(lines: list[Line], depth: int = 0) -> Iterator[list[Line]]:
    """The blocks of a page, each with no columns of text inside it."""
    edges = Counter(round(phrase.left) for line in lines for phrase in line if _is_running_text(phrase))
    gutters = sorted(edge - 1.5 for edge, count in edges.most_common(_MOST_GUTTERS) if count >= _FEWEST_LINES)
    for gutter in gutters if depth < _MOST_GUTTERS else ():
        bands = [list(band) for _, band in groupby(lines, key=lambda line: _crosses(line, gutter))]
        splits = [None if _crosses(band[0], gutter) else _columns(band, gutter) for band in bands]
        if not any(splits):
            continue
        rest: list[Line] = []
        for band, split in zip(bands, splits, strict=True):
            if split:
                for block in filter(None, (rest, *split)):
                    yield from in_reading_order(block, depth + 1)
                rest = []
            else:
                rest += band
        if rest:
            yield from in_reading_order(rest, depth + 1)
        return
    yield lines


def _crosses(line: Line, x: float) -> bool:
    return any(phrase.left < x < phrase.right for phrase in line)


def _is_running_text(phrase: Phrase) -> bool:
    if phrase.right - phrase.left >= _WIDE * phrase.size:
        return len(phrase.words) >= 3 or not phrase.text.isascii()
    return len(phrase.words) >= 3 and sum(word.text.islower() for word in phrase.words) >= 2


def _columns(band: list[Line], gutter: float) -> tuple[list[Line], list[Line]] | None:
    left = list(filter(None, ([phrase for phrase in line if phrase.left < gutter] for line in band)))
    right = list(filter(None, ([phrase for phrase in line if phrase.left >= gutter] for line in band)))
    if (
        min(len(left), len(right)) < _FEWEST_LINES
        or left[0][0].y < right[-1][0].y
        or right[0][0].y < left[-1][0].y
    ):
        return None
    sides = [[phrase for line in side for phrase in line] for side in (left, right)]
    drawn = sorted(sides[0] + sides[1], key=lambda phrase: phrase.order)
    crossings = sum((one.left < gutter) != (other.left < gutter) for one, other in pairwise(drawn))
    shares = [sum(map(_is_running_text, side)) / len(side) for side in sides]
    # A page is usually drawn in the order in which it is read. A header or footer adds a few crossings.
    if crossings <= min(5, len(band) / 2):
        has_paragraphs = all(share * len(side) >= 4 for share, side in zip(shares, sides, strict=True))
        is_text = min(shares) >= 0.5 or (has_paragraphs and max(shares) >= 0.5)
    else:
        # Lines on one side only are mostly headings and feet, which say nothing about the rest.
        beside = {phrase for line in band if line[0].left < gutter <= line[-1].left for phrase in line}
        is_text = min(shares) >= 0.5 and all(_flows([p for p in side if p in beside]) for side in sides)
    if not is_text:
        return None
    starts_right = drawn[len(drawn) // 4].left >= gutter and crossings <= 5 and not sides[1][0].text.isascii()
    return (right, left) if starts_right else (left, right)


def _flows(phrases: Sequence[Phrase]) -> bool:
    """Lines of a paragraph often begin in mid-sentence, or are of one length. Cells are neither."""
    if len(phrases) < _FEWEST_LINES or sum(map(_is_running_text, phrases)) < 0.7 * len(phrases):
        return False
    widths = sorted((phrase.right - phrase.left) / phrase.size for phrase in phrases)
    short = widths[len(widths) // 4]
    is_long = len(widths) > 4 and short >= _WIDE
    if is_long and len(widths) >= 8 and short > 0.85 * widths[-1]:
        return True
    has_sentences = is_long or any(phrase.text.endswith((".", ",")) for phrase in phrases)
    return has_sentences and sum(phrase.text[0].islower() for phrase in phrases) >= len(phrases) / 3
