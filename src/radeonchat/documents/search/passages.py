"""Cuts a document into passages that are short enough to embed and to quote."""

import re
from collections.abc import Iterator

from radeonchat.documents.attachment import Attachment, Source
from radeonchat.documents.search.terms import terms_of

PASSAGE_BYTES = 900  # of UTF-8, which keeps passages near 220 tokens in any script

_PAGE_LABEL = re.compile(r"\A\[(Page|Slide) \d+\b.*\]$", re.MULTILINE)
# Where to cut, best first: before a heading, and after a paragraph, a sentence, a line or a word.
_BREAKS = tuple(map(re.compile, (r"\n(?=#+ )", r"\n\s*?\n", r"[.!?]\s+|[。！？]", r"\n", r"[\s,，、;；]")))
_BOUNDARY = re.compile(r"[.!?]\s+|[。！？]|\n")
_TABLE_START = re.compile(r"^(?!\|).*\n(\|.*\n)|\A(\|.*\n)", re.MULTILINE)


def passages_of(document: Attachment) -> Iterator[Source]:
    is_table = document.name.lower().endswith((".csv", ".tsv"))
    for page, text in document.chosen_pages():
        text = _PAGE_LABEL.sub("", text) if page else text
        heading_rows = _TABLE_START.finditer(text)
        upcoming = next(heading_rows, None)
        heading = text[: text.find("\n") + 1] if is_table else ""
        for start, end in _spans(text):
            while upcoming and upcoming.end() <= start:
                heading, upcoming = upcoming[1] or upcoming[2], next(heading_rows, None)
            passage = text[start:end].strip("\n").rstrip()
            # Rows mean little without the names of their columns.
            is_short = len(heading[:PASSAGE_BYTES].encode()) < PASSAGE_BYTES / 2
            if start and is_short and (is_table or passage.startswith("|")):
                passage = heading + passage
            if passage:
                yield Source(document.name, page, passage)


def best_half(passage: Source, question: str) -> Source:
    """The stretch of half its length that has the most of the question's words."""
    length, wanted = len(passage.text) // 2, set(terms_of(question))
    halves = (passage.text[start : start + length] for start in (length // 2, 0, len(passage.text) - length))
    return Source(
        passage.name, passage.page, max(halves, key=lambda half: len(wanted.intersection(terms_of(half))))
    )


def _spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    while start < len(text):
        window = text[start : start + PASSAGE_BYTES].encode()[:PASSAGE_BYTES].decode(errors="ignore")
        length = len(window)
        if start + length + length // 5 >= len(text):  # a last few words stay with their passage
            yield start, len(text)
            return
        cuts = ([found.end() for found in pattern.finditer(window, length // 2)] for pattern in _BREAKS)
        cut = next(filter(None, cuts), [length])[-1]
        yield start, start + cut
        # The next one repeats the last sentence or line, so that what stands across a cut is found whole.
        overlap = _BOUNDARY.search(window, cut - length // 6, cut)
        start += overlap.end() if overlap else cut
