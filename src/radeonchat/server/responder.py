"""Sends one reply, whole or as server-sent events."""

import json

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from radeonchat.server.errors import ApiError
from radeonchat.server.shapes import Json

_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache")]


class Responder:
    """A stream's headers wait for its first event, so that a refusal still gets its own status."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._scope, self._receive, self._send = scope, receive, send
        self._streaming = False

    async def whole(self, body: Json) -> None:
        await JSONResponse(body)(self._scope, self._receive, self._send)

    async def event(self, body: Json) -> None:
        # ASCII only: some clients split lines at U+2028 and the like.
        await self._write(f"data: {json.dumps(body, separators=(',', ':'))}\n\n")

    async def keep_alive(self) -> None:
        await self._write(": reading the prompt\n\n")

    async def end(self) -> None:
        await self._write("data: [DONE]\n\n", more=False)

    async def fail(self, error: ApiError) -> None:
        if self._streaming:
            await self.event(error.body())
            await self._write("", more=False)
        else:
            await error.response()(self._scope, self._receive, self._send)

    async def _write(self, text: str, *, more: bool = True) -> None:
        if not self._streaming:
            self._streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        await self._send({"type": "http.response.body", "body": text.encode(), "more_body": more})
