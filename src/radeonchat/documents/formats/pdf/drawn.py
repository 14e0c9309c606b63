"""The lines drawn on a page: the rules of tables, and bars that strike text out or make a fraction."""

import ctypes
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium
from pypdfium2 import PdfMatrix

from radeonchat.documents.formats.pdf.words import Word, turned

_MOST_OBJECTS = 5000  # more than this make a drawing, not a table
_MOST_SEGMENTS = 2000
_REACH = 12  # points between a bar and the baseline of its word
_HEIGHT = attrgetter("y")


class Rule(NamedTuple):
    x: float
    bottom: float
    top: float


class Bar(NamedTuple):
    y: float
    left: float
    right: float


def drawn_lines(page: Any, angle: float) -> tuple[list[Rule], list[Bar]]:
    """The upright and the level ones, for text that runs at this angle."""
    rules, bars = [], []
    x, y = ctypes.c_float(), ctypes.c_float()
    for path, segments, matrix in _paths(page):
        points = []
        for number in range(segments):
            segment = pdfium.FPDFPath_GetPathSegment(path, number)
            pdfium.FPDFPathSegment_GetPoint(segment, x, y)
            on_page: tuple[float, float] = matrix.on_point(x.value, y.value)
            is_line = pdfium.FPDFPathSegment_GetType(segment) == pdfium.FPDF_SEGMENT_LINETO
            points.append((*turned(*on_page, angle), is_line))
        if _is_shading(path, [point[0] for point in points], [point[1] for point in points]):
            continue
        for (x1, y1, _), (x2, y2, is_line) in pairwise(points):
            if is_line and abs(x1 - x2) < 0.5 and abs(y1 - y2) > 5:
                rules.append(Rule(x1, min(y1, y2), max(y1, y2)))
            elif is_line and abs(y1 - y2) < 0.5 and abs(x1 - x2) > 2:
                bars.append(Bar(y1, min(x1, x2), max(x1, x2)))
    return rules, bars


def mark_words(words: list[Word], bars: list[Bar]) -> bool:
    """Marks those that a bar strikes out or stands under. False if one is struck only in part."""
    by_height, is_whole = sorted(words, key=_HEIGHT) if bars else [], True
    for bar in bars:
        start, end = (bisect_left(by_height, bar.y + offset, key=_HEIGHT) for offset in (-_REACH, _REACH))
        near = [
            word for word in by_height[start:end] if bar.left + 1 < word.right and word.left < bar.right - 1
        ]
        for word in near:
            is_short = bar.right - bar.left < word.right - word.left + 3 * word.size
            word.is_over_bar |= is_short and 0 < word.y - bar.y < 0.6 * word.size
        crossed = [word for word in near if 0.15 < (bar.y - word.y) / word.size < 0.45]
        # A line that runs on past the text belongs to a drawing.
        if crossed and bar.right - bar.left < sum(word.right - word.left + word.size for word in crossed):
            for word in crossed:
                covered = min(bar.right, word.right) - max(bar.left, word.left)
                word.is_struck |= covered > 0.7 * (word.right - word.left)
                is_whole &= word.is_struck
    return is_whole


def _paths(page: Any) -> Iterator[tuple[Any, int, Any]]:
    """Each with its number of segments and its matrix. Tools that impose pages wrap them in forms."""
    room, own = _MOST_OBJECTS, pdfium.FS_MATRIX()
    groups = [(page.raw, pdfium.FPDFPage_CountObjects(page.raw), pdfium.FPDFPage_GetObject, PdfMatrix())]
    for group, count, member, outer in groups:
        if count > room:
            continue
        room -= count
        for item in (member(group, index) for index in range(count)):
            segments, members = pdfium.FPDFPath_CountSegments(item), pdfium.FPDFFormObj_CountObjects(item)
            if members > 0 or 2 <= segments <= _MOST_SEGMENTS:
                pdfium.FPDFPageObj_GetMatrix(item, own)
                matrix = PdfMatrix.from_raw(own).multiply(outer)
                if members > 0:
                    groups.append((item, members, pdfium.FPDFFormObj_GetObject, matrix))
                else:
                    yield item, segments, matrix


def _is_shading(path: Any, xs: list[float], ys: list[float]) -> bool:
    """A filled area, such as a highlight. Only a thin one is a line."""
    fill, stroke = ctypes.c_int(), ctypes.c_int()
    pdfium.FPDFPath_GetDrawMode(path, fill, stroke)
    return not stroke.value and min(max(xs) - min(xs), max(ys) - min(ys)) > 3
