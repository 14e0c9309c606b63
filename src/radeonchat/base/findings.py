"""How anything that went wrong, or is worth knowing, reaches the user."""

from typing import Literal

from msgspec import Struct

Severity = Literal["info", "warning", "error"]
# What a banner's one button does. The window maps each to a handler.
Action = Literal[
    "retry", "refit", "retest", "grow_context", "pick_template", "find_fastest",
    "open_engines", "open_doctor", "open_models", "open_tools", "pick_vision_model", "continue_tools",
    "enable_game_mode",
]  # fmt: skip


class Finding(Struct, frozen=True):
    """`title` says what happened and `fix` what to do, in plain words; `detail` is evidence to copy."""

    cause: str
    title: str
    fix: str = ""
    severity: Severity = "error"
    detail: str = ""
    action: Action | None = None
    param: str | None = None  # the field of the request that is at fault

    @property
    def message(self) -> str:
        return f"{self.title} {self.fix}".strip()


class RadeonChatError(Exception):
    """An expected failure. Fronts show its finding, never a traceback."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message)
        self.finding = finding


class Cancelled(Exception):
    """The user stopped the work."""


def failure(
    cause: str, title: str, fix: str = "", *, detail: str = "", param: str | None = None
) -> RadeonChatError:
    return RadeonChatError(Finding(cause, title, fix, detail=detail, param=param))
