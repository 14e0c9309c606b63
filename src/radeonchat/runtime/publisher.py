"""Holds a value and tells subscribers of each new one, in order."""

import logging
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.runtime.state import HostState, State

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


class StatePublisher:
    def __init__(self) -> None:
        self.state = State()
        self.subscribers = Subscribers[State]()
        self._lock = threading.RLock()

    def change(self, *, always: bool = False, **changes: Any) -> None:
        with self._lock:
            if always or any(getattr(self.state, name) != value for name, value in changes.items()):
                state = replace(
                    self.state, **{k: changes.pop(k) for k in ("machine", "budget") if k in changes}
                )
                if model := changes.get("model"):
                    state = replace(
                        state, selected=model.path, hosts={model.path: HostState(**changes)}, notices=()
                    )
                elif state.host:
                    state = replace(state, hosts={state.host.model.path: replace(state.host, **changes)})
                elif "findings" in changes:
                    state = replace(state, notices=changes["findings"])
                self.state = state
                self.subscribers.tell(self.state)

    def set_finding(self, cause: str, finding: Finding | None) -> None:
        """Replaces whatever was found with that cause."""
        with self._lock:
            others = tuple(old for old in self.state.findings if old.cause != cause)
            self.change(findings=(*others, finding) if finding else others)

    def remove_finding(self, finding: Finding) -> None:
        with self._lock:
            self.change(findings=tuple(old for old in self.state.findings if old != finding))
