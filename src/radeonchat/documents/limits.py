"""How large an attachment may be."""

from collections.abc import Sequence

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import MIB, format_bytes
from radeonchat.documents.attachment import Attachment

MAX_ATTACHMENTS = 100  # in one message
MAX_CHARACTERS = 4_000_000  # about a million tokens, the longest context of any local model
MAX_CHARACTERS_IN_ALL = 8_000_000  # in one message; its draft is saved whole as the user types
MAX_PAGE_CHARACTERS = 300_000  # laying a PDF's page out takes longer than in proportion
MAX_TEXT_FILE_BYTES = 16 * MIB
MAX_DOCUMENT_BYTES = 200 * MIB  # also of a picture
MAX_XML_BYTES = 64 * MIB
MAX_XML_ELEMENTS = 3_000_000
MAX_READING_BYTES = 768 * MIB
MAX_READING_SECONDS = 120  # of processor time
MAX_PIXELS = 80_000_000
MAX_FOLDER_FILES = 10_000
MAX_FOLDER_ENTRIES = 100_000  # skipped ones included
MAX_FOLDER_CHARACTERS = 100_000_000


def seconds_to_read(file_size: int) -> float:
    """A small file that takes long is one that expands hugely."""
    return min(3.5 + 15 * file_size / MIB, MAX_READING_SECONDS)


def too_large(name: str, reason: str) -> RadeonChatError:
    title = f"{name} is too large to attach: {reason}."
    return failure("attachment_too_large", title, "Attach only the part that you need.")


def over_size(size: int, limit: int) -> str:
    shown, most = format_bytes(size), format_bytes(limit)
    return (
        f"it is just over the limit of {most}" if shown == most else f"it is {shown}, and the limit is {most}"
    )


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise too_large(name, over_size(size, limit))


def check_length(name: str, characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise too_large(name, f"it has more than {MAX_CHARACTERS:,} characters")


def check_total(name: str, characters: int) -> None:
    if characters > MAX_CHARACTERS_IN_ALL:
        raise too_large(name, f"one message's files can have {MAX_CHARACTERS_IN_ALL:,} characters in all")


def check_attachments(attachments: Sequence[Attachment]) -> None:
    """Those of one message."""
    check_count(len(attachments))
    if attachments:
        check_total(attachments[-1].name, sum(len(item.text) for item in attachments))


def check_count(attachments: int) -> None:
    if attachments > MAX_ATTACHMENTS:
        title = f"A message can carry at most {MAX_ATTACHMENTS} files."
        raise failure("too_many_attachments", title, "Choose fewer, or attach their folder.")
