"""Bringing results from other threads to the GUI thread."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar

from PySide6.QtCore import QCoreApplication, QObject, Qt, Signal
from shiboken6 import isValid

from radeonchat.app import App
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime, State

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
P = ParamSpec("P")

log = logging.getLogger(__name__)


class Pending(Protocol[T_co]):
    """A runtime job or a future."""

    def result(self) -> T_co: ...

    def add_done_callback(self, callback: Callable[[Any], None], /) -> None: ...


class _Dispatcher(QObject):
    posted = Signal(object)

    def deliver(self, call: Callable[[], None]) -> None:
        call()


@cache
def _dispatcher() -> _Dispatcher:
    dispatcher = _Dispatcher(QCoreApplication.instance())
    dispatcher.posted.connect(dispatcher.deliver, Qt.ConnectionType.QueuedConnection)
    return dispatcher


def on_gui_thread(parent: QObject, callback: Callable[P, object]) -> Callable[P, None]:
    """A stand-in for `callback` that any thread may call, for progress, say. Silent once `parent` is gone."""
    dispatcher = _dispatcher()

    def call_if_alive(*args: P.args, **kwargs: P.kwargs) -> None:
        if isValid(parent):
            callback(*args, **kwargs)

    def post(*args: P.args, **kwargs: P.kwargs) -> None:
        with suppress(RuntimeError):  # the application has ended
            dispatcher.posted.emit(partial(call_if_alive, *args, **kwargs))

    return post


def finding_of(error: Exception) -> Finding:
    if isinstance(error, RadeonChatError):
        return error.finding
    if isinstance(error, OSError):
        return describe_os_error(error)
    log.error("background work failed", exc_info=error)
    fix = "Try again. If it repeats, report it with the details."
    return Finding("unknown", "Something unexpected went wrong.", fix, detail=repr(error))


def _settler(
    parent: QObject,
    work: Callable[[], T],
    on_done: Callable[[T], object] | None,
    on_error: Callable[[Finding], object] | None,
    on_cancel: Callable[[], object] | None,
) -> Callable[[], None]:
    post = on_gui_thread(parent, lambda callback, *values: callback and callback(*values))

    def settle() -> None:
        try:
            result = work()
        except (Cancelled, CancelledError):
            post(on_cancel)
        except Exception as error:
            post(on_error, finding_of(error))
        else:
            post(on_done, result)

    return settle


def run_in_background(
    parent: QObject,
    work: Callable[[], T],
    on_done: Callable[[T], object] | None = None,
    on_error: Callable[[Finding], object] | None = None,
    on_cancel: Callable[[], object] | None = None,
) -> None:
    """Runs `work` on a thread. One of the callbacks follows on the GUI thread, unless `parent` is gone."""
    threading.Thread(target=_settler(parent, work, on_done, on_error, on_cancel), daemon=True).start()


def when_done(
    parent: QObject,
    job: Pending[T],
    on_done: Callable[[T], object] | None = None,
    on_error: Callable[[Finding], object] | None = None,
    on_cancel: Callable[[], object] | None = None,
) -> None:
    """As `run_in_background`, for work that is already under way."""
    settle = _settler(parent, job.result, on_done, on_error, on_cancel)
    job.add_done_callback(lambda _: settle())


class RuntimeBridge(QObject):
    """The runtime's states and readings, as signals on the GUI thread. It starts the runtime on first use."""

    state_changed = Signal(object)  # State
    reading = Signal(object)  # Reading

    def __init__(self, app: App, parent: QObject) -> None:
        super().__init__(parent)
        self.app = app
        self._unsubscribe: tuple[Callable[[], None], ...] = ()

    @cached_property
    def runtime(self) -> "Runtime":
        runtime = self.app.runtime
        self._unsubscribe = (
            runtime.subscribe(on_gui_thread(self, self.state_changed.emit)),
            runtime.subscribe_readings(on_gui_thread(self, self.reading.emit)),
        )
        return runtime

    @property
    def started(self) -> bool:
        return bool(self._unsubscribe)

    @property
    def state(self) -> "State":
        return self.runtime.state

    def close(self) -> None:
        for unsubscribe in self._unsubscribe:
            unsubscribe()
