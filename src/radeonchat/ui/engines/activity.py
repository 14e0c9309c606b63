"""What long work is doing now: its phase, a bar, Cancel, and a build's log."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QPlainTextEdit, QProgressBar, QWidget

from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import ElidedLabel, button, column, row

_BAR_STEPS = 1000
_LOG_LINES = 5000


class Activity(QWidget):
    cancelled = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.phase, self.figures = ElidedLabel(role="strong"), ElidedLabel(role="muted")
        self.bar = QProgressBar()
        self.bar.setTextVisible(False)
        self.bar.setAccessibleName("Progress")
        self.cancel_button = button("Cancel", self._cancel)
        self.log = widgets.code_box(name="Build log")
        self.log.setLineWrapMode(QPlainTextEdit.LineWrapMode.NoWrap)
        self.log.setMaximumBlockCount(_LOG_LINES)
        self.log.setFixedHeight(theme.px(140))
        top = row(spacing=12)
        top.addLayout(column(self.phase, self.figures, spacing=4), 1)
        top.addWidget(self.cancel_button)
        self.setLayout(column(top, self.bar, self.log))
        self.hide()

    def start(self, phase: str) -> None:
        self.cancel_button.setEnabled(True)
        self.log.clear()
        self.log.hide()
        self.advance(phase)
        self.show()

    def advance(self, phase: str, fraction: float | None = None, figures: str = "") -> None:
        if not self.cancel_button.isEnabled():
            return
        self.phase.setText(phase)
        self.figures.setText(figures)
        self.figures.setVisible(bool(figures))
        self.bar.setMaximum(0 if fraction is None else _BAR_STEPS)
        self.bar.setValue(round((fraction or 0) * _BAR_STEPS))

    def add_line(self, line: str) -> None:
        self.log.show()
        self.log.appendPlainText(line)

    def _cancel(self) -> None:
        self.advance("Stopping")
        self.cancel_button.setEnabled(False)
        self.cancelled.emit()
