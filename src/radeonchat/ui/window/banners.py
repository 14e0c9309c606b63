"""The findings above the composer, and the offer to undo a deletion."""

from collections.abc import Collection, Iterable
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from radeonchat.base.findings import Action, Finding
from radeonchat.ui.widgets import Banner, ElidedLabel, IconLabel, announce, button, column, row, set_surface
from radeonchat.ui.window.notices import in_order

_UNDO_SHOWN_MS = 12_000
_MOST_OF_THE_WINDOW = 0.4


class Banners(QScrollArea):
    action_clicked = Signal(object)  # Finding
    dismissed = Signal(object)  # Finding

    def __init__(self) -> None:
        super().__init__()
        self.shown: dict[Finding, Banner] = {}
        self._column = column()
        self._content = _Content(self)
        self._content.setLayout(self._column)
        self.setWidget(self._content)
        self._content.setAutoFillBackground(False)
        self.setWidgetResizable(True)
        self.setAccessibleName("Notices")
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.hide()

    def show_findings(self, findings: Iterable[Finding], impossible: Collection[Action]) -> None:
        """Those whose action is `impossible` for now are shown without their button."""
        wanted = {f: replace(f, action=None) if f.action in impossible else f for f in in_order(findings)}
        if list(wanted.items()) == [(finding, banner.finding) for finding, banner in self.shown.items()]:
            return
        old, self.shown = self.shown, {}
        for finding, look in wanted.items():
            reusable = finding in old and old[finding].finding == look
            self.shown[finding] = old.pop(finding) if reusable else self._banner(finding, look)
            self._column.addWidget(self.shown[finding])
        for banner in old.values():
            banner.hide()
            banner.deleteLater()
        self.setVisible(bool(wanted))
        self.fit()

    def fit(self) -> None:
        """As tall as the banners, but never so tall as to push the chat out of sight."""
        if not self.shown:
            return
        needed = self._column.heightForWidth(self.viewport().width())
        self.setFixedHeight(max(0, min(needed, round(self.window().height() * _MOST_OF_THE_WINDOW))))

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self.fit()

    def _banner(self, finding: Finding, look: Finding) -> Banner:
        banner = Banner(look, dismissible=True)
        banner.action_clicked.connect(lambda _: self.action_clicked.emit(finding))
        banner.dismissed.connect(partial(self.dismissed.emit, finding))
        announce(self, finding.message)
        return banner


class _Content(QWidget):
    def __init__(self, banners: Banners) -> None:
        super().__init__()
        self._banners = banners

    def event(self, event: QEvent) -> bool:
        handled = super().event(event)
        if event.type() == QEvent.Type.LayoutRequest:  # details were unfolded
            self._banners.fit()
        return handled


class UndoBar(QFrame):
    def __init__(self, undo: QAction) -> None:
        super().__init__()
        set_surface(self, "info")
        self._words = ElidedLabel()
        self.button = button("Undo", undo.trigger)
        undo.triggered.connect(self.hide)
        self._timer = QTimer(self, singleShot=True, interval=_UNDO_SHOWN_MS)
        self._timer.timeout.connect(self.hide)
        layout = row(IconLabel("trash", "accent", 18))
        layout.addWidget(self._words, 1)
        layout.addWidget(self.button)
        layout.setContentsMargins(12, 8, 8, 8)
        self.setLayout(layout)
        self.hide()

    def offer(self, name: str) -> None:
        self._words.setText(f"Deleted “{name}”")
        announce(self, self._words.text())
        self._timer.start()
        self.show()
