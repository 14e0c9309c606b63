"""The runtime's jobs as the event loop waits for them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from radeonchat.base.findings import Cancelled
from radeonchat.base.jobs import Job

CLIENT = "api"  # takes turns with the window

T = TypeVar("T")


class OpenJobs:
    def __init__(self) -> None:
        self._waits: set[Callable[[object], None]] = set()
        self._closing = False

    async def result(self, job: Job[T], receive: Receive) -> T:
        """If the client leaves or the server closes, the job is cancelled and not waited for."""
        loop, over = asyncio.get_running_loop(), asyncio.Event()

        def wake(_cause: object) -> None:
            with suppress(RuntimeError):  # the server has closed
                loop.call_soon_threadsafe(over.set)

        left = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
        left.add_done_callback(wake)
        job.add_done_callback(wake)
        self._waits.add(wake)
        try:
            if not self._closing:
                await over.wait()
            if left.done():
                raise ClientDisconnect
            if not job.done():
                raise Cancelled
            return job.result()
        finally:
            left.cancel()
            self._waits.discard(wake)
            if not job.done():
                job.cancel()

    def cancel_all(self) -> None:
        """From any thread."""
        self._closing = True
        for wake in self._waits.copy():
            wake(None)
