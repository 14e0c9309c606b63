"""Conversations: their turns, branches and presets, and where they are kept."""

from radeonchat.chat.context_use import tool_cost
from radeonchat.chat.links import Activity, Change, Post
from radeonchat.chat.records.chats import Chat, Draft
from radeonchat.chat.records.messages import CUT_NOTE, ChatMessage, arguments_of
from radeonchat.chat.records.presets import (
    BUILT_IN_PRESETS,
    DEFAULT_PRESET,
    Options,
    recommended,
    sampling_for,
)
from radeonchat.chat.session import ChatSession
from radeonchat.chat.storage.search import Hit

__all__ = [
    "BUILT_IN_PRESETS",
    "CUT_NOTE",
    "DEFAULT_PRESET",
    "Activity",
    "Change",
    "Chat",
    "ChatMessage",
    "ChatSession",
    "Draft",
    "Hit",
    "Options",
    "Post",
    "arguments_of",
    "recommended",
    "sampling_for",
    "tool_cost",
]
