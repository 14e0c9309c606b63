"""The words for each cause, from causes.toml."""

import sys
from functools import cache
from importlib.resources import files
from typing import Any, Literal

import msgspec
from msgspec import Struct

from radeonchat.base.findings import Action, Finding, Severity

# What each means is at the top of causes.toml.
Trait = Literal["model_fault", "too_large", "lasting", "absent", "refusal"]


class Cause(Struct, frozen=True, forbid_unknown_fields=True):
    title: str
    fix: str
    windows_fix: str = ""
    severity: Severity = "error"
    action: Action | None = None
    traits: tuple[Trait, ...] = ()


@cache
def causes() -> dict[str, Cause]:
    table = msgspec.toml.decode((files(__package__) / "causes.toml").read_bytes())
    del table["worded_in_code"]
    return msgspec.convert(table, dict[str, Cause])


def has_trait(cause: str, trait: Trait) -> bool:
    return cause in causes() and trait in causes()[cause].traits


def finding_for(cause: str, *, os: str | None = None, **overrides: Any) -> Finding:
    """The fix is the one for `os` ("linux" or "windows"), by default this one. Overrides replace fields."""
    words = causes().get(cause) or causes()["unknown"]
    on_windows = os == "windows" if os else sys.platform == "win32"
    fix = (on_windows and words.windows_fix) or words.fix
    finding = Finding(cause, words.title, fix, words.severity, action=words.action)
    return msgspec.structs.replace(finding, **overrides)
