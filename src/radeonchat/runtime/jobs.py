"""Cancellable work, queued fairly between those who ask."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError, failure

MAX_QUEUED = 32
CONTROL = "control"  # loading and unloading, which go before every client

T = TypeVar("T")
log = logging.getLogger(__name__)


class Job(Generic[T]):
    def __init__(self, work: Callable[[threading.Event], T]) -> None:
        self._work = work
        self._future: Future[T] = Future()
        self._cancel = threading.Event()
        self._claim = threading.Lock()  # taken by whichever comes first: running it, or cancelling it

    def result(self, timeout: float | None = None) -> T:
        """Raises RadeonChatError or Cancelled."""
        return self._future.result(timeout)

    def done(self) -> bool:
        return self._future.done()

    def add_done_callback(self, callback: Callable[["Job[T]"], object]) -> None:
        self._future.add_done_callback(lambda _future: callback(self))

    def cancel(self) -> None:
        self._cancel.set()
        self.refuse(Cancelled())

    def refuse(self, error: Exception) -> None:
        if self._claim.acquire(blocking=False):
            self._future.set_exception(error)

    def run(self) -> None:
        if not self._claim.acquire(blocking=False):
            return
        try:
            result = self._work(self._cancel)
        except Cancelled as error:
            self._future.set_exception(error)
        except Exception as error:
            self._future.set_exception(as_failure(error))
        else:
            self._future.set_result(result)


def as_failure(error: Exception) -> RadeonChatError:
    if isinstance(error, RadeonChatError):
        return error
    if isinstance(error, OSError):
        return RadeonChatError(describe_os_error(error))
    log.error("unexpected failure", exc_info=error)
    return RadeonChatError(Finding("unknown", f"Unexpected error: {error!r}.", "Details are in the log."))


class JobQueue:
    """Clients take turns, so that a busy script cannot starve the window."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, deque[Job[Any]]] = {CONTROL: deque()}
        self.closed = False

    def put(self, client: str, job: Job[T]) -> Job[T]:
        with self._changed:
            jobs = self._waiting[client] = deque(j for j in self._waiting.get(client, ()) if not j.done())
            if self.closed:
                job.cancel()
            elif client != CONTROL and len(jobs) >= MAX_QUEUED:
                job.refuse(
                    failure("busy", f"{MAX_QUEUED} requests are already waiting.", "Try again shortly.")
                )
            else:
                jobs.append(job)
                self._changed.notify()
        return job

    def take(self, timeout: float | None) -> Job[Any] | None:
        with self._changed:
            self._changed.wait_for(lambda: self.closed or any(self._waiting.values()), timeout)
            client = next((name for name, jobs in self._waiting.items() if jobs), None)
            if client is None:
                return None
            if client != CONTROL:
                self._waiting[client] = self._waiting.pop(client)  # to the back of the line
            return self._waiting[client].popleft()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            waiting = [job for jobs in self._waiting.values() for job in jobs]
            self._changed.notify_all()
        for job in waiting:
            job.cancel()
