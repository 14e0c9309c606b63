"""How large an attachment may be."""

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import MIB

MAX_CHARACTERS = 4_000_000  # about a million tokens, the longest context of any local model
MAX_CHARACTERS_IN_ALL = 8_000_000  # in one message; its draft is saved whole as the user types
MAX_TEXT_FILE_BYTES = 16 * MIB
MAX_DOCUMENT_BYTES = 200 * MIB  # a PDF or DOCX, pictures included
MAX_DOCX_XML_BYTES = 64 * MIB
MAX_PDF_SECONDS = 120


def too_large(name: str, reason: str) -> RadeonChatError:
    title = f"{name} is too large to attach: {reason}."
    return failure("attachment_too_large", title, "Attach only the part that you need.")


def check_length(name: str, characters: int) -> None:
    if characters > MAX_CHARACTERS:
        raise too_large(name, f"it has more than {MAX_CHARACTERS:,} characters")


def check_total(name: str, characters: int) -> None:
    if characters > MAX_CHARACTERS_IN_ALL:
        raise too_large(name, f"one message's files can have {MAX_CHARACTERS_IN_ALL:,} characters in all")
