"""What the API's pages share."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QHBoxLayout, QLayout, QScrollArea, QWidget

from radeonchat.base.findings import Action, Finding
from radeonchat.ui import theme
from radeonchat.ui.widgets import Banner, Item, clear, column, label, row, set_bare

_ACTIONS: tuple[Action, ...] = ("grow_context",)


def named(name: str, *items: Item) -> QHBoxLayout:
    """A row that begins with a name, in a column of names."""
    title = label(name, "muted")
    title.setFixedWidth(theme.px(96))
    return row(title, *items)


def scrolling(content: QLayout) -> QScrollArea:
    area, inside = QScrollArea(widgetResizable=True), QWidget()
    area.setFrameShape(QFrame.Shape.NoFrame)
    set_bare(area)
    inside.setLayout(content)
    area.setWidget(inside)
    inside.setAutoFillBackground(False)
    return area


class BannerSlot(QWidget):
    """Holds one banner or none."""

    action_clicked = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.finding: Finding | None = None
        self._layout = column()
        self.setLayout(self._layout)
        self.hide()

    def show_finding(self, finding: Finding | None) -> None:
        if finding != self.finding:
            self.finding = finding
            clear(self._layout)
            if finding:
                banner = Banner(finding, actions=_ACTIONS)
                self._layout.addWidget(banner)
                banner.action_clicked.connect(self.action_clicked)
            self.setVisible(finding is not None)
