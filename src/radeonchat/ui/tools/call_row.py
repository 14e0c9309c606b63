"""A tool call and its result, folded to one line of the transcript."""

from functools import cached_property

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from radeonchat.chat import CUT_NOTE, ChatMessage, arguments_of
from radeonchat.inference import ToolCall
from radeonchat.ui.tools.plain_text import TextBox, arguments_text, one_line
from radeonchat.ui.widgets import (
    CopyButton,
    ElidedLabel,
    FoldButton,
    Role,
    column,
    label,
    literal,
    row,
    set_role,
)

_OUTCOMES: dict[str | None, tuple[str, Role]] = {
    None: ("Waiting…", "muted"),
    "done": ("", "muted"),
    "failed": ("Failed", "error"),
    "denied": ("Denied", "warning"),
    "interrupted": ("Interrupted", "warning"),
}


class CallRow(QWidget):
    toggled = Signal()  # whoever keeps the row's state then calls `show_call` again

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.fold = FoldButton("")
        self.fold.clicked.connect(self.toggled)
        self._summary, self.outcome = ElidedLabel("", "caption"), label()
        header = row(self.fold)
        header.addWidget(self._summary, 1)
        header.addWidget(self.outcome)
        self._column = column(header, spacing=4)
        self.setLayout(self._column)
        self._was_open = False

    def show_call(self, call: ToolCall, message: ChatMessage, is_open: bool = False) -> None:
        """`message` is the call's result."""
        name = one_line(call.name, 48) or "Tool"
        self.fold.setText(literal(f"Used {name}" if message.tool_outcome == "done" else name))
        self.fold.setChecked(is_open)
        values = ", ".join(f"{key}: {value}" for key, value in (arguments_of(call) or {}).items())
        self._summary.setText(one_line(" · ".join(filter(None, (message.tool_server, values)))))
        words, role = _OUTCOMES[message.tool_outcome]
        if not words and message.text.endswith(CUT_NOTE):
            words, role = "Result cut short", "warning"
        self.outcome.setText(words)
        set_role(self.outcome, role)
        self.setAccessibleName(f"Tool call {name}. {words}".strip())
        if is_open:
            self.details.arguments.set_text(arguments_text(call))
            self.details.result.set_text(message.text)
        self._was_open |= is_open
        if self._was_open:
            self.details.setVisible(is_open)

    @cached_property
    def details(self) -> "_Details":
        details = _Details()
        self._column.addWidget(details)
        return details

    def fit(self, width: int) -> int:
        if self.fold.isChecked() and self._was_open:
            self.details.fit(width)
        self._column.invalidate()
        return self._column.sizeHint().height()


class _Details(QWidget):
    _INDENT = 24

    def __init__(self) -> None:
        super().__init__()
        self.arguments, self.result = TextBox("Arguments", 8), TextBox("Result", 16)
        heading = row(
            label("Result", "section"), None, CopyButton(self.result.toPlainText, "Copy the result", size=12)
        )
        self._column = column(label("Arguments", "section"), self.arguments, heading, self.result, spacing=4)
        self._column.setContentsMargins(self._INDENT, 0, 0, 4)
        self.setLayout(self._column)

    def fit(self, width: int) -> None:
        for box in (self.arguments, self.result):
            box.fit(width - self._INDENT)
        self._column.invalidate()
        self.updateGeometry()
