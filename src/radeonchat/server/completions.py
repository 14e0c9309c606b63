"""The way of one request for a completion, from its body to its last byte, in any dialect."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.inference import Delta, Inference, ModelRef, Reply, ReplyEvent, Request, Started
from radeonchat.server.dialects import Dialect, Note
from radeonchat.server.errors import finding_of
from radeonchat.server.http.bodies import read_body
from radeonchat.server.http.gate import record_of
from radeonchat.server.jobs import CLIENT, OpenJobs
from radeonchat.server.models.catalogue import Catalogue

QUIET_SECONDS = 4.0  # a stream that has had nothing for this long gets a sign of life


class Completions:
    """An ASGI endpoint for one dialect."""

    def __init__(
        self, dialect: Callable[[Note], Dialect], inference: Inference, catalogue: Catalogue, jobs: OpenJobs
    ) -> None:
        self._dialect, self._inference, self._catalogue, self._jobs = dialect, inference, catalogue, jobs

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        record = record_of(scope)
        dialect = self._dialect(record.note)
        answer = _Answer(dialect, scope, receive, send)

        def find_model(name: str) -> ModelRef:
            model = self._catalogue.chat_model(name, record.note)
            record.model = model.name
            return model

        async def work() -> Reply:
            body = await read_body(HttpRequest(scope, receive))
            request: Request = await asyncio.to_thread(dialect.parse, body, find_model)
            del body  # it can be a hundred megabytes
            job = self._inference.complete(request, answer.post, client=CLIENT)
            return _finished(await self._jobs.result(job, receive))

        try:
            reply = await answer.relay(asyncio.create_task(work()))
            record.tokens = reply.tokens
            if reply.dropped:
                record.note(f"The {len(reply.dropped)} oldest messages were left out, to fit the context.")
            await answer.finish(reply)
        except ClientDisconnect:
            raise
        except Exception as error:
            await answer.fail(error)


def _finished(reply: Reply) -> Reply:
    if reply.error is not None:
        raise RadeonChatError(reply.error)
    if reply.finish_reason == "cancelled":
        raise Cancelled
    return reply


class _Answer:
    """Sends one reply. A stream's headers wait for its first bytes, so that a refusal gets its status."""

    def __init__(self, dialect: Dialect, scope: Scope, receive: Receive, send: Send) -> None:
        self._dialect, self._scope, self._receive, self._send = dialect, scope, receive, send
        self._record = record_of(scope)
        self._loop = asyncio.get_running_loop()
        self._events: deque[ReplyEvent] = deque()
        self._news, self._waking = asyncio.Event(), False
        self._streaming, self._sent_at = False, time.monotonic()

    def post(self, event: ReplyEvent) -> None:
        """On the runtime's thread, for every token: the loop is woken only when it has to be."""
        record = self._record
        if isinstance(event, Delta):
            record.tokens = event.tokens
        elif isinstance(event, Started):
            record.prompt_tokens, record.cached_tokens = event.prompt_tokens, event.cached_tokens
            if record.status is None:
                record.outcome = "working"
        else:
            return
        if self._dialect.streams:
            self._events.append(event)
            if not self._waking:
                self._waking = True
                with suppress(RuntimeError):  # the server has closed
                    self._loop.call_soon_threadsafe(self._news.set)

    async def relay(self, work: asyncio.Task[Reply]) -> Reply:
        """Streams what is posted until the work ends. What has piled up goes out in one write."""
        work.add_done_callback(lambda _work: self._news.set())
        self._sent_at = time.monotonic()
        ticks = asyncio.create_task(self._tick())
        try:
            while self._events or not work.done():
                await self._news.wait()
                self._news.clear()
                self._waking = False
                events = [self._events.popleft() for _ in range(len(self._events))]
                data = b"".join(map(self._dialect.stream, events))
                if not data and self._dialect.streams and time.monotonic() - self._sent_at >= QUIET_SECONDS:
                    data = self._dialect.keep_alive()
                if data:
                    await self._write(data)
            return work.result()
        finally:
            ticks.cancel()
            work.cancel()

    async def finish(self, reply: Reply) -> None:
        data = self._dialect.stream(reply) if self._dialect.streams else self._dialect.whole(reply)
        self._record.end()
        if self._dialect.streams:
            await self._write(data, more=False)
        else:
            await Response(data, media_type="application/json")(self._scope, self._receive, self._send)

    async def fail(self, error: Exception) -> None:
        self._record.fail(finding := finding_of(error))
        if self._streaming:
            await self._write(self._dialect.stream(finding), more=False)
        else:
            await self._dialect.error(finding)(self._scope, self._receive, self._send)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(QUIET_SECONDS / 4)
            self._news.set()

    async def _write(self, data: bytes, *, more: bool = True) -> None:
        if not self._streaming:
            self._streaming = True
            headers = [(b"content-type", self._dialect.stream_type.encode()), (b"cache-control", b"no-cache")]
            await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        await self._send({"type": "http.response.body", "body": data, "more_body": more})
        self._sent_at = time.monotonic()
