"""Boxes of plain text that stay quick whatever they hold."""

import re

from PySide6.QtCore import QMimeData, Qt
from PySide6.QtGui import QDropEvent, QTextOption
from PySide6.QtWidgets import QPlainTextEdit

from radeonchat.ui.widgets.style import set_role

_ENDLESS_WORD = re.compile(r"(?<!\S)\S{20000}")
_BETWEEN_WORDS = QTextOption.WrapMode.WrapAtWordBoundaryOrAnywhere
_ANYWHERE = QTextOption.WrapMode.WrapAnywhere


def has_endless_word(text: str) -> bool:
    """Such as base64. To wrap between words, Qt goes through the rest of it for every line."""
    return bool(_ENDLESS_WORD.search(text))


class WrappingBox(QPlainTextEdit):
    """Wraps between words, but anywhere from when it is given an endless word until its text is replaced."""

    def setPlainText(self, text: str) -> None:
        if has_endless_word(text):
            self.setWordWrapMode(_ANYWHERE)
            super().setPlainText(text)
        else:
            super().setPlainText(text)
            self.setWordWrapMode(_BETWEEN_WORDS)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if has_endless_word(source.text()):
            self.setWordWrapMode(_ANYWHERE)
        super().insertFromMimeData(source)

    def dropEvent(self, event: QDropEvent) -> None:
        super().dropEvent(event)
        if event.mimeData().hasUrls():
            event.setDropAction(Qt.DropAction.CopyAction)  # after a "move", a file manager deletes the file


def code_box(text: str = "", name: str = "Details") -> QPlainTextEdit:
    """Read-only monospace text: a log, a command."""
    box = WrappingBox()
    box.setPlainText(text)
    box.setReadOnly(True)
    box.setTabChangesFocus(True)
    box.setAccessibleName(name)
    set_role(box, "code")
    return box
