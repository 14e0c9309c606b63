"""Opens a file, tells its kind, and refuses what no model could read."""

import re
import stat
from pathlib import Path

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import format_bytes, without_surrogates
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment

# Leaving out DOS, Mac and mainframe code pages makes the guess right for more short files.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be",
    "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874", "cp866",
    "koi8-r", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "iso2022_jp_2", "cp949",
)  # fmt: skip
_OFFICE_97 = b"\xd0\xcf\x11\xe0"  # also the wrapper of a DOCX with a password
_PDF_HEADER = re.compile(rb"%PDF-\d")
_TERMINAL_COLOURS = re.compile(rb"\x1b\[[0-9;]*[mK]")  # in saved logs; they would only cost tokens


def read_attachment(path: Path) -> Attachment:
    """Blocks while it reads. Raises RadeonChatError with the reason for a refusal."""
    name = without_surrogates(path.name or str(path))
    try:
        text = _text_of(path, name)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error
    limits.check_length(name, len(text))
    text = re.sub("\r+\n|\r", "\n", without_surrogates(text)).replace("\0", "").rstrip().lstrip("\n")
    if not text:
        raise failure("attachment_empty", f"{name} has no text in it.", "Choose another file.")
    return Attachment(name, text)


def _not_text(name: str) -> RadeonChatError:
    fix = "Attach text, source code, a PDF or a DOCX. Save a spreadsheet as CSV, and slides as PDF."
    return failure("attachment_binary", f"{name} is a binary file, not text that a model can read.", fix)


def _text_of(path: Path, name: str) -> str:
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise failure("attachment_not_a_file", f"{name} is a folder.", "Attach the files inside it.")
    if not stat.S_ISREG(status.st_mode):
        raise failure("attachment_not_a_file", f"{name} is not a regular file.", "Save it to a file first.")
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        head = file.read(1024)
        file.seek(0)
        if _PDF_HEADER.match(head) or (suffix == ".pdf" and head):
            from radeonchat.documents.pdf import pdf_text

            _check_size(name, status.st_size, limits.MAX_DOCUMENT_BYTES)
            return pdf_text(file, name)
        if head.startswith(_OFFICE_97) and suffix in (".doc", ".docx"):
            title = f"{name} is in Word's old format, or is protected by a password."
            raise failure("attachment_unreadable", title, "Save it as a DOCX with no password.")
        if head.startswith(b"PK\3\4") or (suffix == ".docx" and head):
            from radeonchat.documents.word import word_text

            _check_size(name, status.st_size, limits.MAX_DOCUMENT_BYTES)
            text = word_text(file, name)
        else:
            _check_size(name, status.st_size, limits.MAX_TEXT_FILE_BYTES)
            text = decoded_text(_TERMINAL_COLOURS.sub(b"", file.read(limits.MAX_TEXT_FILE_BYTES)))
    if text is None:
        raise _not_text(name)
    return text


def _check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise limits.too_large(name, f"it is {format_bytes(size)}, and the limit is {format_bytes(limit)}")


def decoded_text(data: bytes) -> str | None:
    """None if the bytes are not text."""
    import chardet

    # Without the space, chardet takes a text that starts with "BMI" for a bitmap.
    sample = b" " + data if data[:2].isalpha() else data
    found = chardet.detect(
        sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    return data.decode(found["encoding"], "replace") if found["encoding"] else None
