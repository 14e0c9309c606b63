"""Paragraphs, written straight into a text document."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, Qt, QUrl
from PySide6.QtGui import (
    QFont,
    QPainter,
    QPaintEvent,
    QTextBlockFormat,
    QTextCharFormat,
    QTextCursor,
    QTextDocument,
    QTextFormat,
    QTextImageFormat,
    QTextOption,
)
from PySide6.QtWidgets import QWidget

from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.transcript.markup.blocks import Paragraph, Span, Spans, shared_start
from radeonchat.ui.transcript.rendering.formulas import Formula, drawings, picture
from radeonchat.ui.transcript.text.text_view import CHAT_SCALE, SOURCE, TextView

LIST_INDENT = 28
_QUOTE_INDENT = 16
_MAX_LEVELS = 8  # deeper lists and quotations are not indented further
_HEADING_SCALES = {1: 1.6, 2: 1.35, 3: 1.2}


def indent_of(depth: int, quotes: int = 0) -> int:
    return theme.px(min(depth, _MAX_LEVELS) * LIST_INDENT + min(quotes, _MAX_LEVELS) * _QUOTE_INDENT)


class SpanView(TextView):
    """Made of pieces (paragraphs or rows), which are redrawn from the first one that changed."""

    def __init__(self, parent: QWidget, font: QFont, name: str) -> None:
        super().__init__(parent, font, name)
        self._drawings: dict[Formula, bytes | None] = {}
        self._missing: dict[Formula, int] = {}  # the first piece that shows each as its source
        self._ordered = False

    def _write_from(self, cursor: QTextCursor, first: int) -> None:
        raise NotImplementedError

    def _redraw(self, first: int) -> None:
        self._missing = {formula: piece for formula, piece in self._missing.items() if piece < first}
        with self.editing() as cursor:
            self._write_from(cursor, first)
        self._order()

    def _order(self) -> None:
        if self._missing and not self._ordered:
            self._ordered = True
            drawings.order(self, self._missing, self._take_drawings)

    def _take_drawings(self, made: dict[Formula, bytes | None]) -> None:
        self._ordered = False
        self._drawings |= made
        if pieces := [piece for formula, piece in self._missing.items() if formula in made]:
            self._redraw(min(pieces))
            self.resized.emit()
        self._order()

    def _write(self, cursor: QTextCursor, spans: Spans, base: QTextCharFormat, piece: int) -> None:
        for span in spans:
            if span.maths and (image := self._formula(span, base, piece)):
                cursor.insertImage(image)
            else:
                cursor.insertText(span.text.replace("\n", "\u2028"), self._style(span, base))

    def _base(self, scale: float, ink: Token = "text", *, bold: bool = False) -> QTextCharFormat:
        style = QTextCharFormat()
        style.setForeground(theme.colour(ink))
        style.setFontPointSize(theme.font(scale).pointSizeF())
        if bold:
            style.setFontWeight(QFont.Weight.DemiBold)
        return style

    def _style(self, span: Span, base: QTextCharFormat) -> QTextCharFormat:
        style = QTextCharFormat(base)
        if span.bold:
            style.setFontWeight(QFont.Weight.DemiBold)
        style.setFontItalic(span.italic)
        style.setFontStrikeOut(span.struck)
        if span.code or span.maths:
            style.setFontFamilies([theme.font(monospace=True).family()])
            style.setFontPointSize(base.fontPointSize() / CHAT_SCALE)
        if span.code:
            style.setBackground(theme.colour("bubble"))
        if span.link:
            style.setAnchor(True)
            style.setAnchorHref(span.link)
            style.setToolTip(widgets.tooltip(span.link))
            style.setForeground(theme.colour("accent"))
            style.setFontUnderline(True)
        return style

    def _formula(self, span: Span, base: QTextCharFormat, piece: int) -> QTextImageFormat | None:
        formula = span.text, span.maths == "display"
        svg = self._drawings.get(formula) or drawings.made.get(formula)
        if svg is None:
            if formula not in self._drawings:
                self._missing.setdefault(formula, piece)
            return None
        em = base.fontPointSize() * self.logicalDpiY() / 72 * 1.15  # the maths font is small for its size
        ink = base.foreground().color().name()
        image = picture(svg, ink, em, self.metrics.xHeight() / 4, self.devicePixelRatioF())
        name = f"formula:{image.cacheKey()}"
        self.document().addResource(QTextDocument.ResourceType.ImageResource, QUrl(name), image)
        style = QTextImageFormat()
        style.setName(name)
        style.setWidth(round(image.deviceIndependentSize().width()))
        style.setHeight(round(image.deviceIndependentSize().height()))
        style.setVerticalAlignment(QTextCharFormat.VerticalAlignment.AlignMiddle)
        fence = "$$" if span.maths == "display" else "$"
        style.setProperty(SOURCE, fence + span.text + fence)
        style.setProperty(QTextFormat.Property.ImageAltText, span.text)
        return style


class ProseView(SpanView):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, theme.font(CHAT_SCALE), "Reply text")
        self._paragraphs: Sequence[Paragraph] = ()
        self._ends: list[int] = []  # each paragraph's place in the document

    def set_paragraphs(self, paragraphs: Sequence[Paragraph]) -> None:
        old, self._paragraphs = self._paragraphs, paragraphs
        if (first := shared_start(old, paragraphs)) < max(len(old), len(paragraphs)):
            self._redraw(first)

    def _write_from(self, cursor: QTextCursor, first: int) -> None:
        del self._ends[first:]
        cursor.setPosition(self._ends[-1] if first else 0, QTextCursor.MoveMode.KeepAnchor)
        cursor.removeSelectedText()
        for index, paragraph in enumerate(self._paragraphs[first:], first):
            scale = _HEADING_SCALES.get(paragraph.heading, CHAT_SCALE)
            base = self._base(scale, "muted" if paragraph.quotes else "text", bold=paragraph.heading > 0)
            if index:
                cursor.insertBlock(self._layout(paragraph, self._paragraphs[index - 1]), base)
            else:
                cursor.setBlockFormat(self._layout(paragraph, None))
            if paragraph.marker:
                cursor.insertText(f"{paragraph.marker}\t", self._base(CHAT_SCALE, "muted"))
            self._write(cursor, paragraph.spans, base, index)
            self._ends.append(cursor.position())

    def _layout(self, paragraph: Paragraph, previous: Paragraph | None) -> QTextBlockFormat:
        layout = self.line_format()
        layout.setHeadingLevel(paragraph.heading)
        left = indent_of(paragraph.depth, len(paragraph.quotes))
        layout.setLeftMargin(left)
        if previous:
            close = paragraph.depth and previous.depth
            layout.setTopMargin(theme.px(16 if paragraph.heading else 4 if close or previous.rule else 12))
        if paragraph.marker:
            hang = max(self.metrics.horizontalAdvance(f"{paragraph.marker} "), theme.px(18))
            layout.setTextIndent(-min(hang, left))
            layout.setTabPositions([QTextOption.Tab(hang, QTextOption.TabType.LeftTab)])
        elif paragraph.spans and paragraph.spans[0].maths == "display":
            layout.setAlignment(Qt.AlignmentFlag.AlignHCenter)
        return layout

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        layout = self.document().documentLayout()

        def area(index: int) -> QRectF:
            start = self._ends[index - 1] + 1 if index else 0
            box = layout.blockBoundingRect(self.document().findBlock(start))
            return box.united(layout.blockBoundingRect(self.document().findBlock(self._ends[index])))

        with QPainter(self.viewport()) as painter:
            for index, paragraph in enumerate(self._paragraphs):
                if paragraph.rule:
                    line = QRectF(0, round(area(index).center().y()), self.width(), 1)
                    painter.fillRect(line, theme.colour("hairline"))
                for level, depth in enumerate(paragraph.quotes):
                    joined = index and len(self._paragraphs[index - 1].quotes) > level
                    top = area(index - 1).bottom() if joined else area(index).top()
                    bar = QRectF(indent_of(depth, level), top, 3, area(index).bottom() - top)
                    painter.fillRect(bar, theme.colour("edge"))
