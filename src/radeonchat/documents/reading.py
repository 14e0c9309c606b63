"""Opens files as attachments, and refuses what no model could read."""

import io
import stat
import threading
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import BinaryIO

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import without_surrogates
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment, Reading
from radeonchat.documents.decoding import check_encoding
from radeonchat.documents.kinds import kind_of, not_text
from radeonchat.documents.pictures import picture_with_notes
from radeonchat.documents.plain_text import read_text


def read_attachments(
    paths: Sequence[Path], encoding: str | None = None, *, scans_as_pictures: bool = False
) -> Reading:
    """The files, pictures and folders of one message. Blocks. Raises RadeonChatError for a refusal."""
    limits.check_count(len(paths))
    if encoding is not None:
        check_encoding(encoding)
    whole = Reading(())
    with closing(Reader()) as reader:
        for path in paths:
            reading = reader.read(path, encoding, scans_as_pictures=scans_as_pictures)
            whole = Reading(whole.attachments + reading.attachments, whole.images + reading.images)
            limits.check_attachments(whole.attachments)
    return whole


def read_attachment(path: Path, encoding: str | None = None) -> Attachment:
    return read_attachments([path], encoding).attachments[0]


def picture_reading(data: bytes, name: str) -> Reading:
    """For a picture that was pasted, or that a tool returned."""
    return _picture(io.BytesIO(data), name)


class Reader:
    """Reads one file after another, with one child process for them all. Close it afterwards."""

    def __init__(self, cancelling: threading.Event | None = None) -> None:
        from radeonchat.documents.reader_process import ReaderProcess  # not at the window's start

        self._process = ReaderProcess(cancelling)
        self.close = self._process.close

    def read(
        self,
        path: Path,
        encoding: str | None = None,
        *,
        scans_as_pictures: bool = False,
        markup: bool = False,
    ) -> Reading:
        """With `markup`, a web page is read as its source."""
        try:
            reading = self._read(path, _name_of(path), encoding, markup)
        except OSError as error:
            raise RadeonChatError(describe_os_error(error, path)) from error
        except RadeonChatError as error:
            if scans_as_pictures and error.finding.cause == "attachment_scanned":
                return self.pages_as_pictures(path)
            raise
        first = reading.attachments[0]
        if not (first.text or first.blob or first.folder):
            raise failure("attachment_empty", f"{first.name} has no text in it.", "Choose another file.")
        return reading

    def pages_as_pictures(self, pdf: Path, pages: tuple[int, int] | None = None) -> Reading:
        return self._process.read(pdf, _name_of(pdf), "pages as pictures", pages=pages)

    def _read(self, path: Path, name: str, encoding: str | None, markup: bool) -> Reading:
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
            if kind == "old office":
                title = f"{name} is in an old Office format, or is protected by a password."
                raise failure(
                    "attachment_unreadable", title, "Save it as DOCX, XLSX or PPTX, with no password."
                )
            if kind == "binary" and not encoding:
                raise not_text(name)
            limit = limits.MAX_DOCUMENT_BYTES if kind in ("pdf", "package") else limits.MAX_TEXT_FILE_BYTES
            limits.check_size(name, status.st_size, limit)
            if kind == "pdf" or kind == "package" or (kind == "html" and not markup):
                reading = self._process.read(path, name, kind, encoding)
                if kind != "html" or reading.attachments[0].text:  # a page of only scripts is source code
                    return reading
            return Reading((read_text(file.read(limit), name, encoding),))


def _name_of(path: Path) -> str:
    return without_surrogates(path.name or str(path))


def _picture(file: BinaryIO, name: str) -> Reading:
    image, notes = picture_with_notes(file, name)
    return Reading((Attachment(name, "", image.sha256, image.media_type, notes),), (image,))


def _folder(root: Path) -> Attachment:
    from radeonchat.documents.folder import list_folder

    name, listing = _name_of(root), list_folder(root)
    if without_surrogates(str(root)) != str(root):
        raise failure("attachment_unreadable", f"The path of {name} is not valid text.", "Rename the folder.")
    if not listing.files:
        title = f"{name} has no files that can be read."
        raise failure("attachment_empty", title, "Choose another folder.", detail="\n".join(listing.notes))
    return Attachment(name, "", notes=listing.notes, folder=str(root))
