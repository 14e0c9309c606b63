"""Makes text safe to post in public."""

import os
import re
from collections.abc import Iterable

_USER_FOLDER = re.compile(r"((?:/home|/media|/Users|\\Users)[/\\]+)[^/\\\n\"']+", re.IGNORECASE)
_TOKEN = re.compile(r"\b(?:hf_|sk-)[\w-]{8,}|(?<=Bearer )\S+")


def without_private(text: str, secrets: Iterable[str] = ()) -> str:
    """Takes out user names in paths, anything shaped like a token, and the given secrets."""
    # A key of a letter or two would match all over the text, and give itself away by the gaps.
    for secret in (secret for secret in secrets if len(secret) > 3):
        text = text.replace(secret, "<secret>")
    for variable in ("HOME", "USERPROFILE"):
        if len(home := os.environ.get(variable, "").rstrip("/\\")) > 1:
            text = re.sub(rf"{re.escape(home)}(?![\w-])", "~", text)
    for variable in ("USER", "USERNAME", "LOGNAME"):
        if name := os.environ.get(variable):
            text = re.sub(rf"(?<=[/\\]){re.escape(name)}(?![^\W_])", "<user>", text, flags=re.IGNORECASE)
    return _TOKEN.sub("<secret>", _USER_FOLDER.sub(r"\1<user>", text))
