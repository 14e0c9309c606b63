"""Labels, tooltips and announcements. Whatever text they are given stays plain text."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import (
    QLabel,
    QSizePolicy,
    QWidget,
)

from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets.style import Role, set_role

_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def set_tooltip(widget: QWidget, text: str) -> None:
    widget.setToolTip(tooltip(text))


def tooltip(text: str) -> str:
    """Qt guesses whether a tooltip is HTML, so it is always given escaped HTML."""
    wrap = "pre-wrap" if len(text) > 60 else "pre"
    return f'<p style="white-space:{wrap}">{text.translate(_ENTITIES)}</p>' if text else ""


def literal(text: str) -> str:
    """For buttons, menus and tabs, where "&" would mark a shortcut."""
    return text.replace("&", "&&")


def announce(widget: QWidget, text: str) -> None:
    """Has a screen reader say `text`."""
    from PySide6.QtGui import QAccessible, QAccessibleAnnouncementEvent

    if QAccessible.isActive():
        QAccessible.updateAccessibility(QAccessibleAnnouncementEvent(widget, text))


def label(text: str = "", role: Role = "body", *, wrap: bool = False, selectable: bool = False) -> QLabel:
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setWordWrap(wrap)
    if selectable:
        widget.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    set_role(widget, role)
    return widget


class ElidedLabel(QLabel):
    """One line that ends in "…" rather than widen its layout."""

    def __init__(self, text: str = "", role: Role = "body") -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setText(text)
        set_role(self, role)

    def minimumSizeHint(self) -> QSize:
        return QSize(0, super().minimumSizeHint().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        area = self.contentsRect()
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width() + 1)
        with QPainter(self) as painter:
            painter.drawText(area, self.alignment() | Qt.TextFlag.TextSingleLine, shown)


class IconLabel(QWidget):
    def __init__(self, name: str, colour_token: Token = "muted", size: int = 16) -> None:
        super().__init__()
        self._size = size
        self.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.set_icon(name, colour_token)

    def set_icon(self, name: str, colour_token: Token = "muted") -> None:
        self._icon = theme.icon(name, colour_token)
        self.update()

    def sizeHint(self) -> QSize:
        return QSize(theme.px(self._size), theme.px(self._size))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            self._icon.paint(painter, self.rect())
