"""The text of a PDF. A scan has none: nothing here reads pictures."""

import logging
import time
import unicodedata
from typing import BinaryIO

from pypdf import PageObject, PdfReader
from pypdf.errors import FileNotDecryptedError

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.documents import limits

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}
_STAMP_CHARACTERS = 60  # a scanner's own line, or a page number
_SCAN_PIXELS = 500_000

# pypdf's warnings about sloppy files quote them.
logging.getLogger("pypdf").setLevel(logging.CRITICAL)


def pdf_text(file: BinaryIO, name: str) -> str:
    try:
        reader = PdfReader(file)
        pages = _pages(reader, name)
        answers = _form_answers(reader)
    except RadeonChatError:
        raise
    except FileNotDecryptedError as error:
        title = f"{name} is protected by a password."
        raise failure("attachment_unreadable", title, "Save a copy with no password.") from error
    except Exception as error:  # pypdf raises nearly any type on a broken file
        title, fix = f"{name} is damaged, or is not a PDF.", "Download or export it again."
        raise failure("attachment_unreadable", title, fix, detail=repr(error)) from error
    if not any(pages) and not answers:
        title = f"{name} has no text to read: it looks like a scan."
        raise failure("attachment_scanned", title, "Run it through text recognition (OCR) first.")
    if len(pages) > 1:
        pages = [
            f"[Page {number}]\n{text}" if text else f"[Page {number} is blank or a picture.]"
            for number, text in enumerate(pages, 1)
        ]
    return "\n\n".join([*pages, answers]).translate(_LIGATURES)


def _pages(reader: PdfReader, name: str) -> list[str]:
    deadline = time.monotonic() + limits.MAX_PDF_SECONDS

    def check_time(*_: object) -> None:
        if time.monotonic() > deadline:
            raise limits.too_large(name, f"reading it takes more than {limits.MAX_PDF_SECONDS} seconds")

    pages, length, only_stamps = [], 0, True
    for page in reader.pages:
        check_time()
        text = page.extract_text(visitor_operand_before=check_time).strip()
        pages.append(text)
        length += len(text)
        limits.check_length(name, length)
        if text and only_stamps:
            only_stamps = len(text) < _STAMP_CHARACTERS and _has_large_picture(page)
    return [] if only_stamps else pages


def _has_large_picture(page: PageObject) -> bool:
    resources = page.get("/Resources", {})
    objects = resources["/XObject"].values() if "/XObject" in resources else ()
    sizes = (item.get_object() for item in objects)
    return any(size["/Width"] * size["/Height"] >= _SCAN_PIXELS for size in sizes if "/Width" in size)


def _form_answers(reader: PdfReader) -> str:
    fields = reader.get_fields() or {}
    lines = [f"{key}: {field.value}" for key, field in fields.items() if isinstance(field.value, str)]
    return "\n".join(["[Form fields]", *lines]) if lines else ""
