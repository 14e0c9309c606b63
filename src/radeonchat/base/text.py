"""Small conversions for text that people read."""

import re

KIB, MIB, GIB = 2**10, 2**20, 2**30

_SURROGATES = re.compile("[\ud800-\udfff]")


def format_bytes(count: float) -> str:
    if count >= 1000 * MIB:
        return f"{count / GIB:.1f} GiB"
    if count >= MIB:
        return f"{count / MIB:.0f} MiB"
    return f"{count / KIB:.0f} KiB"


def without_surrogates(text: str) -> str:
    """Lone surrogates (from a bad file name, paste or JSON escape) cannot be encoded as UTF-8."""
    return _SURROGATES.sub("\ufffd", text)
