"""A small graph of the last minute."""

import itertools
from collections import deque
from collections.abc import Iterator

from PySide6.QtCore import QPointF, QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token

SECONDS = 60
_LONGEST_STEP = 3  # seconds between readings; longer means that nobody was looking
_HEADROOM = 1.25
_INSET = 4

Series = list[tuple[float, float | None]]


class Graph(QWidget):
    """An unknown value is a gap, never a zero."""

    def __init__(self, colour: Token, height: int) -> None:
        super().__init__()
        self._colour, self._height = colour, height
        self._top: float | None = None
        self.points: deque[tuple[float, float | None, float | None]] = deque()
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)

    def add(self, time: float, value: float | None, part: float | None, top: float | None) -> None:
        if self.points and time - self.points[-1][0] > _LONGEST_STEP:
            self.points.append((time, None, None))
        self.points.append((time, value, part))
        while self.points[0][0] < time - SECONDS:
            self.points.popleft()
        self._top = top
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(theme.px(60), theme.px(self._height))

    def paintEvent(self, event: QPaintEvent) -> None:
        values = [(time, value) for time, value, _ in self.points]
        parts = [(time, part) for time, _, part in self.points]
        top = self._top or _HEADROOM * max((value or 0 for _, value in values), default=0) or 1
        has_parts = any(part is not None for _, part in parts)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(theme.colour("bubble"))
            painter.drawRoundedRect(self.rect(), _INSET, _INSET)
            self._draw(painter, values, top, "outline" if has_parts else self._colour)
            if has_parts:
                self._draw(painter, parts, top, self._colour)

    def _draw(self, painter: QPainter, series: Series, top: float, token: Token) -> None:
        line, fill = theme.colour(token), theme.colour(token)
        fill.setAlphaF(0.22)
        floor = self.height() - _INSET / 2
        for run in self._runs(series, top):
            outline = QPolygonF(run)
            # A smoothed fill or a thick pen would cost several times what the readings do.
            painter.setRenderHint(QPainter.RenderHint.Antialiasing, False)
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(fill)
            area = QPolygonF(outline)
            area.append(QPointF(run[-1].x(), floor))
            area.append(QPointF(run[0].x(), floor))
            painter.drawPolygon(area)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(line)
            painter.drawPolyline(outline)

    def _runs(self, series: Series, top: float) -> Iterator[list[QPointF]]:
        right, floor = self.width() - _INSET, self.height() - _INSET / 2 - 0.5
        step, scale = (right - _INSET) / (SECONDS + 1), (floor - _INSET / 2) / top
        for known, group in itertools.groupby(series, key=lambda point: point[1] is not None):
            if known:
                now = series[-1][0]
                run = [
                    QPointF(right + (time - now) * step, floor - scale * min(top, value or 0))
                    for time, value in group
                ]
                # A reading stands for the second before it, so that a single one shows.
                yield [run[0] - QPointF(step, 0), *run]
