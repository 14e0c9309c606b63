"""Turns bytes into text."""

import codecs
import logging
import re

from msgspec import Struct

from radeonchat.base.findings import Finding, failure

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_NOT_PLAIN = re.compile(rb"\0|\x1b\$")  # UTF-16 and ISO-2022 can pass for UTF-8

logging.getLogger("bs4.dammit").setLevel(logging.ERROR)


class Decoded(Struct, frozen=True):
    text: str
    guessed: str = ""  # the encoding, unless it was given, is plain UTF-8, or is marked in the bytes


def decode(data: bytes, encoding: str | None = None) -> Decoded:
    if encoding:
        return Decoded(data.decode(check_encoding(encoding), "replace").removeprefix("\ufeff"))
    from bs4 import UnicodeDammit  # it guesses with uchardet, from faust-cchardet

    found = UnicodeDammit(data, user_encodings=["utf-8"])
    name = found.original_encoding or "utf-8"
    is_intact = name.startswith("utf") and not found.contains_replacement_characters
    is_certain = data.startswith(_BYTE_ORDER_MARKS) or (name == "utf-8" and not _NOT_PLAIN.search(data))
    return Decoded(found.unicode_markup or "", "" if is_intact and is_certain else name)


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
