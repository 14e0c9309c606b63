"""The library and the downloads, as signals on the GUI thread."""

import threading
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from radeonchat.app.advice.recommend import Fit, library_fits
from radeonchat.base.settings import SettingsStore
from radeonchat.models import Download, Downloads, LibraryEntry, ModelInfo, read_model, scan_library
from radeonchat.planning import Budget
from radeonchat.runtime import State
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, run_in_background


class DownloadFeed(QObject):
    """One for the whole window, so that a download outlives the page that started it."""

    changed = Signal(object)  # Download

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__(bridge)
        self.downloads = Downloads(settings, on_gui_thread(self, self.changed.emit))
        self._runtime = bridge.runtime
        self.changed.connect(self._adopt_projector)
        run_in_background(self, self.downloads.restore)

    @classmethod
    def of(cls, bridge: RuntimeBridge, settings: SettingsStore) -> "DownloadFeed":
        return bridge.findChild(cls) or cls(bridge, settings)

    def _adopt_projector(self, download: Download) -> None:
        """If one has arrived for the selected model, its next message loads it again with that."""

        def select(model: ModelInfo) -> None:
            if model.projector and model.path == self._runtime.state.selected:
                self._runtime.select(model.path)

        if download.phase == "done" and (model := self._runtime.state.model) and not model.projector:
            run_in_background(self, lambda: read_model(model.path), select)


class LibraryFeed(QObject):
    found = Signal(object)  # LibraryEntry, while the first scan runs
    changed = Signal()
    failed = Signal(object)  # Finding

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore, parent: QObject) -> None:
        super().__init__(parent)
        self._runtime, self._settings = bridge.runtime, settings
        self._cancel = threading.Event()
        self._rated_for: tuple[str, ...] | None = None
        self.entries: tuple[LibraryEntry, ...] = ()
        self.fits: dict[Path, Fit] = {}
        self.scanning = False
        bridge.state_changed.connect(self._follow_gpus)

    def scan(self) -> None:
        settings, cancel, self.scanning = self._settings.current, self._supersede(), True

        def report(entry: LibraryEntry) -> None:
            if not cancel.is_set():
                self.found.emit(entry)

        def keep(entries: tuple[LibraryEntry, ...]) -> None:
            if not cancel.is_set():
                self.entries, self.scanning = entries, False
                self.changed.emit()
                self._rate()

        on_entry = None if self.entries else on_gui_thread(self, report)
        self.changed.emit()
        run_in_background(self, lambda: scan_library(settings, on_entry, cancel), keep, self.failed.emit)

    def _supersede(self) -> threading.Event:
        self._cancel.set()
        self._cancel = threading.Event()
        return self._cancel

    def _follow_gpus(self, state: State) -> None:
        if self.entries and not self.scanning and _gpus(state.budget) != self._rated_for:
            self._rate()

    def _rate(self) -> None:
        budget, entries = self._runtime.state.budget, self.entries
        if budget is None:
            return
        self._rated_for, cancel = _gpus(budget), self._supersede()

        def keep(fits: dict[Path, Fit]) -> None:
            if not cancel.is_set():
                self.fits = fits
                self.changed.emit()

        run_in_background(self, lambda: library_fits(entries, budget, cancel), keep, self.failed.emit)


def _gpus(budget: Budget | None) -> tuple[str, ...] | None:
    return None if budget is None else tuple(gpu.id for gpu in budget.gpus)
