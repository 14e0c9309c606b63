"""One backend on the Engines page: where it stands, and what can be done about it."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.base.text import format_bytes
from radeonchat.engines import STATE_NAMES, BackendStatus
from radeonchat.ui import widgets
from radeonchat.ui.theme import Token
from radeonchat.ui.widgets import IconLabel, Role, button, column, label, row

_PURPOSES = {
    "vulkan": "Works on nearly every GPU, with the ordinary graphics driver.",
    "rocm": "AMD's own software. On the cards that it supports, it can be faster.",
    "cpu": "Needs no GPU. The slowest, and the last resort.",
}
_LOOKS: dict[str, tuple[str, Token, Role]] = {
    "ready": ("check-circle", "ok", "ok"),
    "installable": ("download-simple", "accent", "body"),
    "buildable": ("wrench", "accent", "body"),
    "unavailable": ("prohibit", "muted", "muted"),
    "failed": ("warning-circle", "error", "error"),
}


class BackendCard(QFrame):
    asked = Signal(str, str)  # "install", "from_file", "build" or "remove", and the backend

    def __init__(self, status: BackendStatus, tested: bool, problem: Finding | None) -> None:
        """`problem` is what its self-test found, if it was `tested`."""
        super().__init__()
        self.status = status
        self.buttons: dict[str, QWidget] = {}
        widgets.set_surface(self, "card")
        name = BACKEND_NAMES[status.backend]
        failed = status.state == "ready" and problem is not None
        icon, colour, role = _LOOKS["failed" if failed else status.state]
        state = STATE_NAMES[status.state]
        if status.state == "ready" and tested:
            state = "Failed its test" if failed else "Passed its test"
        self.setAccessibleName(f"{name}: {state}")
        layout = column(
            row(label(name, "heading"), None, IconLabel(icon, colour), label(state, role), spacing=4),
            label(_PURPOSES[status.backend], "muted", wrap=True),
            spacing=4,
            margin=16,
        )
        summary = label(
            widgets.quote_commands(self._summary(problem if failed else None)), wrap=True, selectable=True
        )
        widgets.set_tooltip(summary, str(status.engine.folder) if status.engine else "")
        layout.addWidget(summary)
        if actions := self._actions():
            layout.addSpacing(4)
            layout.addLayout(row(*actions, None))
        self.setLayout(layout)

    def _summary(self, problem: Finding | None) -> str:
        status = self.status
        if status.state == "unavailable" and status.reason:
            return status.reason.message
        if status.state == "buildable":
            return f"{status.summary} With ROCm's development tools, you can build an engine that has them."
        return " ".join([status.summary, *(one.message for one in (problem, *status.notes) if one)])

    def _actions(self) -> list[QWidget]:
        status = self.status
        offered: list[tuple[str, str, bool]] = []
        if status.state == "installable":
            offered.append(("install", "Install", True))
        if status.state != "unavailable" and (status.backend != "cpu" or status.state != "ready"):
            offered.append(("build", "Build from source", status.state == "buildable"))
            offered.append(("from_file", "Install from a file…", False))
        if status.removable_bytes:
            offered.append(("remove", f"Remove ({format_bytes(status.removable_bytes)})", False))
        for action, text, main in offered:
            widget = (widgets.primary_button if main else button)(text)
            widget.clicked.connect(lambda _=False, action=action: self.asked.emit(action, status.backend))
            widget.setAccessibleName(f"{BACKEND_NAMES[status.backend]}: {text}")
            self.buttons[action] = widget
        return list(self.buttons.values())
