"""Tells what kind of file it is, by its first bytes where they say."""

import codecs
import re
from typing import BinaryIO, Literal

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.documents import pictures

Kind = Literal["picture", "pdf", "package", "old office", "html", "text", "binary"]

_PDF = re.compile(rb"%PDF-\d")
_OFFICE_97 = b"\xd0\xcf\x11\xe0"  # also the wrapper of a newer file with a password
_PACKAGES = (".docx", ".xlsx", ".pptx", ".epub")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
_ARCHIVES = (".zip", ".jar", ".whl", ".apk")
# Control characters that text does not use. Logs do hold NULs, bells, backspaces and escapes.
_CONTROLS = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")
_SAMPLE_BYTES = 8192


def kind_of(file: BinaryIO, suffix: str) -> Kind:
    head, suffix = file.read(_SAMPLE_BYTES), suffix.lower()
    file.seek(0)
    if pictures.picture_format(head):
        return "picture"
    if _PDF.match(head):
        return "pdf"
    if head.startswith(b"PK\3\4"):
        return "binary" if suffix in _ARCHIVES else "package"
    if head.startswith(_OFFICE_97):
        return "old office"
    if head and suffix in pictures.SUFFIXES:
        return "picture"
    if head and suffix in (".pdf", *_PACKAGES):
        return "pdf" if suffix == ".pdf" else "package"
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    if not is_wide and b"\0" in head and has_many_controls(head.decode("latin-1")):
        return "binary"
    return "html" if suffix in HTML_SUFFIXES else "text"


def has_many_controls(text: str) -> bool:
    sample = text[:_SAMPLE_BYTES].replace("\0", "")
    return len(_CONTROLS.findall(sample)) > len(sample) / 50


def not_text(name: str) -> RadeonChatError:
    fix = "Attach text, source code, a picture, or a PDF, DOCX, XLSX, PPTX or EPUB."
    fix += " If it is text after all, save it as UTF-8."
    return failure("attachment_binary", f"{name} is a binary file, not text that a model can read.", fix)
