"""Asks the user before a tool runs."""

from functools import partial

from PySide6.QtCore import QTimer
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame

from radeonchat.chat import ChatSession
from radeonchat.ui.tools.plain_text import TextBox, arguments_text, one_line
from radeonchat.ui.widgets import (
    IconLabel,
    announce,
    button,
    column,
    label,
    primary_button,
    row,
    set_surface,
    set_tooltip,
)

ARMING_MS = 400  # so that a double click cannot also allow the call that comes next
_MOST_LINES = 8


class ConsentCard(QFrame):
    """It stands outside the transcript, so no text of a model or a tool can pass for it."""

    def __init__(self, session: ChatSession) -> None:
        super().__init__()
        self._session = session
        self._shown: object = None
        set_surface(self, "info")
        self.question = label(role="strong", wrap=True)
        self.changed = label(
            "This tool has changed since you allowed it, so it asks again.", "warning", wrap=True
        )
        self.arguments = TextBox("Arguments", _MOST_LINES)
        self._more = label("There is more: scroll to read all of the arguments.", "caption")
        self.once = primary_button("Allow once", partial(session.decide, "once"))
        self.always = button("Always allow this tool", partial(session.decide, "always"))
        self.deny = button("Deny", partial(session.decide, "deny"))
        self._arming = QTimer(self, singleShot=True, interval=ARMING_MS)
        self._arming.timeout.connect(partial(self._arm, True))
        heading = row(IconLabel("wrench", "accent", 18))
        heading.addWidget(self.question, 1)
        buttons = row(self.once, self.always, self.deny, None)
        self.setLayout(column(heading, self.changed, self.arguments, self._more, buttons, margin=12))
        self.hide()

    def refresh(self) -> None:
        approval = self._session.approval
        self.setVisible(approval is not None)
        shown, self._shown = self._shown, approval
        if approval is None or approval == shown:
            return
        tool, call = approval
        self.question.setText(f"The model wants to run “{one_line(tool.name)}” on “{one_line(tool.server)}”.")
        set_tooltip(self.question, f"The server says: {one_line(tool.description, 600)}")
        self.changed.setVisible(self._session.toolbox.has_changed(tool))
        self.arguments.set_text(arguments_text(call))
        self._show_more()
        self.setAccessibleName(self.question.text())
        announce(self, self.question.text())
        self._arm(False)
        self._arming.start()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._show_more()

    def _show_more(self) -> None:
        self._more.setVisible(self.arguments.lines_at(self.arguments.width()) > _MOST_LINES)

    def _arm(self, armed: bool) -> None:
        self.once.setEnabled(armed)
        self.always.setEnabled(armed)
