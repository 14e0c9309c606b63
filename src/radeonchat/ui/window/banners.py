"""What stands above the composer: findings, the offer to undo a deletion, and a queued message."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

from msgspec.structs import replace
from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QFrame, QScrollArea, QWidget

from radeonchat.base.findings import Action, Finding
from radeonchat.chat import Draft
from radeonchat.ui.widgets import Banner, ElidedLabel, IconLabel, announce, button, column, row, set_surface

_URGENCY = {"error": 0, "warning": 1, "info": 2}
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
        wanted = {f: replace(f, action=None) if f.action in impossible else f for f in _in_order(findings)}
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


def _in_order(findings: Iterable[Finding]) -> list[Finding]:
    """The most urgent first, and each once: a failed load comes from both the runtime and the chat."""
    unique = {(finding.cause, finding.title): finding for finding in findings}
    ordered = sorted(unique.values(), key=lambda finding: (_URGENCY[finding.severity], not finding.action))
    troubled = any(finding.severity != "info" for finding in ordered)
    # An offer to tune the speed can wait until a problem has been dealt with.
    return [finding for finding in ordered if not (troubled and finding.action == "find_fastest")]


class _Content(QWidget):
    def __init__(self, banners: Banners) -> None:
        super().__init__()
        self._banners = banners

    def event(self, event: QEvent) -> bool:
        handled = super().event(event)
        if event.type() == QEvent.Type.LayoutRequest:  # details were unfolded
            self._banners.fit()
        return handled


class _Bar(QFrame):
    """One line and one button."""

    def __init__(self, icon: str, verb: str, on_click: Callable[[], object]) -> None:
        super().__init__()
        set_surface(self, "info")
        self._words = ElidedLabel()
        layout = row(IconLabel(icon, "accent", 18))
        layout.addWidget(self._words, 1)
        layout.addWidget(button(verb, on_click))
        layout.setContentsMargins(12, 8, 8, 8)
        self.setLayout(layout)
        self.hide()

    def _say(self, words: str) -> None:
        if self.isHidden() or words != self._words.text():
            self._words.setText(words)
            announce(self, words)
            self.show()


class UndoBar(_Bar):
    def __init__(self, undo: QAction) -> None:
        super().__init__("trash", "Undo", undo.trigger)
        undo.triggered.connect(self.hide)
        self._timer = QTimer(self, singleShot=True, interval=_UNDO_SHOWN_MS)
        self._timer.timeout.connect(self.hide)

    def offer(self, name: str) -> None:
        self._timer.start()
        self._say(f"Deleted “{name}”")


class QueuedBar(_Bar):
    def __init__(self, take_back: Callable[[], object]) -> None:
        super().__init__("clock", "Take it back", take_back)

    def show_draft(self, draft: Draft) -> None:
        if draft.empty:
            return self.hide()
        words = " ".join(draft.text[:300].split()) or ", ".join(file.name for file in draft.attachments)
        self._say(f"Sent after this reply: {words}")
