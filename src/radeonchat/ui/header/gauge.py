"""The GPU's memory and load, small enough to stay in the header."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy

from radeonchat.base.text import GIB
from radeonchat.ui.header.pill import PaintedButton
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import set_tooltip

if TYPE_CHECKING:
    from radeonchat.hardware import Reading

_SCALE = 0.85
_BAR, _GAP = 48, 6
_NEARLY_FULL = 0.97


class _Line(NamedTuple):
    name: str
    value: str
    parts: tuple[tuple[float, Token], ...] = ()  # of the bar, each painted over the one before


class Gauge(PaintedButton):
    def __init__(self) -> None:
        super().__init__()
        self.has_bars = True
        self._lines: tuple[_Line, ...] = ()
        self._widest = ""  # of the values to come, so that the header does not twitch
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.hide()

    def show_reading(self, reading: Reading) -> None:
        lines = _memory(reading), _load(reading)
        if lines != self._lines:
            self._lines, total = lines, (reading.vram_total or 0) / GIB
            self._widest = re.sub(r"\d", "0", f"{total:.1f} / {total:.1f} GiB") if total else "unknown"
            self.setText(f"VRAM {lines[0].value}, GPU load {lines[1].value}")
            set_tooltip(self, f"{self.text()}\nThe coloured part of the memory is the model's.")
            self.update()
        self.setVisible(reading.vram_total is not None or reading.gpu_percent is not None)

    def width_for(self, *, bars: bool) -> int:
        words = QFontMetrics(theme.font(_SCALE)).horizontalAdvance(f"VRAM{self._widest}")
        return words + theme.px(3 * _GAP + (_BAR + _GAP) * bars)

    def sizeHint(self) -> QSize:
        return QSize(self.width_for(bars=self.has_bars), theme.px(38))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self.paint_ground(painter, 6)
            painter.setFont(theme.font(_SCALE))
            gap, height = theme.px(_GAP), theme.px(15)
            left = 2 * gap + painter.fontMetrics().horizontalAdvance("VRAM")
            for number, line in enumerate(self._lines):
                area = QRectF(gap, self.height() / 2 + (number - 1) * height, self.width() - gap, height)
                painter.setPen(theme.colour("muted"))
                painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, line.name)
                area.setLeft(left + theme.px(_BAR + _GAP) * self.has_bars)
                painter.setPen(theme.colour("text"))
                painter.drawText(area, Qt.AlignmentFlag.AlignVCenter, line.value)
                if self.has_bars:
                    _paint_bar(painter, line, left, area.center().y())


def _paint_bar(painter: QPainter, line: _Line, left: int, middle: float) -> None:
    painter.setPen(Qt.PenStyle.NoPen)
    track: tuple[float, Token] = 1.0, "hairline"
    for fraction, ink in (track, *line.parts):
        painter.setBrush(theme.colour(ink))
        length = theme.px(_BAR) * min(fraction, 1)
        painter.drawRoundedRect(QRectF(left, middle - theme.px(3), length, theme.px(6)), 2, 2)


def _memory(reading: Reading) -> _Line:
    used, total = reading.vram_used, reading.vram_total
    if used is None or not total:
        return _Line("VRAM", "asleep" if reading.asleep else "unknown")
    others: Token = "warning" if used > _NEARLY_FULL * total else "outline"
    ours = min(reading.vram_ours or 0, used)
    value = f"{used / GIB:.1f} / {total / GIB:.1f} GiB"
    return _Line("VRAM", value, ((used / total, others), (ours / total, "accent")))


def _load(reading: Reading) -> _Line:
    if reading.gpu_percent is None:
        return _Line("GPU", "asleep" if reading.asleep else "unknown")
    return _Line("GPU", f"{reading.gpu_percent:.0f}%", ((reading.gpu_percent / 100, "blue"),))
