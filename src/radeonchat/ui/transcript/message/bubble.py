"""The user's message: words as they were typed, and code that looks like code."""

import math

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent, QTextCharFormat, QTextCursor
from PySide6.QtWidgets import QWidget

from radeonchat.ui.look import theme
from radeonchat.ui.transcript.markup.blocks import Code
from radeonchat.ui.transcript.markup.typed import INLINE_CODE, split_code
from radeonchat.ui.transcript.text.code import CodeView
from radeonchat.ui.transcript.text.text_view import PlainView
from radeonchat.ui.widgets import discard

_LEAST_CODE_WIDTH = 240


class Bubble(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._shown = "", False
        self._views: list[PlainView | CodeView] = []
        self._natural_width = self._left = 0

    def set_text(self, text: str, *, formatted: bool, folded: bool) -> None:
        if (text, formatted) == self._shown:
            return
        self._shown, self._natural_width = (text, formatted), 0
        for view in self._views:
            discard(view, self)
        self._views = [self._view(part, formatted) for part in (split_code(text) if formatted else [text])]
        if folded and isinstance(self._views[-1], CodeView):
            self._views[-1].offer_copy(False)  # half a program is not worth copying

    def _view(self, part: str | Code, formatted: bool) -> PlainView | CodeView:
        view: PlainView | CodeView
        if isinstance(part, Code):
            view = CodeView(self)
            view.set_code(part, complete=True)
            width = max(view.view.document().idealWidth() + theme.px(24), theme.px(_LEAST_CODE_WIDTH))
        else:
            view = (_WordsView if formatted else PlainView)(self, "Your message")
            view.set_text(part)
            view.fit(theme.px(2000))
            width = view.document().idealWidth()
        self._natural_width = max(self._natural_width, math.ceil(width) + 1)
        view.show()
        return view

    def fit(self, width: int) -> int:
        side, top = theme.px(16), theme.px(12)
        inside = min(self._natural_width, width * 4 // 5 - 2 * side)
        self._left = width - 2 * side - inside
        for view in self._views:
            view.setGeometry(self._left + side, top, inside, view.fit(inside))
            top += view.height() + theme.px(8)
        return top + (theme.px(8) if self._views and isinstance(self._views[-1], CodeView) else 0)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("bubble"))
            painter.drawRoundedRect(self.rect().adjusted(self._left, 0, 0, 0), 14, 14)


class _WordsView(PlainView):
    def _insert(self, cursor: QTextCursor, text: str) -> None:
        code = QTextCharFormat(self._ink)
        code.setFont(theme.font(monospace=True))
        code.setBackground(theme.colour("page"))
        for number, piece in enumerate(INLINE_CODE.split(text)):
            cursor.insertText(piece, code if number % 2 else self._ink)
