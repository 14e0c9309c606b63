"""Joins a letter and the accent that was drawn over it on its own, as TeX does."""

import re
import unicodedata
from itertools import islice
from typing import Any

import pypdfium2.raw as pdfium

JOINED = "\ufdd0"  # no character; it stands in for the accent, since PDFium is asked by place
_MARKS = dict(
    zip(
        "\x60\xb4\u02c6\u02dc\xaf\u02d8\u02d9\xa8\u02da\u02dd\u02c7\xb8",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        strict=True,
    )
)
_ACCENT = re.compile(f"[{''.join(_MARKS)}]")
_DOTLESS_I = "\u0131"
_MOST_ON_A_PAGE = 2000  # PDFium goes through the whole page for each


def with_accents_joined(text: str, text_page: Any) -> str:
    """Every letter keeps its place. A sign that is typed as an apostrophe is over no letter, and stays."""
    letters, box = list(text), pdfium.FS_RECTF()
    for found in islice(_ACCENT.finditer(text), _MOST_ON_A_PAGE):
        pdfium.FPDFText_GetLooseCharBox(text_page, found.start(), box)
        middle = (box.left + box.right) / 2, (box.bottom + box.top) / 2
        under = pdfium.FPDFText_GetCharIndexAtPos(text_page, *middle, 0, 0)
        if under >= 0 and letters[under].isalpha():
            whole = unicodedata.normalize("NFC", letters[under].replace(_DOTLESS_I, "i") + _MARKS[found[0]])
            if len(whole) == 1:
                letters[found.start()], letters[under] = JOINED, whole
    return "".join(letters)
