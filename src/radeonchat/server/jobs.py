"""The runtime's jobs as the event loop waits for them."""

import asyncio
from contextlib import suppress
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from radeonchat.base.jobs import Job

CLIENT = "api"  # takes turns with the window

T = TypeVar("T")


class OpenJobs:
    def __init__(self) -> None:
        self._jobs: set[Job[Any]] = set()
        self._closing = False

    async def result(self, job: Job[T], receive: Receive) -> T:
        """A client that leaves cancels the job."""
        loop, ended = asyncio.get_running_loop(), asyncio.Event()

        def on_end(_job: Job[T]) -> None:
            with suppress(RuntimeError):  # the server has closed
                loop.call_soon_threadsafe(ended.set)

        job.add_done_callback(on_end)
        self._jobs.add(job)
        if self._closing:
            job.cancel()
        left = asyncio.ensure_future(receive())  # after the body, only a disconnect can come
        left.add_done_callback(lambda _left: None if job.done() else job.cancel())
        try:
            await ended.wait()
            if left.done():
                raise ClientDisconnect
            return job.result()
        finally:
            left.cancel()
            self._jobs.discard(job)

    def cancel_all(self) -> None:
        """From any thread."""
        self._closing = True
        for job in self._jobs.copy():
            job.cancel()
