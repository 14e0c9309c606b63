"""Keeps trying to save settings that the disk has refused, and says so until it works."""

from PySide6.QtCore import QObject, QTimer, Signal

from radeonchat.base.findings import Finding
from radeonchat.base.settings import SettingsStore
from radeonchat.ui.background import run_in_background

RETRY_MS = 5000


class UnsavedSettings(QObject):
    changed = Signal(object)  # the new `finding`

    def __init__(self, settings: SettingsStore, parent: QObject) -> None:
        super().__init__(parent)
        self._settings = settings
        self.finding: Finding | None = None
        self._retry = QTimer(self, singleShot=True, interval=RETRY_MS)
        self._retry.timeout.connect(self.check)

    def check(self) -> None:
        run_in_background(self, self._settings.flush, self.note)

    def note(self, problem: Finding | None) -> None:
        if problem and not self._retry.isActive():
            self._retry.start()
        if problem and problem.cause != "newer_format":
            fix = f"{problem.message} The changes hold until you quit."
            problem = Finding("not_saved", "Your settings could not be saved.", fix)
        if problem != self.finding:
            self.finding = problem
            self.changed.emit(problem)
