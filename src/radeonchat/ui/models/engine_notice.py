"""On the first screen: the engine that the GPU still lacks, fetched along with the first model."""

import threading
from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame

from radeonchat.app.engine_work import EngineWork, Outcome, needed_engine
from radeonchat.base.download import Progress
from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.engines import BackendStatus
from radeonchat.hardware import Machine, preferred_gpu
from radeonchat.runtime import State
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, run_in_background
from radeonchat.ui.engines.activity import Activity
from radeonchat.ui.widgets import column, label, set_surface


class EngineNotice(QFrame):
    warned = Signal(object)  # Finding, which must outlast this screen

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self._machine: Machine | None = None
        self._needed: BackendStatus | None = None
        self._fetching: threading.Event | None = None
        self._afterwards: Callable[[], object] | None = None
        self._selected = self._runtime.state.selected
        self.text, self._activity = label(wrap=True), Activity()
        self._activity.cancelled.connect(lambda: self._fetching and self._fetching.set())
        set_surface(self, "info")
        self.setLayout(column(self.text, self._activity, margin=12))
        self.hide()
        bridge.state_changed.connect(self._follow)
        self._follow(bridge.runtime.state)

    def fetch(self) -> None:
        needed, machine = self._needed, self._machine
        if needed is None or machine is None or self._fetching:
            return
        self._fetching = threading.Event()
        gpu = preferred_gpu(machine, self._settings.current.gpu or None)
        work = EngineWork(self._runtime, machine, gpu, on_gui_thread(self, self._advance), self._fetching)
        self._activity.start(f"Getting {BACKEND_NAMES[needed.backend]}")
        run_in_background(
            self, lambda: work.install(needed.backend), self._installed, self._end, lambda: self._end(None)
        )

    def once_fetched(self, go_on: Callable[[], object]) -> None:
        """Also after a failure or a cancel: the model then runs on the CPU, under a banner that says why."""
        if self._fetching:
            self._afterwards, self._selected = go_on, self._runtime.state.selected
        else:
            go_on()

    def _follow(self, state: State) -> None:
        if (machine := state.machine) is not None and machine is not self._machine:
            self._machine, gpu = machine, preferred_gpu(machine, self._settings.current.gpu or None)
            run_in_background(self, lambda: needed_engine(machine, gpu), self._show)

    def _show(self, needed: BackendStatus | None) -> None:
        if self._fetching or (needed and self._needed):
            return
        self._needed = needed
        self.setVisible(needed is not None)
        if needed:
            size = f" ({format_bytes(needed.download_bytes)})" if needed.download_bytes else ""
            engine = f"the {BACKEND_NAMES[needed.backend]} engine{size}"
            self.text.setText(f"Your GPU still needs {engine}. It is fetched when you pick a model.")

    def _advance(self, progress: Progress) -> None:
        fraction = progress.done / progress.total if progress.total else None
        self._activity.advance(progress.label, fraction, progress.summary if progress.total else "")

    def _installed(self, outcome: Outcome) -> None:
        for warning in outcome.warnings:
            self.warned.emit(warning)
        self._end(outcome.problem)

    def _end(self, problem: Finding | None) -> None:
        go_on, self._afterwards, self._fetching = self._afterwards, None, None
        self._activity.hide()
        self.setVisible(problem is not None)
        if problem:
            self.text.setText(problem.message)
        if go_on and self._runtime.state.selected == self._selected:  # or the user has chosen another since
            go_on()
