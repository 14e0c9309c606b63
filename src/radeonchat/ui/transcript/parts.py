"""The smaller parts of a row: the wait for a reply, and the editor."""

from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QKeyEvent, QTextCursor
from PySide6.QtWidgets import QPlainTextEdit, QProgressBar, QWidget

from radeonchat.chat import ChatMessage
from radeonchat.ui import theme, widgets
from radeonchat.ui.transcript.controls import Controls
from radeonchat.ui.transcript.text_view import CHAT_SCALE


def strip(parent: QWidget, *items: widgets.Item) -> QWidget:
    line = QWidget(parent)
    line.setLayout(widgets.row(*items))
    return line


class Waiting(QWidget):
    """Stands where the footer will, and is as high, so that nothing jumps when the reply ends."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._phase = widgets.ElidedLabel("", "muted")
        self._bar = QProgressBar()
        self._bar.setFixedWidth(theme.px(120))
        self.setLayout(widgets.row(self._phase, self._bar, None, spacing=12))
        self.setMinimumHeight(theme.px(28))

    def set_phase(self, message: ChatMessage, phase: str, fraction: float | None) -> None:
        written = bool(message.text or message.reasoning)
        waiting = not written or fraction is not None  # Continue reads the prompt with text on show
        if not waiting:
            doing = "Writing…" if message.text else "Thinking…"
            phase = f"{doing} {message.tokens:,} tokens" if message.tokens > 1 else doing
        self._phase.setText(phase or "Waiting for the model…")
        self._bar.setAccessibleName(self._phase.text())
        self._bar.setVisible(waiting)
        self._bar.setRange(0, 0 if fraction is None and waiting else 100)
        self._bar.setValue(round(100 * (fraction or 0)))


class _EditBox(QPlainTextEdit):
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
            text = self.box.toPlainText()
            self._close()
            self._controls.edited.emit(self._message.id, text)

    def _close(self) -> None:
        del self._controls.edits[self._message.id]
        self._controls.changed.emit()
