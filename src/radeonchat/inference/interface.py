"""How chats, documents and the API reach running models."""

from collections.abc import Callable, Sequence
from typing import Protocol

from radeonchat.base.jobs import Job
from radeonchat.inference.replies import Reply, ReplyEvent, Vectors
from radeonchat.inference.requests import ModelRef, Request


class Inference(Protocol):
    """Every method returns at once, from any thread. Clients take turns; `on_event` must not block."""

    def complete(
        self, request: Request, on_event: Callable[[ReplyEvent], None] | None = None, *, client: str = "chat"
    ) -> Job[Reply]:
        """A stop or a crash in mid-reply still gives a Reply, with the text so far. A refusal raises."""

    def embed(
        self, model: ModelRef, texts: Sequence[str], *, client: str, truncate: bool = False
    ) -> Job[Vectors]:
        """A text that is longer than the model reads is refused, unless it may be cut."""

    def count(self, request: Request) -> Job[int]:
        """The tokens of its untrimmed prompt. Exact while its model is loaded, and otherwise an estimate."""
