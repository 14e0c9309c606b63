"""Where each word of a page stands."""

import ctypes
import math
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby
from statistics import median_low
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

from radeonchat.documents.formats.pdf.accents import JOINED, with_accents_joined
from radeonchat.documents.formats.symbols import from_font

# The dots that lead to a page number count as one word.
_WORD = re.compile(r"\.(?: \.){4,}|[^\s\x02\ufffe]*[\x02\ufffe]|\S+")
# PDFium marks a hyphen at the end of a line, and gives 0 for a letter that it cannot name.
_SPELLING = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_SPELLING |= dict.fromkeys(range(0x20), "\ufffd") | {0x02: "-", 0xFFFE: "-", 0xAD: "-", ord(JOINED): ""}
_MONOSPACE = re.compile("mono(?!type)|courier|consol|cmtt|sftt|menlo|typewriter", re.IGNORECASE)
_ANGLE_STEP = 5  # degrees
_TILT_SAMPLES = 15


@dataclass(slots=True, eq=False)
class Word:
    """Measured along its own direction of writing, with y upwards."""

    text: str
    left: float
    right: float
    y: float  # of the baseline
    size: float
    order: int  # of drawing
    font: str
    after_space: bool
    shift: int = 0  # 1 if it is raised above its line, -1 if lowered
    is_struck: bool = False
    is_over_bar: bool = False

    @property
    def is_monospace(self) -> bool:
        return bool(_MONOSPACE.search(self.font))


class _Setting(NamedTuple):
    angle: float
    y: float
    size: float
    font: str


class PageWords:
    def __init__(self, text_page: Any, visible: tuple[float, float, float, float]) -> None:
        """`visible` is the page's left, bottom, right and top."""
        self._page = page = text_page.raw
        self._visible = visible
        self.by_direction: dict[float, list[Word]] = defaultdict(list)  # in degrees
        self.has_unknown_letters = self.has_cropped_words = False
        self._matrix, self._box = pdfium.FS_MATRIX(), pdfium.FS_RECTF()
        self._x, self._y = ctypes.c_double(), ctypes.c_double()
        self._font = ctypes.create_string_buffer(128)
        letter = pdfium.FPDFText_GetUnicode
        text = "".join([chr(min(letter(page, at), 0x10FFFF)) for at in range(text_page.count_chars())])
        text = with_accents_joined(text, page)
        words = list(_WORD.finditer(text))
        self._tilt = self._usual_tilt([found.start() for found in words[:: 1 + len(words) // _TILT_SAMPLES]])
        # Each call into PDFium is costly, so words that were drawn together share one look at their setting.
        run_start, setting = 0, None
        for found in words:
            start, end = found.span()
            if not (setting and self._is_one_run(run_start, end)):
                run_start, setting = start, self._setting(start) if self._is_one_run(start, end) else None
            if setting:
                self._add(found[0], start, setting, after_space=True)
                continue
            for each, group in groupby(range(start, end), key=self._setting):  # as in H₂O
                places = list(group)
                self._add(text[places[0] : places[-1] + 1], places[0], each, after_space=places[0] == start)

    def _is_one_run(self, start: int, end: int) -> bool:
        return end - start == 1 or bool(pdfium.FPDFText_CountRects(self._page, start, end - start) == 1)

    def _usual_tilt(self, places: list[int]) -> float:
        """That of a crooked scan, along whose lines the baseline would otherwise climb into the next."""
        tilts = (math.remainder(self._direction(at)[0], _ANGLE_STEP) for at in places)
        return round(median_low(list(tilts) or [0.0]), 2)

    def _direction(self, at: int) -> tuple[float, float]:
        """In degrees, with the font's size. It leaves the letter's matrix in `_matrix`."""
        pdfium.FPDFText_GetMatrix(self._page, at, self._matrix)
        size: float = pdfium.FPDFText_GetFontSize(self._page, at)
        return math.degrees(math.atan2(self._matrix.b * size, self._matrix.a * size)), size

    def _setting(self, at: int) -> _Setting:
        page, matrix = self._page, self._matrix
        pdfium.FPDFText_GetCharOrigin(page, at, self._x, self._y)
        direction, size = self._direction(at)
        angle = round((direction - self._tilt) / _ANGLE_STEP) * _ANGLE_STEP % 360 + self._tilt
        scale = (matrix.a * matrix.d - matrix.b * matrix.c) / (math.hypot(matrix.a, matrix.b) or 1)
        length = pdfium.FPDFText_GetFontInfo(page, at, self._font, len(self._font), None)
        font = self._font.value.decode("latin-1") if 0 < length <= len(self._font) else ""
        if pdfium.FPDFText_HasUnicodeMapError(page, at) == 1:
            self.has_unknown_letters = True
        y = turned(self._x.value, self._y.value, angle)[1]
        return _Setting(angle, round(y, 1), round(abs(size * scale), 1), font)

    def _add(self, text: str, start: int, setting: _Setting, *, after_space: bool) -> None:
        (angle, y, size, font), box = setting, self._box
        pdfium.FPDFText_GetLooseCharBox(self._page, start, box)
        corners = [(box.left, box.bottom), (box.right, box.top)]
        if len(text) > 1:
            pdfium.FPDFText_GetLooseCharBox(self._page, start + len(text) - 1, box)
            corners += (box.left, box.bottom), (box.right, box.top)
            if not angle and box.top <= corners[0][1] + 0.1 and abs(box.right - corners[1][0]) < size / 4:
                angle, y = 270, round(box.right, 1)  # Chinese or Japanese, written downwards
        if not self._is_visible(corners):
            self.has_cropped_words = True
            return
        edges = sorted([turned(*corner, angle)[0] if angle else corner[0] for corner in corners])
        if size < 1.5:  # a Type 3 font has a scale of its own
            size = max(size, (edges[-1] - edges[0]) / len(text) * 2, 0.1)
        text = "…" if text.startswith(". . . . .") else text.translate(_SPELLING)
        if not text.isascii():
            whole = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            text = from_font(whole, font, private_only=True)
            self.has_unknown_letters |= "\ufffd" in text
        if text and math.isfinite(y + size + sum(edges)):
            self.by_direction[angle].append(
                Word(text, edges[0], edges[-1], y, size, start, font, after_space)
            )

    def _is_visible(self, corners: list[tuple[float, float]]) -> bool:
        (xs, ys), (left, bottom, right, top) = zip(*corners, strict=True), self._visible
        return bool(max(xs) >= left and min(xs) <= right and max(ys) >= bottom and min(ys) <= top)


def turned(x: float, y: float, angle: float) -> tuple[float, float]:
    if not angle:
        return x, y
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    return x * cos + y * sin, y * cos - x * sin
