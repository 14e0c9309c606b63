"""The text box of the composer."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QBuffer, QEvent, QMimeData, Qt, Signal
from PySide6.QtGui import QImage, QImageWriter, QInputMethodEvent, QKeyEvent, QKeySequence, QResizeEvent

from radeonchat.ui.look import theme
from radeonchat.ui.widgets import WrappingBox, set_bare

MOST_LINES = 8
MAX_PASTED_CHARACTERS = 100_000  # more would make typing lag, so it becomes an attachment


def local_files(data: QMimeData) -> list[Path]:
    return [Path(url.toLocalFile()) for url in data.urls() if url.isLocalFile()]


def can_attach(data: QMimeData) -> bool:
    return bool(local_files(data)) or _is_picture(data)


def _is_picture(data: QMimeData) -> bool:
    """Cells copied from a spreadsheet come as a picture too, and a browser's picture with its address."""
    return data.hasImage() and (not data.text().strip() or data.text().startswith(("http", "data:", "blob:")))


def _as_png(image: QImage) -> bytes:
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    QImageWriter(buffer, b"png").write(image)
    return bytes(buffer.data().data())


class MessageBox(WrappingBox):
    submitted = Signal()
    key_typed = Signal()
    files_given = Signal(object)  # list[Path]
    long_text_pasted = Signal(str)
    picture_given = Signal(object)  # Callable[[], bytes], for any thread
    up_while_empty = Signal()
    paged = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._composing = False
        self.setPlaceholderText("Write a message")
        self.setAccessibleName("Message")
        self.setAccessibleDescription("Enter sends. Shift+Enter starts a new line.")
        self.setTabChangesFocus(True)
        set_bare(self)
        self.document().documentLayout().documentSizeChanged.connect(self._fit)
        self.textChanged.connect(self._align)
        theme.changed.connect(self._zoom)
        self._zoom()

    def text(self) -> str:
        # toPlainText would turn no-break spaces into ordinary ones.
        return self.document().toRawText().replace("\u2029", "\n").replace("\u2028", "\n")

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride:
            # On Linux a text box claims Ctrl+U and Ctrl+E for itself, and Ctrl+U would erase the draft.
            keys = QKeySequence(event.keyCombination())
            if any(keys in action.shortcuts() for action in self.window().actions()):
                event.ignore()
                return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        key, shift = event.key(), event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            if shift:
                self.insertPlainText("\n")
            elif not self._composing:
                self.submitted.emit()
        elif key == Qt.Key.Key_Up and self.document().isEmpty():
            self.up_while_empty.emit()
        elif key in (Qt.Key.Key_PageUp, Qt.Key.Key_PageDown) and not self.verticalScrollBar().maximum():
            self.paged.emit(-1 if key == Qt.Key.Key_PageUp else 1)
        else:
            super().keyPressEvent(event)
            if event.text() and not self.document().isEmpty():
                self.key_typed.emit()

    def inputMethodEvent(self, event: QInputMethodEvent) -> None:
        self._composing = bool(event.preeditString())
        super().inputMethodEvent(event)

    def canInsertFromMimeData(self, source: QMimeData) -> bool:
        return can_attach(source) or super().canInsertFromMimeData(source)

    def insertFromMimeData(self, source: QMimeData) -> None:
        if files := local_files(source):
            self.files_given.emit(files)
        elif _is_picture(source):
            self.picture_given.emit(partial(_as_png, QImage(source.imageData())))
        elif len(text := source.text()) > MAX_PASTED_CHARACTERS:
            self.long_text_pasted.emit(text)
        else:
            super().insertFromMimeData(source)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._fit()

    def _zoom(self) -> None:
        self.setFont(theme.font(1.1))
        self.setTabStopDistance(4 * self.fontMetrics().horizontalAdvance(" "))
        self._fit()

    def _align(self) -> None:
        """To the right, if the text begins in Arabic or Hebrew."""
        is_rtl = self.document().firstBlock().textDirection() == Qt.LayoutDirection.RightToLeft
        side = Qt.AlignmentFlag.AlignRight if is_rtl else Qt.AlignmentFlag.AlignLeft
        option = self.document().defaultTextOption()
        if option.alignment() != side:
            option.setAlignment(side)
            self.document().setDefaultTextOption(option)

    def _fit(self) -> None:
        lines = max(1, round(self.document().size().height()))  # a plain-text layout counts in lines
        margins = 2 * round(self.document().documentMargin()) + 2
        self.setFixedHeight(min(lines, MOST_LINES) * (self.fontMetrics().lineSpacing() + 1) + margins)
        policy = Qt.ScrollBarPolicy
        self.setVerticalScrollBarPolicy(
            policy.ScrollBarAsNeeded if lines > MOST_LINES else policy.ScrollBarAlwaysOff
        )
