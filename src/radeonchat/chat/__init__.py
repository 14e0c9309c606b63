"""Conversations: their turns, branches and presets, and where they are kept."""

from typing import Any

from radeonchat.chat import presets
from radeonchat.chat.chats import Chat, Draft, pasted_attachment
from radeonchat.chat.context_use import tool_cost
from radeonchat.chat.history import Change
from radeonchat.chat.messages import ChatMessage, Ending
from radeonchat.chat.presets import BUILT_IN_PRESETS, DEFAULT_PRESET, Options
from radeonchat.chat.search import Hit
from radeonchat.chat.session import ChatSession
from radeonchat.chat.turns.runner import Activity
from radeonchat.chat.turns.turn import CUT_NOTE, arguments_of
from radeonchat.documents import Attachment, read_attachment
from radeonchat.inference import ModelRef, Sampling


def _ref(source: Any) -> ModelRef | None:
    return source if source is None or isinstance(source, ModelRef) else source.model and source.model.ref


def sampling_for(options: Options, model: Any) -> Sampling:
    return presets.sampling_for(options, _ref(model))


def recommended(model: Any) -> dict[str, float]:
    return presets.recommended(_ref(model))


def has_reasoning_switch(state: Any) -> bool:
    return bool((model := _ref(state)) and model.reasoning.has_switch)


__all__ = [
    "BUILT_IN_PRESETS",
    "CUT_NOTE",
    "DEFAULT_PRESET",
    "Activity",
    "Attachment",
    "Change",
    "Chat",
    "ChatMessage",
    "ChatSession",
    "Draft",
    "Ending",
    "Hit",
    "Options",
    "arguments_of",
    "has_reasoning_switch",
    "pasted_attachment",
    "read_attachment",
    "recommended",
    "sampling_for",
    "tool_cost",
]
