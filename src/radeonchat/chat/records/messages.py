"""A message of a conversation, as it is stored and shown."""

import os
import time
from collections.abc import Iterable
from typing import Any, Literal, Protocol, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.documents import Attachment, Source
from radeonchat.inference import ToolCall

# The runtime's reasons, and "interrupted" for a reply that the app did not live to finish.
Ending = Literal["stop", "length", "context_full", "tool_calls", "cancelled", "error", "interrupted"]
ChatRole = Literal["user", "assistant", "tool"]
# "interrupted" is a call that was stopped, or that the app did not live to finish. It may have taken effect.
ToolOutcome = Literal["done", "failed", "denied", "interrupted"]

INTERRUPTED = "The call was interrupted before it gave a result. It may or may not have taken effect."
CUT_NOTE = "\n[The rest of this result was cut off, because it is too long.]"

_CUT_SHORT = ("length", "context_full", "cancelled", "error", "interrupted")


class ChatMessage(Struct, frozen=True, omit_defaults=True):
    id: str
    role: ChatRole
    text: str = ""
    reasoning: str = ""
    attachments: tuple[Attachment, ...] = ()
    parent: str | None = None  # messages with one parent are branches of each other
    created: float = 0.0
    model: str = ""
    backend: str = ""  # "vulkan", "rocm" or "cpu"
    tokens: int = 0
    prompt_tokens: int = 0
    tokens_per_second: float = 0.0
    prompt_tokens_per_second: float = 0.0
    seconds_to_first_token: float = 0.0
    speedup: float = 1.0  # by speculation
    finish_reason: Ending | None = None  # None for all but replies, and while a reply is written
    left_out: tuple[tuple[int, int], ...] = ()  # spans [from, to) of earlier messages that it did not see
    context: int = 0  # its size when the reply was written
    sources: tuple[Source, ...] = ()  # the excerpts that the model saw in place of whole files
    tool_calls: tuple[ToolCall, ...] = ()  # a "tool" message follows for each, in this order
    tool_call_id: str = ""  # the call that a "tool" message answers
    tool_server: str = ""
    tool_outcome: ToolOutcome | None = None  # None while the call waits or runs
    # The rest is worked out for the view, and not stored.
    branch: int = 0  # its place among its siblings, from 0
    branches: int = 1
    left_prompt: bool = False  # the model no longer sees it, because the context is full

    @property
    def streaming(self) -> bool:
        return self.role == "assistant" and self.finish_reason is None

    @property
    def cut_short(self) -> bool:
        """Continue can resume it, if it is the last message."""
        return self.finish_reason in _CUT_SHORT

    @property
    def empty(self) -> bool:
        return not (self.text or self.reasoning or self.tool_calls or self.attachments)

    def settled(self) -> Self:
        """As it stands once nothing is working on it any more."""
        if self.streaming:
            return replace(self, finish_reason="interrupted")
        if self.role == "tool" and self.tool_outcome is None:
            return replace(self, text=INTERRUPTED, tool_outcome="interrupted")
        return self


class HasAttachments(Protocol):
    @property
    def attachments(self) -> tuple[Attachment, ...]: ...


def blobs_of(holders: Iterable[HasAttachments]) -> set[str]:
    return {attachment.blob for holder in holders for attachment in holder.attachments if attachment.blob}


def spans_of(places: Iterable[int]) -> tuple[tuple[int, int], ...]:
    spans: list[tuple[int, int]] = []
    for place in sorted(set(places)):
        start = spans.pop()[0] if spans and spans[-1][1] == place else place
        spans.append((start, place + 1))
    return tuple(spans)


def new_id() -> str:
    return os.urandom(16).hex()


def new_message(role: ChatRole, parent: str | None, **fields: Any) -> ChatMessage:
    return ChatMessage(new_id(), role, parent=parent, created=time.time(), **fields)


def arguments_of(call: ToolCall) -> dict[str, Any] | None:
    """None unless they are a JSON object."""
    try:
        return msgspec.json.decode(call.arguments.strip() or "{}", type=dict[str, Any])
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
