"""What the server needs from an API's way of writing requests and replies."""

from collections.abc import Callable
from typing import Protocol

from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.inference import ModelRef, Reply, ReplyEvent, Request

FindModel = Callable[[str], ModelRef]
Note = Callable[[str], None]  # tells the user, in Recent requests, of something that was not acted on


class Dialect(Protocol):
    """One instance for each request."""

    stream_type: str
    streams: bool  # set early in `parse`, so that a slow one does not leave the stream silent

    def parse(self, body: bytes, find_model: FindModel) -> Request:
        """Runs off the event loop, and may take its time."""

    def stream(self, event: ReplyEvent | Reply | Finding) -> bytes:
        """A reply or a finding ends the stream."""

    def keep_alive(self) -> bytes:
        """What this API's clients take for a sign of life."""

    def whole(self, reply: Reply) -> bytes: ...

    def error(self, finding: Finding) -> Response:
        """For a failure before anything was sent."""
