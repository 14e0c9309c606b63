"""A finding on the screen."""

import re
from collections.abc import Collection

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QFrame,
    QPushButton,
    QSizePolicy,
    QWidget,
)

from radeonchat.base.findings import Action, Finding, Severity
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets.buttons import CopyButton, FoldButton, IconButton, button
from radeonchat.ui.widgets.layouts import clear, column, row
from radeonchat.ui.widgets.style import set_surface
from radeonchat.ui.widgets.text import (
    ElidedLabel,
    IconLabel,
    label,
)
from radeonchat.ui.widgets.text_boxes import code_box

SEVERITY_ICONS: dict[Severity, tuple[str, Token]] = {
    "info": ("info", "accent"),
    "warning": ("warning", "warning"),
    "error": ("warning-circle", "error"),
}
ACTION_LABELS: dict[str, str] = {
    "retry": "Try again",
    "refit": "Fit it again",
    "retest": "Retest",
    "grow_context": "Grow the context",
    "pick_template": "Pick a template",
    "pick_vision_model": "Choose a model that can see",
    "enable_game_mode": "Turn on game mode",
    "find_fastest": "Find the fastest",
    "open_engines": "Open engines",
    "open_doctor": "Check this computer",
    "open_models": "Open models",
    "open_tools": "Open tools",
    "continue_tools": "Let it go on",
}
_COMMAND = re.compile(r"`([^`]+)`")  # as a finding's fix marks one


def quote_commands(fix: str) -> str:
    return _COMMAND.sub(r"“\1”", fix)


class Banner(QFrame):
    """A finding: what happened, the one button that fixes it, and folded details to copy.

    `actions` names those that the caller can carry out; None means all of them.
    """

    action_clicked = Signal(str)
    dismissed = Signal()

    def __init__(
        self, finding: Finding, *, dismissible: bool = False, actions: Collection[Action] | None = None
    ) -> None:
        super().__init__()
        self.finding = finding
        set_surface(self, finding.severity)
        self.setAccessibleName(f"{finding.severity.capitalize()}: {finding.message}")
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        words = column(label(finding.title, "strong", wrap=True, selectable=True), spacing=4)
        if finding.fix:
            words.addWidget(label(quote_commands(finding.fix), wrap=True, selectable=True))
        buttons: list[QWidget] = []
        self.action_button: QPushButton | None = None
        if (action := finding.action) and (actions is None or action in actions):
            self.action_button = button(ACTION_LABELS[action], lambda: self.action_clicked.emit(action))
            buttons.append(self.action_button)
        elif command := _COMMAND.search(finding.fix):
            copy = CopyButton(lambda: command[1], "Copy the command")
            buttons += [ElidedLabel(command[1], "code"), copy]
        details = self._details(finding.detail) if finding.detail else None
        if details:
            buttons.append(FoldButton("Details", details))
        if buttons:
            words.addSpacing(4)
            words.addLayout(row(*buttons, None))
        if details:
            words.addWidget(details)
        layout = row(column(IconLabel(*SEVERITY_ICONS[finding.severity], size=18), None), margin=12)
        layout.addLayout(words, 1)
        if dismissible:
            close = IconButton("x", "Dismiss", self.dismissed.emit, size=12)
            layout.addWidget(close, alignment=Qt.AlignmentFlag.AlignTop)
        self.setLayout(layout)

    @staticmethod
    def _details(text: str) -> QWidget:
        box = code_box(text)
        box.setMaximumHeight(theme.px(120))
        details = QWidget()
        details.setLayout(row(box, column(CopyButton(lambda: text, "Copy the details"), None), spacing=4))
        return details


class BannerSlot(QWidget):
    """Holds one banner or none. A finding gets its button only if that is among the `actions`."""

    action_clicked = Signal(str)

    def __init__(self, *actions: Action) -> None:
        super().__init__()
        self._actions = actions
        self.finding: Finding | None = None
        self._layout = column()
        self.setLayout(self._layout)
        self.hide()

    def show_finding(self, finding: Finding | None) -> None:
        if finding != self.finding:
            self.finding = finding
            clear(self._layout)
            if finding:
                banner = Banner(finding, actions=self._actions)
                self._layout.addWidget(banner)
                banner.action_clicked.connect(self.action_clicked)
            self.setVisible(finding is not None)
