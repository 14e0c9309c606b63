"""What can happen to a turn, beside the model's own `Delta` and `Reply`."""

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.documents import Attachment, Retrieval
from radeonchat.inference import Delta, Reply
from radeonchat.tools import Tool, ToolResult


class Prepared(Struct, frozen=True):
    """What the prompt needs has been gathered."""

    context: int = 0
    tools: dict[str, Tool] = {}  # by the name that the model calls
    retrieval: Retrieval = Retrieval()
    has_files: bool = False
    findings: tuple[Finding, ...] = ()


class Accepted(Struct, frozen=True):
    """The model took the prompt. The fields are those of the reply's ChatMessage."""

    model: str
    backend: str
    context: int
    prompt_tokens: int
    left_out: tuple[tuple[int, int], ...] = ()


class Failed(Struct, frozen=True):
    """There will be no Reply: the request was refused, or cancelled while it waited."""

    finding: Finding | None = None


class Decided(Struct, frozen=True):
    allowed: bool


class Answered(Struct, frozen=True):
    result: ToolResult
    attachments: tuple[Attachment, ...] = ()  # its pictures


class Stop(Struct, frozen=True):
    pass


class Abandon(Struct, frozen=True):
    """A stop that cannot wait for the model, because the chat or the app is going."""


Event = Prepared | Accepted | Delta | Reply | Failed | Decided | Answered | Stop | Abandon
