"""Highlighting and typesetting take tens of milliseconds, so each has a thread beside the GUI's."""

import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from queue import SimpleQueue
from typing import Generic, TypeVar

from PySide6.QtCore import QObject
from shiboken6 import isValid

from radeonchat.ui.background import on_gui_thread

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

_TURN_SECONDS = 0.2

log = logging.getLogger(__name__)


class RenderCache(Generic[K, V]):
    """`made` holds the latest results; None stands for one that could not be made."""

    def __init__(self, make: Callable[[K], V | None], keep: int) -> None:
        self._make, self._keep = make, keep
        self.made: dict[K, V | None] = {}

    def order(self, owner: QObject, keys: Iterable[K], on_done: Callable[[dict[K, V | None]], None]) -> None:
        """A long order is only partly filled, so that others get their turn. Order the rest again."""
        wanted, deliver = tuple(keys), on_gui_thread(owner, on_done)

        def fill() -> None:
            made, end = {}, time.monotonic() + _TURN_SECONDS
            for key in wanted if isValid(owner) else ():
                made[key] = self._get(key)
                if time.monotonic() > end:
                    break
            deliver(made)

        self._jobs.put(fill)

    @cached_property
    def _jobs(self) -> SimpleQueue[Callable[[], None]]:
        jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

        def work() -> None:
            while True:
                jobs.get()()

        threading.Thread(target=work, name="render", daemon=True).start()
        return jobs

    def _get(self, key: K) -> V | None:
        if key not in self.made:
            if len(self.made) >= self._keep:
                del self.made[next(iter(self.made))]
            try:
                self.made[key] = self._make(key)
            except Exception as error:  # models write LaTeX that no library takes; the source is shown
                log.debug("left as source: %s", type(error).__name__)
                self.made[key] = None
        return self.made[key]
