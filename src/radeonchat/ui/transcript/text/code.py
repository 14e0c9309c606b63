"""A block of code: its language, a Copy button, and colours once it is complete."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPaintEvent, QTextCharFormat, QTextLayout, QTextOption
from PySide6.QtWidgets import QWidget

from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.markup.blocks import Code
from radeonchat.ui.transcript.rendering.highlight import Line, highlights
from radeonchat.ui.transcript.text.text_view import PlainView


class CodeView(QWidget):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self._code = Code("")
        self._coloured: tuple[str, str] | None = None
        self.view = PlainView(self, "Code", theme.font(monospace=True))
        self.view.setWordWrapMode(QTextOption.WrapMode.NoWrap)
        self._copy = widgets.CopyButton(self._text, "Copy the code")
        self._copy.setParent(self)

    def offer_copy(self, offered: bool) -> None:
        self._copy.setVisible(offered)

    def _text(self) -> str:
        return self._code.text

    def set_code(self, code: Code, *, complete: bool) -> None:
        if code.language != self._code.language:
            self.update()
        self._code = code
        self.view.set_text(code.text)
        key = code.text, code.language
        if complete and code.language and key != self._coloured:
            self._coloured = key
            if lines := highlights.made.get(key):
                self._colour(key, {key: lines})
            else:
                highlights.order(self, [key], partial(self._colour, key))

    def _colour(self, key: tuple[str, str], made: dict[tuple[str, str], list[Line] | None]) -> None:
        if key[0] != self._code.text:
            return
        styles: dict[str, QTextCharFormat] = {}
        document = self.view.document()
        block = document.begin()
        for line in made.get(key) or ():
            if not block.isValid():
                break
            ranges = []
            for start, length, ink in line:
                if ink not in styles:
                    styles[ink] = QTextCharFormat()
                    styles[ink].setForeground(theme.colour(ink))
                ranges.append(part := QTextLayout.FormatRange())
                part.start, part.length, part.format = start, length, styles[ink]
            block.layout().setFormats(ranges)
            block = block.next()
        document.markContentsDirty(0, document.characterCount())

    def fit(self, width: int) -> int:
        side, top = theme.px(12), self._copy.height() + theme.px(8)
        height = self.view.fit(width - 2 * side)
        self.view.setGeometry(side, top, width - 2 * side, height)
        self._copy.move(width - self._copy.width() - theme.px(4), theme.px(4))
        return top + height + theme.px(8)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(theme.colour("hairline"))
            painter.setBrush(theme.colour("sidebar"))
            painter.drawRoundedRect(self.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5), 10, 10)
            painter.setPen(theme.colour("muted"))
            painter.setFont(theme.font(0.9))
            title = self._copy.geometry()
            title.setCoords(theme.px(12), title.top(), title.left(), title.bottom())
            painter.drawText(title, Qt.AlignmentFlag.AlignVCenter, self._code.language)
