"""Files as messages carry them, and the passages that a reply was given."""

from collections.abc import Iterator
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.documents.decoding import encoding_guessed
from radeonchat.inference import Image


class Attachment(Struct, frozen=True, omit_defaults=True):
    """A document, a picture or a folder. Only a document has text."""

    name: str
    text: str
    blob: str = ""  # a picture's SHA-256, under which its bytes are stored
    media_type: str = ""
    notes: tuple[str, ...] = ()  # what could not be carried over, or was skipped
    encoding: str = ""  # set if it was guessed
    page_starts: tuple[int, ...] = ()  # where in the text each page or slide begins
    page_range: tuple[int, int] | None = None  # the first and last page to use, counted from 1
    folder: str = ""  # an absolute path, read anew for each question

    @property
    def pages(self) -> int:
        return len(self.page_starts)

    @property
    def chosen_text(self) -> str:
        return "".join(text for _, text in self.chosen_pages()).rstrip() if self.page_range else self.text

    def chosen_pages(self) -> Iterator[tuple[int | None, str]]:
        """Each page's number and text. A document without pages is one piece with no number."""
        if not self.page_starts:
            yield None, self.text
        first, last = self.page_range or (1, self.pages)
        for number, (start, end) in enumerate(pairwise((*self.page_starts, len(self.text))), 1):
            if first <= number <= last:
                yield number, self.text[start:end]


class Reading(Struct, frozen=True):
    """Files that were just read."""

    attachments: tuple[Attachment, ...]
    images: tuple[Image, ...] = ()  # the bytes of those that are pictures

    @property
    def findings(self) -> tuple[Finding, ...]:
        """For the command line. The window shows the same on the attachments themselves."""
        findings = [encoding_guessed(item.name, item.encoding) for item in self.attachments if item.encoding]
        for item in self.attachments:
            if item.notes:
                cause = "files_skipped" if item.folder else "attachment_incomplete"
                findings.append(Finding(cause, f"{item.name}: {' '.join(item.notes)}", severity="warning"))
        return tuple(findings)


class Source(Struct, frozen=True):
    name: str
    page: int | None
    text: str

    @property
    def place(self) -> str:
        return self.name if self.page is None else f"{self.name}, page {self.page}"

    def is_from(self, attachment: Attachment) -> bool:
        """The names of a folder's files begin with its own."""
        return f"{self.name}/".startswith(f"{attachment.name}/")


def as_imported(attachment: Attachment) -> Attachment:
    """An imported chat may come from anyone, so it cannot name a folder to be read."""
    if not attachment.folder:
        return attachment
    return replace(
        attachment, folder="", notes=("This folder came with an import. Attach it again to use it.",)
    )
