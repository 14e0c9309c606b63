"""Highlighting and typesetting take tens of milliseconds, so they happen on one thread beside the GUI's."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from queue import SimpleQueue
from typing import Generic, TypeVar

from PySide6.QtCore import QObject
from shiboken6 import isValid

from radeonchat.ui.background import on_gui_thread

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

log = logging.getLogger(__name__)


@cache
def _jobs() -> SimpleQueue[Callable[[], None]]:
    jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()

    def work() -> None:
        while True:
            jobs.get()()

    threading.Thread(target=work, name="workshop", daemon=True).start()
    return jobs


class RenderCache(Generic[K, V]):
    """`made` holds the latest results; None stands for one that could not be made."""

    def __init__(self, make: Callable[[K], V | None], keep: int) -> None:
        self._make, self._keep = make, keep
        self.made: dict[K, V | None] = {}

    def order(self, owner: QObject, keys: Iterable[K], on_done: Callable[[dict[K, V | None]], None]) -> None:
        wanted, deliver = tuple(keys), on_gui_thread(owner, on_done)
        _jobs().put(lambda: deliver({key: self._get(key) for key in wanted if isValid(owner)}))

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
