"""Editing a message in its place."""

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QWidget

from radeonchat.chat import ChatMessage
from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.message.controls import Controls
from radeonchat.ui.transcript.text.text_view import CHAT_SCALE


class _EditBox(widgets.WrappingBox):
    submitted = Signal()
    cancelled = Signal()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        shifted = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
        if event.key() == Qt.Key.Key_Escape:
            self.cancelled.emit()
        elif event.key() not in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            super().keyPressEvent(event)
        elif shifted:
            self.insertPlainText("\n")
        else:
            self.submitted.emit()

    def event(self, event: QEvent) -> bool:
        # Esc is also the window's shortcut for Stop.
        if (
            isinstance(event, QKeyEvent)
            and event.type() == QEvent.Type.ShortcutOverride
            and event.key() == Qt.Key.Key_Escape
        ):
            event.accept()
            return True
        return super().event(event)


class Editor(QWidget):
    def __init__(self, parent: QWidget, message: ChatMessage, controls: Controls) -> None:
        super().__init__(parent)
        self._message, self._controls = message, controls
        self.box = _EditBox()
        self.box.setAccessibleName("Edit the message")
        self.box.setFont(theme.font(CHAT_SCALE))
        self.box.setTabChangesFocus(True)
        self.box.setPlainText(controls.edits[message.id])
        self.box.moveCursor(QTextCursor.MoveOperation.End)
        self.box.textChanged.connect(self._keep)
        self.box.submitted.connect(self._submit)
        self.box.cancelled.connect(self._close)
        self._save = widgets.primary_button("Send" if message.role == "user" else "Save", self._submit)
        note = widgets.ElidedLabel("The present version is kept, and you can flip back to it.", "caption")
        buttons = widgets.row(note, None, widgets.button("Cancel", self._close), self._save)
        self.setLayout(widgets.column(self.box, buttons, None))

    def refresh(self) -> None:
        something = self._controls.edits[self._message.id].strip() or self._message.attachments
        self._save.setEnabled(bool(something) and not self._controls.busy)

    def fit(self, width: int) -> int:
        metrics, text = self.box.fontMetrics(), self._controls.edits[self._message.id][:4000]
        needed = metrics.boundingRect(0, 0, width - 32, 0, Qt.TextFlag.TextWordWrap, text).height()
        self.box.setFixedHeight(min(max(needed, 2 * metrics.height()), 14 * metrics.height()) + 24)
        return self.box.height() + 8 + self._save.sizeHint().height() + theme.px(12)

    def _keep(self) -> None:
        self._controls.edits[self._message.id] = self.box.toPlainText()
        self._controls.changed.emit()

    def _submit(self) -> None:
        if self._save.isEnabled():
            self._controls.edited.emit(self._message.id, self.box.toPlainText())

    def _close(self) -> None:
        del self._controls.edits[self._message.id]
        self._controls.changed.emit()
