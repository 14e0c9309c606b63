"""Conversations: the store, branches, attachments and presets."""

from radeonchat.chat.chats import Chat, Draft, pasted_attachment
from radeonchat.chat.history import Change
from radeonchat.chat.messages import ChatMessage, Ending
from radeonchat.chat.presets import (
    BUILT_IN_PRESETS,
    DEFAULT_PRESET,
    Options,
    has_reasoning_switch,
    recommended,
    sampling_for,
)
from radeonchat.chat.search import Hit
from radeonchat.chat.session import ChatSession
from radeonchat.documents import read_attachment, with_attachments
from radeonchat.documents.attachment import Attachment

__all__ = [
    "BUILT_IN_PRESETS",
    "DEFAULT_PRESET",
    "Attachment",
    "Change",
    "Chat",
    "ChatMessage",
    "ChatSession",
    "Draft",
    "Ending",
    "Hit",
    "Options",
    "has_reasoning_switch",
    "pasted_attachment",
    "read_attachment",
    "recommended",
    "sampling_for",
    "with_attachments",
]
