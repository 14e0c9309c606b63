"""How chats are tied to the rest of the app: what they are given, and what they announce."""

from collections.abc import Callable
from enum import Flag, auto
from typing import Literal, Protocol

from msgspec import Struct

from radeonchat.base.jobs import Job
from radeonchat.inference import Inference, ModelRef

Phase = Literal["retrieving", "generating", "awaiting_approval", "running_tools", "ended"]
Post = Callable[[Callable[[], object]], None]  # runs a call on the thread that owns the chats


class Models(Inference, Protocol):
    """What a chat needs of the runtime. Only `embedder` may wait."""

    @property
    def selected_model(self) -> ModelRef | None: ...

    @property
    def context(self) -> int: ...

    def embedder(self) -> ModelRef | None: ...

    def forget_chat(self, cache_key: str) -> Job[None]: ...


class Activity(Struct, frozen=True):
    phase: Phase
    fraction: float | None = None
    text: str = ""  # empty while the model works, since the runtime says how far it is


class Change(Flag):
    CHATS = auto()  # the list, or which of them are writing
    PRESETS = auto()
    FINDINGS = auto()
    OPENED = auto()  # another chat is on show
    MESSAGES = auto()
    REPLY = auto()  # the last message grew, and nothing else changed
    DRAFT = auto()  # by other means than typing; also the queued follow-up
    OPTIONS = auto()
    ACTIVITY = auto()  # what the turn is doing, or waiting for
    TOOLS = auto()  # the tool servers
