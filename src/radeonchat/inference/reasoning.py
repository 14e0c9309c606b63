"""What a chat template lets a request decide about reasoning."""

import re
from typing import Literal

from msgspec import Struct

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]

_SWITCH = re.compile(r"enable_thinking|[^.\w]thinking is (not )?defined|%-? *if (not )?thinking\b")


class ReasoningControls(Struct, frozen=True):
    reasons: bool = False
    has_switch: bool = False
    has_levels: bool = False


def reasoning_controls(template: str | None) -> ReasoningControls:
    source = template or ""
    has_switch, has_levels = bool(_SWITCH.search(source)), "reasoning_effort" in source
    has_markers = any(marker in source.lower() for marker in ("think>", "[think]"))
    return ReasoningControls(has_switch or has_levels or has_markers, has_switch, has_levels)
