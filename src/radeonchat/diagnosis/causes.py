"""The words for each cause, from causes.toml."""

import sys
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
from msgspec import Struct

from radeonchat.base.findings import Action, Finding, Severity


class Cause(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    fix: str
    windows_fix: str = ""
    severity: Severity = "error"
    action: Action | None = None


@cache
def causes() -> dict[str, Cause]:
    return msgspec.toml.decode((files(__package__) / "causes.toml").read_bytes(), type=dict[str, Cause])


def finding_for(cause: str, *, os: str | None = None, **overrides: Any) -> Finding:
    """The fix is the one for `os` ("linux" or "windows"), by default this one. Overrides replace fields."""
    words = causes().get(cause) or causes()["unknown"]
    on_windows = os == "windows" if os else sys.platform == "win32"
    fix = (on_windows and words.windows_fix) or words.fix
    finding = Finding(cause, words.title, fix, words.severity, action=words.action)
    return msgspec.structs.replace(finding, **overrides)
