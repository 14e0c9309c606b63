"""Paste, drop or open a log, and read its cause."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QMimeData, QTimer, Signal
from PySide6.QtWidgets import QFileDialog, QPlainTextEdit, QWidget

from radeonchat.base.findings import Finding
from radeonchat.diagnosis import explain_any_log, read_log
from radeonchat.ui.background import run_in_background
from radeonchat.ui.widgets import Banner, WrappingBox, announce, button, clear, column, label, row, set_role

# Qt lays text out on the GUI thread, so a longer paste is explained without being shown.
_MAX_SHOWN_CHARACTERS = 100_000
_TYPING_PAUSE_MS = 300
_INVITATION = "Paste a log here, or drop its file."


class LogBox(WrappingBox):
    file_given = Signal(object)  # Path
    long_text_given = Signal(object)  # str

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return source.hasUrls() or source.hasText()

    def insertFromMimeData(self, source: QMimeData) -> None:
        if files := [url.toLocalFile() for url in source.urls() if url.isLocalFile()]:
            self.file_given.emit(Path(files[0]))
        elif len(text := source.text()) > _MAX_SHOWN_CHARACTERS:
            self.long_text_given.emit(text)
        else:
            self.insertPlainText(text)


class LogPage(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.banner: Banner | None = None
        self._latest = 0  # numbers the logs, so that a slow answer cannot replace a newer one
        self.box = LogBox(placeholderText=_INVITATION, tabChangesFocus=True)
        self.box.setAccessibleName("Log")
        self.box.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        set_role(self.box, "code")
        self._pause = QTimer(self, singleShot=True, interval=_TYPING_PAUSE_MS)
        self._pause.timeout.connect(self._explain_box)
        self.box.textChanged.connect(self._pause.start)
        self.box.file_given.connect(self.explain_file)
        self.box.long_text_given.connect(self._explain_long_text)
        self._answer = column()
        intro = "A log from RadeonChat, llama.cpp, Ollama, LM Studio or KoboldCpp. It stays on this computer."
        buttons = row(
            button("Open a log file…", self._choose_file, icon="folder-open"),
            button("Clear", self._clear),
            None,
        )
        self.setLayout(
            column(label(intro, "muted", wrap=True), self.box, self._answer, buttons, spacing=12, margin=16)
        )

    def explain_file(self, path: Path) -> None:
        def read() -> str:
            with path.open("rb") as file:
                return read_log(file)

        self._empty_box(f"The log is {path.name}. {_INVITATION}")
        self._explain(read)

    def _explain_long_text(self, text: str) -> None:
        self._empty_box(
            f"The pasted log is too long to show here ({len(text):,} characters), but all of it counts."
        )
        self._explain(lambda: text)

    def _explain_box(self) -> None:
        if text := self.box.toPlainText().strip():
            self._explain(lambda: text)
        else:
            self._clear()

    def _choose_file(self) -> None:
        if name := QFileDialog.getOpenFileName(self, "Open a log")[0]:
            self.explain_file(Path(name))

    def _clear(self) -> None:
        self._empty_box(_INVITATION)
        self._forget_answer()

    def _empty_box(self, placeholder: str) -> None:
        self.box.clear()
        self.box.setPlaceholderText(placeholder)
        self._pause.stop()

    def _forget_answer(self) -> None:
        self._latest += 1
        self.banner = None
        clear(self._answer)

    def _explain(self, read: Callable[[], str]) -> None:
        self._forget_answer()
        self._answer.addWidget(label("Reading the log…", "muted"))
        number = self._latest

        def show(finding: Finding) -> None:
            if number == self._latest:
                clear(self._answer)
                self.banner = Banner(finding, actions=())
                self._answer.addWidget(self.banner)
                announce(self, finding.title)

        run_in_background(self, lambda: explain_any_log(read()), show, show)
