"""The window's runtime, started on first use, so that the first frame does not wait for its code to load."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from radeonchat.ui.background import RuntimeBridge

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime, State


class RuntimeLink(QObject):
    state_changed = Signal(object)  # State

    def __init__(self, start_runtime: Callable[[], Runtime], parent: QObject) -> None:
        super().__init__(parent)
        self._start_runtime = start_runtime
        self.started = False

    @cached_property
    def bridge(self) -> RuntimeBridge:
        bridge = RuntimeBridge(self._start_runtime(), self)
        bridge.state_changed.connect(self.state_changed)
        self.started = True
        return bridge

    @property
    def runtime(self) -> Runtime:
        return self.bridge.runtime

    @property
    def state(self) -> State:
        return self.runtime.state

    def close(self) -> None:
        """Waits for the worker to go."""
        if self.started:
            self.bridge.close()
            self.runtime.close()
