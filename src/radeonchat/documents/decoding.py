"""Turns bytes into text."""

import codecs

from msgspec import Struct

from radeonchat.base.findings import Finding, failure

_BYTE_ORDER_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)


class Decoded(Struct, frozen=True):
    text: str
    guessed: str = ""  # the encoding, unless it was given, is plain UTF-8, or is marked in the bytes


def decode(data: bytes, encoding: str | None = None) -> Decoded | None:
    """None if the bytes are not text."""
    import chardet

    sample = b" " + data if data[:2].isalpha() else data
    found = encoding or chardet.detect(sample, max_bytes=len(sample) + 1, compat_names=False)["encoding"]
    if not found:
        return None
    text = data.decode(check_encoding(found), "replace")
    is_certain = encoding or data.startswith(_BYTE_ORDER_MARKS) or text.encode() == data
    return Decoded(text.removeprefix("\ufeff"), "" if is_certain else found)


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
    return Finding(
        "encoding_guessed", title, "If letters look wrong, choose another with --encoding.", "warning"
    )
