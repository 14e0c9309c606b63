"""The header's buttons with words on them."""

from PySide6.QtCore import QRect, QRectF, QSize, Qt
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QSizePolicy

from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token

_LEAST_WIDTH, _MOST_WIDTH = 36, 480


class PaintedButton(QAbstractButton):
    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_Hover)

    def paint_ground(self, painter: QPainter, radius: float, ground: Token | None = None) -> None:
        """With the focus ring, and a shade under the pointer."""
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(QPen(theme.colour("accent"), 2) if self.hasFocus() else QPen(Qt.PenStyle.NoPen))
        if ground := ground or ("hover" if self.underMouse() else None):
            painter.setBrush(theme.colour(ground))
        painter.drawRoundedRect(QRectF(self.rect()).adjusted(1, 1, -1, -1), radius, radius)


class Pill(PaintedButton):
    """One line and one icon. It gives up letters rather than widen the window."""

    def __init__(self, icon_first: bool) -> None:
        super().__init__()
        self._icon_first = icon_first
        self.caption = ""
        self.ink: Token = "text"
        self.ground: Token | None = None
        self.fraction: float | None = None
        self.setSizePolicy(QSizePolicy.Policy.Maximum, QSizePolicy.Policy.Fixed)

    def set_caption(self, caption: str) -> None:
        self.caption = caption
        self.setText(caption)
        self.update()

    def _font(self) -> QFont:
        return theme.font(0.9) if self._icon_first else theme.font(1.1, bold=True)

    def width_for(self, caption: str) -> int:
        return min(
            QFontMetrics(self._font()).horizontalAdvance(caption) + theme.px(46 if caption else 36),
            theme.px(_MOST_WIDTH),
        )

    def sizeHint(self) -> QSize:
        return QSize(self.width_for(self.caption), theme.px(28 if self._icon_first else 32))

    def minimumSizeHint(self) -> QSize:
        return QSize(_LEAST_WIDTH, self.sizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        side, gap = theme.px(16), theme.px(10)
        radius = self.height() / 2 - 1 if self._icon_first else 6
        with QPainter(self) as painter:
            self.paint_ground(painter, radius, self.ground)
            if self.fraction:
                painter.setClipRect(QRectF(0, 0, self.width() * self.fraction, self.height()))
                self.paint_ground(painter, radius, "selected")
                painter.setClipping(False)
            left = gap if self._icon_first else self.width() - gap - side
            self.icon().paint(painter, QRect(left, (self.height() - side) // 2, side, side))
            start = gap + side + theme.px(6) if self._icon_first else gap
            words = QRect(start, 0, self.width() - theme.px(42), self.height())
            painter.setFont(self._font())
            painter.setPen(theme.colour(self.ink))
            shown = painter.fontMetrics().elidedText(self.caption, Qt.TextElideMode.ElideRight, words.width())
            painter.drawText(words, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, shown)
