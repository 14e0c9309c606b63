"""The files of a draft, each with its cost in tokens."""

from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QFontMetrics
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from radeonchat.ui import theme
from radeonchat.ui.widgets import (
    ElidedLabel,
    IconButton,
    IconLabel,
    clear,
    column,
    label,
    row,
    set_surface,
    set_tooltip,
)


class AttachmentStrip(QScrollArea):
    removed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[list[tuple[str, str]], list[str]] = ([], [])
        self.hide()
        self._row = row()
        content = QWidget()
        content.setLayout(self._row)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setAccessibleName("Attachments")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalScrollBar().rangeChanged.connect(self._fit)
        theme.changed.connect(self._build)

    def show_files(self, costs: list[tuple[str, str]], being_read: list[str]) -> None:
        if (costs, being_read) != self._shown:
            self._shown = costs, being_read
            self._build()

    def _build(self) -> None:
        costs, being_read = self._shown
        clear(self._row)
        for number, (name, cost) in enumerate(costs):
            remove = IconButton("x", f"Remove {name}", partial(self.removed.emit, number), size=12)
            self._row.addWidget(_card(name, cost, remove))
        for name in being_read:
            self._row.addWidget(_card(name, "Reading…"))
        self._row.addStretch(1)
        self._fit()
        self.setVisible(bool(costs or being_read))

    def _fit(self) -> None:
        bar = self.horizontalScrollBar()
        self.setFixedHeight(
            2 * QFontMetrics(theme.font()).height() + 18 + (bar.sizeHint().height() if bar.maximum() else 0)
        )


def _card(name: str, note: str, *buttons: QWidget) -> QFrame:
    card = QFrame()
    set_surface(card, "card")
    set_tooltip(card, name)
    card.setFixedWidth(theme.px(224))
    layout = row(IconLabel("file-text", "accent", 20), margin=8)
    layout.addLayout(column(ElidedLabel(name), label(note, "caption"), spacing=0), 1)
    for widget in buttons:
        layout.addWidget(widget)
    card.setLayout(layout)
    return card
