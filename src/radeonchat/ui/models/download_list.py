"""A row for each download, with its progress and its buttons."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from radeonchat.base.download import Progress
from radeonchat.models import Download
from radeonchat.ui.models.feeds import DownloadFeed
from radeonchat.ui.widgets import (
    ElidedLabel,
    IconButton,
    announce,
    button,
    column,
    label,
    primary_button,
    row,
    set_role,
    set_surface,
)

_STEPS = 1000


class DownloadList(QWidget):
    model_chosen = Signal(object)  # Path

    def __init__(self, feed: DownloadFeed) -> None:
        super().__init__()
        self._downloads = feed.downloads
        self.rows: dict[int, DownloadRow] = {}
        self._layout = column()
        self.setLayout(self._layout)
        self.hide()
        feed.changed.connect(self._show)
        for download in feed.downloads.current:
            self._show(download)

    def _show(self, download: Download) -> None:
        number = download.number
        if download.phase == "gone":
            if gone := self.rows.pop(number, None):
                gone.hide()
                gone.deleteLater()
        else:
            if number not in self.rows:
                self._add(number)
            self.rows[number].show_download(download)
        self.setHidden(not self.rows)

    def _add(self, number: int) -> None:
        added = self.rows[number] = DownloadRow()
        added.pause.clicked.connect(lambda: self._downloads.pause(number))
        added.resume.clicked.connect(lambda: self._downloads.resume(number))
        added.cancel.clicked.connect(lambda: self._downloads.cancel(number))
        added.chat.clicked.connect(lambda: self.model_chosen.emit(added.download.path))
        added.chat.clicked.connect(lambda: self._downloads.cancel(number))
        self._layout.addWidget(added)


class DownloadRow(QFrame):
    def __init__(self) -> None:
        super().__init__()
        set_surface(self, "card")
        self.download = Download(-1, "")
        self._title = ElidedLabel(role="strong")
        self.status = label(role="caption", wrap=True, selectable=True)
        self._bar = QProgressBar()
        self._bar.setAccessibleName("Download progress")
        self.pause, self.resume, self.chat = button("Pause"), button("Resume"), primary_button("Chat")
        self.cancel = IconButton("x", "", size=16)
        layout = row(margin=12)
        layout.addLayout(column(self._title, self._bar, self.status, spacing=4), 1)
        layout.addSpacing(8)
        for control in (self.pause, self.resume, self.chat, self.cancel):
            layout.addWidget(control)
        self.setLayout(layout)

    def show_download(self, download: Download) -> None:
        phase, progress, before = download.phase, download.progress, self.download.phase
        self.download = download
        self._title.setText(download.title)
        self.status.setText(_status(download))
        set_role(self.status, "error" if phase == "failed" else "caption")
        self._bar.setVisible(phase in ("running", "paused"))
        self._bar.setMaximum(0 if progress is None and phase == "running" else _STEPS)
        self._bar.setValue(_STEPS * progress.done // progress.total if progress and progress.total else 0)
        self.pause.setVisible(phase == "running")
        self.resume.setVisible(phase in ("paused", "failed"))
        self.resume.setText("Try again" if phase == "failed" else "Resume")
        self.chat.setVisible(download.can_chat)
        if phase != before or not self.cancel.accessibleName():
            self.cancel.set_icon("x", "Dismiss" if phase == "done" else "Cancel and remove what has arrived")
            announce(self, f"{download.title}: {self.status.text()}")


def _status(download: Download) -> str:
    progress = download.progress
    if download.problem is not None:
        return download.problem.message
    if download.phase == "done":
        return "Downloaded and checked."
    if download.phase == "paused":
        return f"Paused at {Progress(progress.done, progress.total).summary}" if progress else "Paused"
    if progress is None:
        return "Asking Hugging Face…"
    return "Converting…" if progress.label == "Converting" else progress.summary
