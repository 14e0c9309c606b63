"""Rows, columns, and the frames that pages are made of."""

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import (
    QApplication,
    QBoxLayout,
    QFrame,
    QHBoxLayout,
    QLayout,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

from radeonchat.ui.widgets.style import set_surface
from radeonchat.ui.widgets.text import IconLabel, label

Item = QWidget | QLayout | None  # None is a stretch


def _fill(layout: QBoxLayout, items: tuple[Item, ...], spacing: int, margin: int) -> None:
    layout.setSpacing(spacing)
    layout.setContentsMargins(margin, margin, margin, margin)
    for item in items:
        if item is None:
            layout.addStretch(1)
        elif isinstance(item, QWidget):
            layout.addWidget(item)
        else:
            layout.addLayout(item)


def row(*items: Item, spacing: int = 8, margin: int = 0) -> QHBoxLayout:
    layout = QHBoxLayout()
    _fill(layout, items, spacing, margin)
    return layout


def column(*items: Item, spacing: int = 8, margin: int = 0) -> QVBoxLayout:
    layout = QVBoxLayout()
    _fill(layout, items, spacing, margin)
    return layout


def clear(layout: QLayout) -> None:
    """Empties a layout and deletes what was in it."""
    while item := layout.takeAt(0):
        if widget := item.widget():
            widget.hide()
            widget.deleteLater()
        elif inner := item.layout():
            clear(inner)


def discard(widget: QWidget, heir: QWidget) -> None:
    """`heir` takes the focus if the widget has it; Qt would hand it on, and scroll to wherever that is."""
    if (focused := QApplication.focusWidget()) and widget.isAncestorOf(focused):
        heir.setFocus()
    widget.hide()
    widget.deleteLater()


def scrolling(content: QWidget | QLayout) -> QScrollArea:
    """Scrolls up and down only."""
    if isinstance(content, QLayout):
        layout, content = content, QWidget()
        content.setLayout(layout)
    area = QScrollArea(widgetResizable=True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    content.setAutoFillBackground(False)
    return area


def resize_within_screen(window: QWidget, size: QSize) -> None:
    window.resize(size.boundedTo(window.screen().availableSize() * 0.92))  # the title bar comes on top


def card(*items: Item) -> QFrame:
    frame = QFrame()
    set_surface(frame, "card")
    frame.setLayout(column(*items, margin=16))
    return frame


def hairline(*, vertical: bool = False) -> QWidget:
    line = QWidget()
    set_surface(line, "hairline")
    (line.setFixedWidth if vertical else line.setFixedHeight)(1)
    return line


def empty_state(icon: str, sentence: str, *buttons: QWidget) -> QWidget:
    text = label(sentence, "muted", wrap=True)
    text.setAlignment(Qt.AlignmentFlag.AlignCenter)
    page = QWidget()
    picture = row(None, IconLabel(icon, size=32), None)
    page.setLayout(column(None, picture, text, row(None, *buttons, None), None, spacing=12, margin=16))
    return page
