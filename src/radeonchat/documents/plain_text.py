"""A text file as an attachment, without what a saved log holds for the terminal."""

import re

from radeonchat.base.text import without_surrogates
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment
from radeonchat.documents.decoding import decode
from radeonchat.documents.kinds import has_many_controls, not_text

# Colours and cursor moves, titles and links, switches of mode, and the bell.
_TERMINAL_CODES = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]?[@-~]|\][^\a\x1b\n]{0,2000}(?:\a|\x1b\\)|[()][0B]|[78=>M])|\a"
)
_CONTROL = re.compile(r"[\0-\x06\x0e-\x19\x1b]")


def read_text(data: bytes, name: str, encoding: str | None) -> Attachment:
    decoded = decode(data, encoding)
    if decoded.guessed and has_many_controls(decoded.text):
        raise not_text(name)
    text = _TERMINAL_CODES.sub("", without_surrogates(decoded.text))
    notes = []
    if encoding and "\ufffd" in text:
        notes.append(f"Some of its bytes mean nothing in {encoding}, and stand as \ufffd.")
    if not encoding and _CONTROL.search(text):
        notes.append("It holds control characters. If letters look wrong, choose another encoding.")
    text = re.sub("\r\r?\n|\r", "\n", text.replace("\0", ""))
    text = re.sub("(?m)^.*\b.*", _after_backspaces, text) if "\b" in text else text
    limits.check_length(name, len(text))
    return Attachment(name, text.rstrip().lstrip("\n"), notes=tuple(notes), encoding=decoded.guessed)


def _after_backspaces(line: re.Match[str]) -> str:
    kept: list[str] = []
    for character in line[0]:
        if character != "\b":
            kept.append(character)
        elif kept:
            kept.pop()
    return "".join(kept)
