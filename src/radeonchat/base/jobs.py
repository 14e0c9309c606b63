"""Work that ends later, on another thread, and can be cancelled."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from typing import Generic, TypeVar

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError

T = TypeVar("T")
log = logging.getLogger(__name__)


class Job(Generic[T]):
    """Cancelling ends a waiting job at once. One that has begun is only told, and ends when its work does."""

    def __init__(self) -> None:
        self.cancelling = threading.Event()
        self._outcome: Future[T] = Future()
        self._cancel_asked: Future[None] = Future()
        self._claim = threading.Lock()  # taken by whichever comes first: beginning it, or cancelling it

    # ---- For those who wait ----

    def result(self, timeout: float | None = None) -> T:
        """Raises RadeonChatError or Cancelled."""
        return self._outcome.result(timeout)

    def done(self) -> bool:
        return self._outcome.done()

    @property
    def problem(self) -> Finding | None:
        """Why it failed. None while it runs, and after a result or a cancellation."""
        error = self._outcome.exception() if self.done() else None
        return error.finding if isinstance(error, RadeonChatError) else None

    def add_done_callback(self, callback: Callable[["Job[T]"], object]) -> None:
        self._outcome.add_done_callback(lambda _outcome: callback(self))

    def cancel(self) -> None:
        self.cancelling.set()
        if self.begin():
            self.fail(Cancelled())
        with suppress(InvalidStateError):
            self._cancel_asked.set_result(None)

    # ---- For whoever does the work. The first outcome counts. ----

    def begin(self) -> bool:
        """False if it was cancelled, or has begun already."""
        return self._claim.acquire(blocking=False) and not self.done()

    def on_cancel(self, callback: Callable[[], object]) -> None:
        """Called once, on the cancelling thread; at once if that has happened."""
        self._cancel_asked.add_done_callback(lambda _asked: callback())

    def finish(self, result: T) -> None:
        with suppress(InvalidStateError):
            self._outcome.set_result(result)

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self._outcome.set_exception(error if isinstance(error, Cancelled) else as_failure(error))

    def run(self, work: Callable[[threading.Event], T]) -> None:
        if self.begin():
            try:
                self.finish(work(self.cancelling))
            except Exception as error:
                self.fail(error)


def start_job(work: Callable[[threading.Event], T]) -> Job[T]:
    """Runs `work` on a thread of its own. Its argument is set when the job is cancelled."""
    job = Job[T]()
    threading.Thread(target=job.run, args=(work,), daemon=True).start()
    return job


def as_failure(error: Exception) -> RadeonChatError:
    if isinstance(error, RadeonChatError):
        return error
    if isinstance(error, OSError):
        return RadeonChatError(describe_os_error(error))
    log.error("unexpected failure", exc_info=error)
    return RadeonChatError(Finding("unknown", f"Unexpected error: {error!r}.", "Details are in the log."))
