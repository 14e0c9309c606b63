"""How full the context is."""

from PySide6.QtCore import QRectF, QSize, Qt
from PySide6.QtGui import QFontMetrics, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QAbstractButton, QSizePolicy

from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import set_tooltip

_NEARLY_FULL = 0.85


class ContextMeter(QAbstractButton):
    def __init__(self) -> None:
        super().__init__()
        self._fraction = 0.0
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)

    def show_use(self, chat_tokens: int, draft_tokens: int, context: int | None) -> None:
        self.setVisible(context is not None)
        if context is None:
            return
        used = chat_tokens + draft_tokens
        self._fraction = used / context
        self.setText(f"{used:,} / {context:,}")
        words = [f"The model can see {context:,} tokens at once, and this chat takes {chat_tokens:,}."]
        if draft_tokens:
            words.append(f"What you are about to send adds about {draft_tokens:,}.")
        if draft_tokens >= context:
            words.append("That is more than fits: shorten it, or make the context larger.")
        elif self._fraction > _NEARLY_FULL:
            words.append("When it is full, the model stops seeing the oldest messages.")
        self.setAccessibleName(f"Context: {used:,} of {context:,} tokens")
        set_tooltip(self, " ".join(words))

    def sizeHint(self) -> QSize:
        return QSize(
            QFontMetrics(theme.font(0.9)).horizontalAdvance(self.text()) + theme.px(34), theme.px(28)
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        alarm: Token | None = (
            "error" if self._fraction > 1 else "warning" if self._fraction > _NEARLY_FULL else None
        )
        side = theme.px(13)
        ring = QRectF(theme.px(6), (self.height() - side) / 2, side, side)
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self.hasFocus():
                painter.setPen(QPen(theme.colour("accent"), 2))
                painter.drawRoundedRect(self.rect().adjusted(1, 1, -1, -1), 6, 6)
            painter.setPen(QPen(theme.colour("hairline"), theme.px(2.5)))
            painter.drawEllipse(ring)
            painter.setPen(QPen(theme.colour(alarm or "accent"), theme.px(2.5), c=Qt.PenCapStyle.FlatCap))
            painter.drawArc(ring, 90 * 16, -round(min(self._fraction, 1) * 360 * 16))
            painter.setFont(theme.font(0.9))
            painter.setPen(theme.colour(alarm or "muted"))
            painter.drawText(
                self.rect().adjusted(theme.px(26), 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, self.text()
            )
