"""Opens files as attachments, and refuses what no model could read."""

import io
import re
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.base.text import without_surrogates
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment
from radeonchat.documents.decoding import check_encoding, decode, encoding_guessed
from radeonchat.documents.folder import list_folder
from radeonchat.documents.kinds import Kind, kind_of
from radeonchat.documents.pictures import picture_with_notes
from radeonchat.inference import Image

# What a terminal would act on, in saved logs: colours, cursor moves, struck-over letters, and padding.
_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]{0,32}[@-~]|[^\n\x08]?\x08|[\0\a]+")


class Reading(Struct, frozen=True):
    attachments: tuple[Attachment, ...]
    images: tuple[Image, ...] = ()  # the bytes of those that are pictures

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(finding for item in self.attachments for finding in findings_of(item))


def findings_of(attachment: Attachment) -> list[Finding]:
    """What the window shows on the attachment itself."""
    findings = [encoding_guessed(attachment.name, attachment.encoding)] if attachment.encoding else []
    if attachment.notes:
        cause = "files_skipped" if attachment.folder else "attachment_incomplete"
        joint = "; " if attachment.folder else " "
        findings.append(
            Finding(cause, f"{attachment.name}: {joint.join(attachment.notes)}", severity="warning")
        )
    return findings


def read_attachments(
    paths: Sequence[Path], encoding: str | None = None, *, scans_as_pictures: bool = False
) -> Reading:
    """The files, pictures and folders of one message. Blocks. Raises RadeonChatError for a refusal."""
    limits.check_count(len(paths))
    if encoding is not None:
        check_encoding(encoding)
    whole = Reading(())
    for path in paths:
        reading = _read(path, encoding)
        whole = Reading(whole.attachments + reading.attachments, whole.images + reading.images)
        limits.check_attachments(whole.attachments)
    return whole


def read_attachment(path: Path, encoding: str | None = None) -> Attachment:
    return read_attachments([path], encoding).attachments[0]


def picture_reading(data: bytes, name: str) -> Reading:
    """For a picture that was pasted, or that a tool returned."""
    return _picture(io.BytesIO(data), name)


def _picture(file: BinaryIO, name: str) -> Reading:
    image, notes = picture_with_notes(file, name)
    return Reading((Attachment(name, "", image.sha256, image.media_type, notes),), (image,))


def decoded_text(data: bytes) -> str | None:
    decoded = decode(data)
    return decoded.text if decoded else None


def _read(path: Path, encoding: str | None) -> Reading:
    name = without_surrogates(path.name or str(path))
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            return Reading((_folder(path.resolve()),))
        if not stat.S_ISREG(status.st_mode):
            raise failure(
                "attachment_not_a_file", f"{name} is not a regular file.", "Save it to a file first."
            )
        with path.open("rb") as file:
            kind = kind_of(file, path.suffix)
            if kind == "picture":
                return _picture(file, name)
            document = _document(file, name, kind, status.st_size, encoding)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error
    limits.check_length(name, len(document.text))
    if not document.text:
        raise failure("attachment_empty", f"{name} has no text in it.", "Choose another file.")
    return Reading((document,))


def _folder(root: Path) -> Attachment:
    name, listing = without_surrogates(root.name or str(root)), list_folder(root)
    if without_surrogates(str(root)) != str(root):
        raise failure("attachment_unreadable", f"The path of {name} is not valid text.", "Rename the folder.")
    if not listing.files:
        title = f"{name} has no files that can be read."
        raise failure("attachment_empty", title, "Choose another folder.", detail="\n".join(listing.notes))
    return Attachment(name, "", notes=listing.notes, folder=str(root))


def _document(file: BinaryIO, name: str, kind: Kind, size: int, encoding: str | None) -> Attachment:
    text: str | None = None
    guessed = ""
    if kind == "old office":
        title = f"{name} is in an old Office format, or is protected by a password."
        raise failure("attachment_unreadable", title, "Save it as a DOCX, XLSX or PPTX with no password.")
    if kind in ("pdf", "package"):
        from radeonchat.documents.formats.pdf import pdf_text
        from radeonchat.documents.formats.word import word_text

        limits.check_size(name, size, limits.MAX_DOCUMENT_BYTES)
        text = (pdf_text if kind == "pdf" else word_text)(file, name)
    elif kind != "binary" or encoding:
        limits.check_size(name, size, limits.MAX_TEXT_FILE_BYTES)
        if decoded := decode(file.read(limits.MAX_TEXT_FILE_BYTES), encoding):
            text, guessed = decoded.text, decoded.guessed
    if text is None:
        fix = "Attach text, source code, a picture, or a PDF, DOCX, XLSX, PPTX or EPUB."
        raise failure("attachment_binary", f"{name} is a binary file, not text that a model can read.", fix)
    text = re.sub("\r\r?\n?", "\n", _TERMINAL_CODES.sub("", without_surrogates(text)))
    return Attachment(name, text.rstrip().lstrip("\n"), encoding=guessed)
