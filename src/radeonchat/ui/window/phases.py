"""What each wait is called."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from radeonchat.runtime import State

_NAMES = {
    "checking": "Checking the GPU",
    "loading": "Loading the model",
    "warming": "Warming up",
    "reading": "Reading the prompt",
    "measuring": "Measuring speed",
}


def is_loading(state: State) -> bool:
    return state.phase in ("checking", "loading", "warming")


def phase_text(state: State, *, percent: bool = True) -> str:
    """Empty when nobody is kept waiting."""
    if state.phase not in _NAMES:
        return ""
    return f"{_NAMES[state.phase]}…" + (f" {state.progress:.0%}" if percent and state.progress else "")
