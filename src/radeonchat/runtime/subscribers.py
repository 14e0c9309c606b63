"""Tells any number of listeners of each new value."""

import logging
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")
log = logging.getLogger(__name__)


class Subscribers(Generic[T]):
    def __init__(self) -> None:
        self._callbacks: dict[object, Callable[[T], None]] = {}

    def add(self, callback: Callable[[T], None]) -> Callable[[], None]:
        key = object()
        self._callbacks[key] = callback

        def unsubscribe() -> None:
            self._callbacks.pop(key, None)

        return unsubscribe

    def tell(self, value: T) -> None:
        for callback in list(self._callbacks.values()):
            try:
                callback(value)
            except Exception:
                log.exception("a subscriber failed")
