"""One request in the runtime's queue, as seen from the event loop."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.inference import Reply, ReplyEvent, Request
from radeonchat.runtime import Runtime
from radeonchat.server.errors import from_finding, stopped


class Generation:
    def __init__(self, runtime: Runtime, request: Request) -> None:
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[ReplyEvent | None] = asyncio.Queue()
        self._job = runtime.complete(request, self._post, client="api")
        self._job.add_done_callback(lambda job: self._post(None))

    def _post(self, event: ReplyEvent | None) -> None:
        with suppress(RuntimeError):  # the server has closed
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    def cancel(self) -> None:
        """From any thread. Does nothing once the work is over."""
        self._job.cancel()

    async def events(self) -> AsyncIterator[ReplyEvent]:
        while (event := await self._events.get()) is not None:
            yield event

    def reply(self) -> Reply:
        """After the last event. Anything short of a finished reply raises `ApiError`."""
        try:
            reply = self._job.result()
        except RadeonChatError as error:
            raise from_finding(error.finding) from error
        except Cancelled as error:
            raise stopped() from error
        if reply.error is not None:
            raise from_finding(reply.error)
        if reply.finish_reason == "cancelled":
            raise stopped()
        return reply
