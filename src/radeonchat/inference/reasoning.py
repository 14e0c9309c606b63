"""What a chat template lets a request decide about reasoning, and the variables that tell it."""

import re
from functools import lru_cache
from typing import Literal, get_args

from msgspec import Struct

Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]

_ROOM_FOR_REPLY, _ROOM_WITH_REASONING = 1024, 8192
_EFFORTS: tuple[Effort, ...] = get_args(Effort)
_USUAL_EFFORTS = {"low", "medium", "high"}
_LEVEL_VARIABLES = ("reasoning_effort", "thinking_effort", "reasoning_strength")
_OPENERS = re.compile(r"<\|?(\w+[:|])?think|\[THINK\]|<\|inner_prefix\|>|\[BEGIN FINAL RESPONSE\]")
# A sign in the template, the variable, and its values for on and for off.
_SWITCHES: tuple[tuple[str, str, object, object], ...] = (
    (r"(?<![.\w])enable_thinking\b(?!=)", "enable_thinking", True, False),
    (r"[^.\w]thinking is (not |un)?defined|%-? *(el)?if (not )?thinking\b", "thinking", True, False),
    (r"thinking_budget == 0", "thinking_budget", -1, 0),
    (r"thinking_mode == .disabled", "thinking_mode", "enabled", "disabled"),
    (r"if not disable_reasoning", "disable_reasoning", False, True),
    (r"reasoning_effort == .no_think", "reasoning_effort", "high", "no_think"),
    (r"reasoning_effort \| lower == .none|effort_map = \{.none", "reasoning_effort", "high", "none"),
)


class ReasoningControls(Struct, frozen=True):
    reasons: bool = False
    has_switch: bool = False
    has_levels: bool = False


@lru_cache(maxsize=64)
def reasoning_controls(template: str | None) -> ReasoningControls:
    source = template or ""
    has_switch, has_levels = bool(_switches(source)), bool(_levels(source))
    return ReasoningControls(
        has_switch or has_levels or bool(_OPENERS.search(source)), has_switch, has_levels
    )


def reasoning_variables(template: str, thinking: bool | None, effort: Effort | None) -> dict[str, object]:
    """What the template has no variable for is left out. Between two levels as near, the higher wins."""
    variables = (
        {} if thinking is None else {name: on if thinking else off for name, on, off in _switches(template)}
    )
    if effort and (levels := _levels(template)):
        nearest = min(reversed(levels), key=lambda level: abs(_EFFORTS.index(level) - _EFFORTS.index(effort)))
        level = {name: nearest for name in _LEVEL_VARIABLES if name in template}
        return level | variables if thinking is False else variables | level
    return variables


def prompt_limit(context: int, max_tokens: int | None, *, reasons: bool) -> int:
    """The size to which a prompt is trimmed, so that the reply and its reasoning have room."""
    room = min(_ROOM_WITH_REASONING, context // 3) if reasons else min(_ROOM_FOR_REPLY, context // 4)
    return context - min(max_tokens or room, room)


@lru_cache(maxsize=8)
def _switches(source: str) -> list[tuple[str, object, object]]:
    return [(name, on, off) for sign, name, on, off in _SWITCHES if re.search(sign, source)]


def _levels(source: str) -> list[Effort]:
    if not any(name in source for name in _LEVEL_VARIABLES):
        return []
    named = {level for level in _EFFORTS if f"'{level}'" in source or f'"{level}"' in source}
    # A template that lists its levels names a low one. The others name only their default or their highest.
    return [
        level
        for level in _EFFORTS
        if named and level in (named if "low" in named else named | _USUAL_EFFORTS)
    ]
