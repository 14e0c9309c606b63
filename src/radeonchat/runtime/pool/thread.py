"""The pool's one thread. Its coroutines wait for hosts and for each other, and never block."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from radeonchat.base.findings import Cancelled
from radeonchat.base.jobs import Job

T = TypeVar("T")


class PoolThread:
    def __init__(self, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        # Windows' own kind of loop would take over the main thread's signals.
        self._loop = asyncio.SelectorEventLoop()
        self._changed = asyncio.Event()
        self._tasks: dict[asyncio.Task[None], Job[Any] | None] = {}
        self._taking_work = threading.Lock()
        self.closing = False
        self._thread = threading.Thread(target=self._run, name="pool", daemon=True)
        self._thread.start()

    # ---- From any thread ----

    def post(self, message: Callable[..., object], *arguments: object) -> None:
        def deliver() -> None:
            message(*arguments)
            self.changed()

        with suppress(RuntimeError):  # the thread has ended
            self._loop.call_soon_threadsafe(deliver)

    def wake(self) -> None:
        """Has the thread look again at what it waits for, and at the state."""
        self.post(lambda: None)

    def start(self, work: Callable[[threading.Event], Awaitable[T]]) -> Job[T]:
        """The job ends after the state shows what it did."""
        job = Job[T]()

        async def perform() -> None:
            if job.begin():
                result = await work(job.cancelling)
                self.changed()
                job.finish(result)

        return self.start_for(job, perform)

    def start_for(self, job: Job[T], work: Callable[[], Awaitable[None]]) -> Job[T]:
        """For work that only hands its job on. The job fails if the work does."""

        async def perform() -> None:
            try:
                await work()
            except Exception as error:
                self.changed()
                job.fail(error)
            else:
                self.changed()

        job.on_cancel(self.wake)
        with self._taking_work:
            if self.closing:
                job.fail(Cancelled())
            else:
                self._loop.call_soon_threadsafe(lambda: self._spawn(perform(), job))
        return job

    def close(
        self, interrupt: Callable[[], None], last: Callable[[], Awaitable[None]], seconds: float
    ) -> None:
        """Tells all work to stop, lets it end, and runs `last`."""

        async def wind_up() -> None:
            try:
                for job in self._tasks.values():
                    if job:
                        job.cancelling.set()
                interrupt()
                self.changed()
                await asyncio.gather(*(self._tasks.keys() - {asyncio.current_task()}))
                await last()
            finally:
                self._loop.stop()

        with self._taking_work:
            if not self.closing:
                self.closing = True
                self._loop.call_soon_threadsafe(lambda: self._spawn(wind_up(), None))
        self._thread.join(seconds)

    # ---- On the thread ----

    def changed(self) -> None:
        self._on_change()
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object], cancel: threading.Event | None = None) -> None:
        while not condition():
            if cancel and cancel.is_set():
                raise Cancelled
            await self._changed.wait()

    async def outcome_of(self, job: Job[Any]) -> None:
        job.add_done_callback(lambda _job: self.wake())
        await self.until(job.done)

    def later(self, seconds: float, message: Callable[[], object]) -> None:
        self._loop.call_later(seconds, self.post, message)

    def _spawn(self, work: Coroutine[Any, Any, None], job: Job[Any] | None) -> None:
        task = self._loop.create_task(work)
        self._tasks[task] = job
        task.add_done_callback(self._tasks.pop)

    def _run(self) -> None:
        self._loop.run_forever()
        self._loop.close()
