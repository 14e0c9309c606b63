"""Conversations: the store, branches, attachments and presets."""

from radeonchat.chat.messages import Attachment, ChatMessage, Ending

__all__ = ["Attachment", "ChatMessage", "Ending"]
