"""What comes back: events while a reply is written, then the reply."""

from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.inference.messages import ToolCall

# "length" is the request's own limit; "context_full" is the model's.
FinishReason = Literal["stop", "length", "context_full", "tool_calls", "cancelled", "error"]
DrafterKind = Literal["mtp", "model", "ngram"]


class Logprob(Struct, frozen=True):
    token: bytes
    logprob: float
    alternatives: tuple[tuple[bytes, float], ...] = ()


class CallDelta(Struct, frozen=True):
    """A piece of a tool call. The first has its id and name; the pieces' arguments join into the call's."""

    index: int
    id: str = ""
    name: str = ""
    arguments: str = ""


class Started(Struct, frozen=True, tag=True):
    """The prompt was accepted."""

    prompt_tokens: int
    cached_tokens: int
    dropped: tuple[int, ...]
    backend: str = ""


class Progress(Struct, frozen=True, tag=True):
    """Of loading the model, or of reading the prompt."""

    fraction: float


class Delta(Struct, frozen=True, tag=True):
    text: str = ""
    reasoning: str = ""
    tokens: int = 0  # written so far
    calls: tuple[CallDelta, ...] = ()
    logprobs: tuple[Logprob, ...] = ()


ReplyEvent = Started | Progress | Delta


class Reply(Struct, frozen=True, tag=True):
    text: str
    finish_reason: FinishReason
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    stop_text: str | None = None  # the one of the request's stop strings that ended it
    logprobs: tuple[Logprob, ...] = ()
    prompt_tokens: int = 0
    cached_tokens: int = 0
    tokens: int = 0
    tokens_per_second: float = 0.0
    prompt_tokens_per_second: float = 0.0
    seconds_to_first_token: float = 0.0  # from when the worker took the request
    drafter: DrafterKind | None = None  # None when speculation is off
    drafted_tokens: int = 0
    accepted_tokens: int = 0  # of the drafted ones
    speedup: float = 1.0  # by speculation, against the measured cost of plain steps
    dropped: tuple[int, ...] = ()  # indexes of the messages left out of the prompt
    error: Finding | None = None  # set when finish_reason is "error"


class Vectors(Struct, frozen=True, tag=True):
    """One embedding of unit length for each text."""

    rows: tuple[bytes, ...]  # float32
    tokens: int
