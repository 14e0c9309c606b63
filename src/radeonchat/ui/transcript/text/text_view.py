"""Read-only text that is as high as its content, and can neither load nor start anything."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from PySide6.QtCore import Qt, QUrl, Signal
from PySide6.QtGui import (
    QContextMenuEvent,
    QDesktopServices,
    QFocusEvent,
    QFont,
    QFontMetricsF,
    QGuiApplication,
    QImage,
    QKeyEvent,
    QKeySequence,
    QPainter,
    QPaintEvent,
    QPen,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextFormat,
    QWheelEvent,
)
from PySide6.QtWidgets import QFrame, QMenu, QTextBrowser, QTextEdit, QWidget

from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.transcript.markup.blocks import may_open

CHAT_SCALE = 1.1
SOURCE = QTextFormat.Property.UserProperty  # of a formula's picture: what copying it gives

_LINE_HEIGHT = 1.45
_MAX_MARKS = 1000  # in one view, besides the current match
_KEEP = QTextCursor.MoveMode.KeepAnchor
_SCROLL_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_TAB_REASONS = (Qt.FocusReason.TabFocusReason, Qt.FocusReason.BacktabFocusReason)


class TextView(QTextBrowser):
    resized = Signal()  # by itself, rather than through a call

    def __init__(self, parent: QWidget, font: QFont, name: str) -> None:
        super().__init__(parent)
        widgets.set_bare(self)
        self.setAccessibleName(name)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFont(font)
        self.setOpenLinks(False)
        self.anchorClicked.connect(self._open)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        # With a width of its own, the text is laid out once, and not again at each change of height.
        self.setLineWrapColumnOrWidth(parent.width())
        self.setLineWrapMode(QTextEdit.LineWrapMode.FixedPixelWidth)
        self.document().setDefaultFont(font)
        self.document().setDocumentMargin(0)
        self.document().setUndoRedoEnabled(False)
        self.metrics = QFontMetricsF(font)
        self.setTabStopDistance(4 * self.metrics.horizontalAdvance(" "))
        self._leading = max(0, round(_LINE_HEIGHT * self.fontInfo().pixelSize() - self.metrics.height()))
        self._ringed = False

    def line_format(self) -> QTextBlockFormat:
        # A proportional height would stretch lines that hold a formula, too.
        lines = QTextBlockFormat()
        lines.setLineHeight(self._leading, QTextBlockFormat.LineHeightTypes.LineDistanceHeight.value)
        return lines

    def fit(self, width: int) -> int:
        if self.lineWrapColumnOrWidth() != width:
            self.setLineWrapColumnOrWidth(width)
        size = self.document().size()
        wide = size.width() > width
        policy = Qt.ScrollBarPolicy.ScrollBarAlwaysOn if wide else Qt.ScrollBarPolicy.ScrollBarAlwaysOff
        if policy != self.horizontalScrollBarPolicy():
            self.setHorizontalScrollBarPolicy(policy)
        return math.ceil(size.height()) + (self.horizontalScrollBar().sizeHint().height() if wide else 0)

    @contextmanager
    def editing(self) -> Iterator[QTextCursor]:
        """One layout for all the changes, and the reader's selection stays where it was."""
        anchor, position = self.textCursor().anchor(), self.textCursor().position()
        sideways = self.horizontalScrollBar().value()
        cursor = QTextCursor(self.document())
        cursor.beginEditBlock()
        cursor.movePosition(QTextCursor.MoveOperation.End)
        yield cursor
        cursor.endEditBlock()
        if (anchor, position) != (self.textCursor().anchor(), self.textCursor().position()):
            end = self.document().characterCount() - 1
            cursor.setPosition(min(anchor, end))
            cursor.setPosition(min(position, end), _KEEP)
            self.setTextCursor(cursor)
            self.horizontalScrollBar().setValue(sideways)

    def matches(self, words: Sequence[str]) -> list[QTextCursor]:
        found: list[QTextCursor] = []
        for word in words:
            match = self.document().find(word)
            while not match.isNull():
                found.append(match)
                match = self.document().find(word, match)
        return sorted(found, key=QTextCursor.position)

    def mark(self, matches: list[QTextCursor], current: QTextCursor | None) -> None:
        marks = [_mark(match, "mark", "text") for match in matches[:_MAX_MARKS] if match is not current]
        self.setExtraSelections([*marks, _mark(current, "warning", "page")] if current else marks)

    def scroll_sideways_to(self, cursor: QTextCursor) -> None:
        if not 0 <= (left := self.cursorRect(cursor).left()) < self.width():
            self.horizontalScrollBar().setValue(self.horizontalScrollBar().value() + left - self.width() // 2)

    def loadResource(self, kind: int, name: QUrl | str) -> QImage:
        return QImage()  # given None, Qt would look on the disk

    def _open(self, url: QUrl) -> None:
        if may_open(url.toString()):
            QDesktopServices.openUrl(url)

    def copy(self) -> None:
        """As plain text, with formulas as their LaTeX."""
        pieces = self.textCursor().selection().toPlainText().split("\ufffc")
        cursor = QTextCursor(self.document())
        cursor.setPosition(self.textCursor().selectionStart())
        text = pieces[0]
        for piece in pieces[1:]:
            cursor = self.document().find("\ufffc", cursor)
            text += cursor.charFormat().stringProperty(SOURCE) + piece
        if text:
            QGuiApplication.clipboard().setText(text)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        menu.addAction("Copy", self.copy).setEnabled(self.textCursor().hasSelection())
        if link := self.anchorAt(event.pos()):
            menu.addAction("Copy the link's address", lambda: QGuiApplication.clipboard().setText(link))
        menu.addAction("Select all", self.selectAll)
        menu.popup(event.globalPos())

    def wheelEvent(self, event: QWheelEvent) -> None:
        turn = event.angleDelta()
        if abs(turn.x()) > abs(turn.y()) or event.modifiers() & Qt.KeyboardModifier.ShiftModifier:
            self.horizontalScrollBar().event(event)
        else:
            event.ignore()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _SCROLL_KEYS or event.key() in (Qt.Key.Key_Home, Qt.Key.Key_End):
            event.ignore()
        elif event.matches(QKeySequence.StandardKey.Copy):
            self.copy()
        else:
            super().keyPressEvent(event)

    def focusInEvent(self, event: QFocusEvent) -> None:
        super().focusInEvent(event)
        self._ringed = event.reason() in _TAB_REASONS
        self.viewport().update()

    def focusOutEvent(self, event: QFocusEvent) -> None:
        super().focusOutEvent(event)
        self._ringed = False
        self.viewport().update()
        if event.reason() in (Qt.FocusReason.MouseFocusReason, *_TAB_REASONS):
            cursor = self.textCursor()
            cursor.clearSelection()
            self.setTextCursor(cursor)

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        if self._ringed:
            with QPainter(self.viewport()) as painter:
                painter.setPen(QPen(theme.colour("accent"), 2))
                painter.drawRect(self.viewport().rect().adjusted(1, 1, -1, -1))


def _mark(cursor: QTextCursor, ground: Token, ink: Token) -> QTextEdit.ExtraSelection:
    mark, style = QTextEdit.ExtraSelection(), QTextCharFormat()
    style.setBackground(theme.colour(ground))
    style.setForeground(theme.colour(ink))
    mark.cursor, mark.format = cursor, style
    return mark


class PlainView(TextView):
    """Text as it is. When it only grew, only the new part is laid out."""

    def __init__(self, parent: QWidget, name: str, font: QFont | None = None, ink: Token = "text") -> None:
        super().__init__(parent, font or theme.font(CHAT_SCALE), name)
        self.text = ""
        self._ink = QTextCharFormat()
        self._ink.setForeground(theme.colour(ink))

    def set_text(self, text: str) -> None:
        if text == self.text:
            return
        kept = len(self.text) if text.startswith(self.text) else 0
        with self.editing() as cursor:
            if not kept:
                cursor.setPosition(0, _KEEP)
                cursor.removeSelectedText()
                cursor.setBlockFormat(self.line_format())
            self._insert(cursor, text[kept:])
        self.text = text

    def _insert(self, cursor: QTextCursor, text: str) -> None:
        cursor.insertText(text, self._ink)
