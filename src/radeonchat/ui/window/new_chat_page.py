"""What an empty chat shows."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from radeonchat.ui.look import theme
from radeonchat.ui.widgets import button, column, label, row

_ROOM_FOR_SAMPLES = 240
_SAMPLES = (
    (
        "lightbulb",
        "Explain how a GPU differs from a CPU",
        "Explain how a GPU differs from a CPU, in plain words.",
    ),
    (
        "code",
        "Write a script that finds duplicate files",
        "Write a Python script that finds duplicate files.",
    ),
    (
        "envelope-simple",
        "Draft an email that moves a meeting",
        "Draft a short, polite email that moves a meeting.",
    ),
)


class NewChatPage(QWidget):
    sample_chosen = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        title = label("What shall we work on?", "title")
        note = label("Everything you write stays on this computer.", "muted", wrap=True)
        for words in (title, note):
            words.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.samples = [
            button(f"  {short}", partial(self.sample_chosen.emit, prompt), icon=icon)
            for icon, short, prompt in _SAMPLES
        ]
        for sample in self.samples:
            sample.setStyleSheet("text-align: left; border-radius: 10px")
        choices = row(None, column(*self.samples), None)
        self.setLayout(column(None, column(title, note), choices, None, spacing=24, margin=16))

    def resizeEvent(self, event: QResizeEvent) -> None:
        for sample in self.samples:
            sample.setVisible(self.height() >= theme.px(_ROOM_FOR_SAMPLES))
