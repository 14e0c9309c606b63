"""Stacked bars of the memory that a plan takes, one for each GPU that it uses."""

from collections.abc import Sequence

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QBrush, QPainter, QPainterPath, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from radeonchat.base.text import format_bytes
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.panel.fit.stacks import Stack

_BAR_HEIGHT = 14
_GAP = 6
_Align = Qt.AlignmentFlag


class MemoryBars(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.stacks: Sequence[Stack] = ()
        self.setAccessibleName("Memory")
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def display(self, stacks: Sequence[Stack]) -> None:
        if stacks == self.stacks:
            return
        self.stacks = stacks
        parts = (f"{s.title}: {part.name} {format_bytes(part.size)}" for s in stacks for part in s.legend)
        self.setAccessibleDescription("; ".join(parts))
        self.updateGeometry()
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(theme.px(200), sum(map(self._height, self.stacks)))

    def _line(self) -> int:
        return self.fontMetrics().height() + 2

    def _height(self, stack: Stack) -> int:
        return self._line() * (1 + len(stack.legend)) + theme.px(_BAR_HEIGHT) + 3 * _GAP

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for stack in self.stacks:
                painter.save()
                self._paint_stack(painter, stack)
                painter.restore()
                painter.translate(0, self._height(stack))

    def _paint_stack(self, painter: QPainter, stack: Stack) -> None:
        line = self._line()
        self._paint_line(painter, QRectF(0, 0, self.width(), line), stack.title, stack.capacity, "text")
        bar = QRectF(1, line + _GAP, self.width() - 2, theme.px(_BAR_HEIGHT))
        self._paint_bar(painter, bar, stack)
        painter.setFont(theme.font(0.9))
        for number, part in enumerate(stack.legend):
            area = QRectF(
                theme.px(16), bar.bottom() + _GAP + number * line, self.width() - theme.px(16), line
            )
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour(part.colour))
            side = theme.px(9)
            painter.drawRoundedRect(QRectF(1, area.center().y() - side / 2, side, side), 2, 2)
            self._paint_line(
                painter, area, part.name, part.size, "error" if part.colour == "error" else "muted"
            )

    @staticmethod
    def _paint_line(painter: QPainter, area: QRectF, name: str, size: int, ink: Token) -> None:
        figure, metrics = format_bytes(size) if size else "0", painter.fontMetrics()
        room = int(area.width()) - metrics.horizontalAdvance(figure) - _GAP
        painter.setPen(theme.colour(ink))
        painter.drawText(
            area, _Align.AlignVCenter, metrics.elidedText(name, Qt.TextElideMode.ElideRight, room)
        )
        painter.drawText(area, _Align.AlignVCenter | _Align.AlignRight, figure)

    @staticmethod
    def _paint_bar(painter: QPainter, bar: QRectF, stack: Stack) -> None:
        used = stack.used
        scale = bar.width() / max(stack.capacity, used, 1)
        outline = QPainterPath()
        outline.addRoundedRect(bar, 4, 4)
        painter.fillPath(outline, theme.colour("hairline"))

        def fill(start: int, size: int, brush: QBrush) -> None:
            part = QPainterPath()
            part.addRect(QRectF(bar.left() + start * scale, bar.top(), size * scale, bar.height()))
            painter.fillPath(outline.intersected(part), brush)

        start = 0
        for segment in stack.segments:
            fill(start, segment.size, QBrush(theme.colour(segment.colour)))
            start += segment.size
        if stack.excess:
            fill(used - stack.excess, stack.excess, QBrush(theme.colour("error")))
            painter.strokePath(outline, QPen(theme.colour("error"), 2))
