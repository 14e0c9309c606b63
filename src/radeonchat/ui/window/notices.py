"""Which findings the window shows, and when one has become old news."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from radeonchat.base.findings import Finding

if TYPE_CHECKING:
    from radeonchat.runtime import State

_URGENCY = {"error": 0, "warning": 1, "info": 2}
_ABOUT_THE_MODEL = ("open_models", "pick_template", "pick_vision_model", "refit", "grow_context")
_ABOUT_ITS_LOADING = ("refit", "retest", "open_engines")


def in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The most urgent first, and each once: a failed load comes from both the runtime and the chat."""
    unique = {(finding.cause, finding.title): finding for finding in findings}
    ordered = sorted(unique.values(), key=lambda finding: _URGENCY[finding.severity])
    troubled = any(finding.severity != "info" for finding in ordered)
    # An offer to tune the speed can wait until a problem has been dealt with.
    return [finding for finding in ordered if not (troubled and finding.action == "find_fastest")]


def outdated(findings: Iterable[Finding], before: State, after: State) -> list[Finding]:
    """Those whose fix the user has just carried out in another way than by their button."""
    done: list[str] = []
    if after.model and (before.model is None or before.model.path != after.model.path):
        done += _ABOUT_THE_MODEL
    if after.loaded and not before.loaded:
        done += _ABOUT_ITS_LOADING
    if before.options.context != after.options.context:
        done.append("grow_context")
    return [finding for finding in findings if finding.action in done]
