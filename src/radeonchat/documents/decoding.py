"""Turns bytes into text."""

import logging

from msgspec import Struct

from radeonchat.base.findings import Finding, failure

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class Decoded(Struct, frozen=True):
    text: str
    guessed: str = ""  # the encoding, unless it was given, is UTF-8, or is named by a byte-order mark


def decode(data: bytes, encoding: str | None = None, *, is_html: bool = False) -> Decoded:
    if encoding:
        return Decoded(data.decode(check_encoding(encoding), "replace").removeprefix("\ufeff"))
    from bs4 import UnicodeDammit  # it guesses with uchardet, from faust-cchardet

    found = UnicodeDammit(data, user_encodings=["utf-8"], is_html=is_html)
    name = found.original_encoding or "utf-8"
    is_marked_or_utf8 = name in (found.detector.sniffed_encoding, "utf-8")
    is_certain = is_marked_or_utf8 and not found.contains_replacement_characters
    return Decoded(found.unicode_markup or "", "" if is_certain else name)


def check_encoding(name: str) -> str:
    try:
        b"text".decode(name, "replace")
    except (LookupError, ValueError) as error:
        fix = "Use a name such as utf-8, utf-16, windows-1252 or shift_jis."
        raise failure(
            "invalid_request", f"{name!r} is not a text encoding.", fix, param="encoding"
        ) from error
    return name


def encoding_guessed(name: str, encoding: str) -> Finding:
    title = f"{name} is not plain UTF-8. It was read as {encoding}, which is a guess."
    fix = "If letters look wrong, choose another with --encoding."
    return Finding("encoding_guessed", title, fix, "warning")
