"""What each wait is called."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from radeonchat.chat import Activity
    from radeonchat.runtime import State

_NAMES = {
    "checking": "Checking the GPU",
    "loading": "Loading the model",
    "warming": "Warming up",
    "measuring": "Measuring speed",
}


def is_loading(state: State) -> bool:
    return state.phase in ("checking", "loading", "warming")


def wait_of(activity: Activity, state: State, *, others: bool) -> tuple[str, float | None]:
    """What a turn waits for, and how far that has come. `others` says whether another chat is writing."""
    if activity.text:
        return activity.text, activity.fraction
    if is_loading(state) or state.phase == "measuring":
        return phase_text(state, percent=False), state.progress
    if activity.fraction is None and state.host and state.host.waiting and state.host.active:
        return f"Waiting for {'another chat' if others else 'an API request'} to finish…", None
    return "Reading the prompt…" if state.loaded else "", activity.fraction


def phase_text(state: State, *, percent: bool = True) -> str:
    """Empty when nobody is kept waiting."""
    if state.phase not in _NAMES:
        return ""
    return f"{_NAMES[state.phase]}…" + (f" {state.progress:.0%}" if percent and state.progress else "")
