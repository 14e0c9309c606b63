"""The text of a PDF page by page, or its pages as pictures."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from radeonchat.base.findings import failure
from radeonchat.documents import limits, pictures
from radeonchat.documents.formats import output
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.pdf.blocks import block_text
from radeonchat.documents.formats.pdf.columns import in_reading_order
from radeonchat.documents.formats.pdf.drawn import drawn_lines, mark_words
from radeonchat.documents.formats.pdf.lines import lines_of
from radeonchat.documents.formats.pdf.tables import Tables
from radeonchat.documents.formats.pdf.words import PageWords
from radeonchat.inference import Image

_STAMP_CHARACTERS = 60  # a scanner's own line, or a page number
_SCAN_PIXELS = 500_000
_ICON_PIXELS = 10_000
_DOTS_PER_POINT = 150 / 72
_MATHS_FONT = re.compile("CMEX|MathExtension|Math-Ext|CambriaMath|STIX.*Math|Math-Regular|MT-?Extra")
_NOTES = {
    "scan": "No text could be read on {}: a scan, or only pictures.",
    "picture": "The pictures on {} are left out.",
    "letters": "Some letters on {} have no known meaning, and may be wrong.",
    "formula": "Formulas on {} lose their layout, and may be misread.",
    "struck": "Some text on {} is struck out, but is read as it stands.",
    "cropped": "Text beyond the edge of {} is left out.",
    "ticks": "The boxes ticked on {} go by the form's inner names, which may differ from the printed ones.",
}


def read_pdf(path: Path, out: Output, on_measured: Callable[[], None]) -> None:
    with _opened(path, out.name) as document:
        _measure(document, out.name)
        on_measured()
        concerned: dict[str, list[int]] = {kind: [] for kind in _NOTES}
        has_text, tables = False, Tables()
        for index in range(len(document)):
            with closing(document[index]) as page:
                text, lacks = _page_text(document, page, tables)
            for kind in lacks:
                concerned[kind].append(index + 1)
            has_text = has_text or bool(text and "scan" not in lacks)
            out.add_page(f"{_label(document, index, text)}{text}".strip())
    if not has_text:
        title = f"{out.name} has no text to read: it looks like a scan."
        fix = "Choose a model that can see pictures, or run it through text recognition (OCR) first."
        raise failure("attachment_scanned", title, fix)
    for kind, numbers in concerned.items():
        if numbers:
            out.note(_NOTES[kind].format(output.some_pages(numbers)))


def draw_pages(
    path: Path, name: str, pages: tuple[int, int] | None, on_measured: Callable[[], None]
) -> Iterator[tuple[int, Image]]:
    with _opened(path, name) as document:
        first, last = pages or (1, len(document))
        numbers = range(first, min(last, len(document)) + 1)
        if len(numbers) > limits.MAX_ATTACHMENTS:
            raise limits.too_large(name, f"at most {limits.MAX_ATTACHMENTS} pages can be sent as pictures")
        for number in numbers:
            with closing(document[number - 1]) as page:
                scale = min(_DOTS_PER_POINT, 0.99 * pictures.scale_to_send(*page.get_size()))
                yield number, pictures.encoded(page.render(scale).to_pil().convert("RGB"), lossy=True)
            on_measured()


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    with path.open("rb") as file:
        try:
            document = pypdfium2.PdfDocument(file)
        except pypdfium2.PdfiumError as error:
            if error.err_code not in (pdfium.FPDF_ERR_PASSWORD, pdfium.FPDF_ERR_SECURITY):
                raise
            title = f"{name} is protected by a password."
            raise failure("attachment_unreadable", title, "Save a copy with no password.") from error
        with closing(document):
            document.init_forms()
            yield document


def _measure(document: Any, name: str) -> None:
    """Counting is several times quicker than laying out, so an oversized file is refused early."""
    characters = 0
    for index in range(len(document)):
        with closing(document[index]) as page:
            on_page = page.get_textpage().count_chars()
        if on_page > limits.MAX_PAGE_CHARACTERS:
            raise limits.too_large(name, f"one page has more than {limits.MAX_PAGE_CHARACTERS:,} characters")
        characters += on_page
        limits.check_length(name, characters)


def _label(document: Any, index: int, text: str) -> str:
    if len(document) == 1:
        return ""
    printed = " ".join(_string(pdfium.FPDF_GetPageLabel, document.raw, index).split())[:20]
    also = f", printed as {printed}" if printed not in ("", str(index + 1)) else ""
    return f"[Page {index + 1}{also}]\n" if text else f"[Page {index + 1} is blank or a picture.]"


def _page_text(document: Any, page: Any, tables: Tables) -> tuple[str, set[str]]:
    """Its text, and the kinds of note that it needs."""
    words, blocks, lacks = PageWords(page.get_textpage(), page.get_bbox()), [], set()
    for angle, group in sorted(words.by_direction.items(), key=lambda item: -len(item[1])):
        rules, bars = drawn_lines(page, angle)
        if not mark_words(group, bars):
            lacks.add("struck")
        blocks += [block_text(block, rules, tables) for block in in_reading_order(lines_of(group, rules))]
        if any(map(_MATHS_FONT.search, {word.font for word in group})):
            lacks.add("formula")
    text = "\n\n".join([*blocks, *_annotations(document, page, lacks)])
    sizes = (item.get_px_size() for item in page.get_objects([pdfium.FPDF_PAGEOBJ_IMAGE]))
    pixels = [width * height for width, height in sizes]
    if len(text) < _STAMP_CHARACTERS and (sum(pixels) >= _SCAN_PIXELS or (pixels and not text)):
        lacks.add("scan")
    elif max(pixels, default=0) > _ICON_PIXELS:
        lacks.add("picture")
    if words.has_unknown_letters:
        lacks.add("letters")
    if words.has_cropped_words:
        lacks.add("cropped")
    return text, lacks


def _annotations(document: Any, page: Any, lacks: set[str]) -> list[str]:
    """The answers in a form, and readers' comments."""
    fields, comments = {}, []
    for index in range(pdfium.FPDFPage_GetAnnotCount(page.raw)):
        annotation = pdfium.FPDFPage_GetAnnot(page.raw, index)
        kind = pdfium.FPDFAnnot_GetSubtype(annotation)
        if kind == pdfium.FPDF_ANNOT_WIDGET and document.formenv:
            field = document.formenv.raw, annotation
            fields[_string(pdfium.FPDFAnnot_GetFormFieldName, *field)] = _answer(*field)
            if pdfium.FPDFAnnot_IsChecked(*field):
                lacks.add("ticks")
        elif kind not in (pdfium.FPDF_ANNOT_LINK, pdfium.FPDF_ANNOT_POPUP):
            comments.append(_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents"))
        if kind == pdfium.FPDF_ANNOT_STRIKEOUT:
            lacks.add("struck")
        pdfium.FPDFPage_CloseAnnot(annotation)
    sections = {"[Form fields]": list(fields.values()), "[Comments]": comments}
    return ["\n".join([title, *filter(None, lines)]) for title, lines in sections.items() if any(lines)]


def _answer(*field: Any) -> str:
    """By the words that the reader is shown, where the form has them."""
    options = range(pdfium.FPDFAnnot_GetOptionCount(*field))
    chosen = (at for at in options if pdfium.FPDFAnnot_IsOptionSelected(*field, at))
    answer = ", ".join(_string(pdfium.FPDFAnnot_GetOptionLabel, *field, at) for at in chosen)
    answer = answer or _string(pdfium.FPDFAnnot_GetFormFieldValue, *field)
    name = _string(pdfium.FPDFAnnot_GetFormFieldAlternateName, *field)
    return answer and f"{name or _string(pdfium.FPDFAnnot_GetFormFieldName, *field)}: {answer}"


def _string(function: Any, *arguments: object) -> str:
    size = function(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    function(*arguments, buffer, size)
    return re.sub("\r\n?", "\n", bytes(buffer).decode("utf-16-le", "replace").rstrip("\0"))
