"""One backend on the Engines page: where it stands, and what can be done about it."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QFrame, QWidget

from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.base.text import format_bytes
from radeonchat.engines import STATE_NAMES, BackendStatus
from radeonchat.ui import widgets
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import IconLabel, Role, button, column, label, row

_PURPOSES = {
    "vulkan": "Works on nearly every GPU, with the ordinary graphics driver.",
    "rocm": "AMD's own software. On the cards that it supports, it can be faster.",
    "cpu": "Needs no GPU. The slowest, and the last resort.",
}
_LOOKS: dict[str, tuple[str, Token, Role]] = {
    "passed": ("check-circle", "ok", "ok"),
    "untested": ("circle-dashed", "muted", "body"),
    "no_gpu": ("warning", "warning", "warning"),
    "needs_permission": ("lock-simple", "warning", "warning"),
    "installable": ("download-simple", "accent", "body"),
    "buildable": ("wrench", "accent", "body"),
    "unavailable": ("prohibit", "muted", "muted"),
    "failed": ("warning-circle", "error", "error"),
}


class BackendCard(QFrame):
    asked = Signal(str, str)  # "install", "from_file", "build" or "remove", and the backend

    def __init__(self, status: BackendStatus, needed: bool) -> None:
        """`needed` marks the page's one main step."""
        super().__init__()
        self.status, self._needed = status, needed
        self.buttons: dict[str, QWidget] = {}
        widgets.set_surface(self, "card")
        name, state = BACKEND_NAMES[status.backend], STATE_NAMES[status.state]
        icon, colour, role = _LOOKS[status.state]
        self.setAccessibleName(f"{name}: {state}")
        layout = column(
            row(label(name, "heading"), None, IconLabel(icon, colour), label(state, role), spacing=4),
            label(_PURPOSES[status.backend], "muted", wrap=True),
            spacing=4,
            margin=16,
        )
        summary = label(widgets.quote_commands(self._summary()), wrap=True, selectable=True)
        widgets.set_tooltip(summary, str(status.engine.folder) if status.engine else "")
        layout.addWidget(summary)
        if actions := self._actions():
            layout.addSpacing(4)
            layout.addLayout(row(*actions, None))
        self.setLayout(layout)

    def _summary(self) -> str:
        status = self.status
        if status.state == "installable":
            return status.summary
        if status.state == "buildable":
            return f"{status.summary} With ROCm's development tools, you can build an engine that has them."
        problems = [one.message for one in (status.reason, *status.notes) if one]
        return " ".join([status.summary, *problems] if status.engine else problems)

    def _actions(self) -> list[QWidget]:
        status = self.status
        offered: list[tuple[str, str, bool]] = []
        if status.state == "installable":
            offered.append(("install", "Install", self._needed))
        # Another engine would meet the same driver, permission or card.
        if status.state in ("installable", "buildable", "failed") or (
            status.usable and status.backend != "cpu"
        ):
            offered.append(("build", "Build from source", False))
            offered.append(("from_file", "Install from a file…", False))
        if status.removable_bytes:
            offered.append(("remove", f"Remove ({format_bytes(status.removable_bytes)})", False))
        for action, text, main in offered:
            widget = (widgets.primary_button if main else button)(text)
            widget.clicked.connect(lambda _=False, action=action: self.asked.emit(action, status.backend))
            widget.setAccessibleName(f"{BACKEND_NAMES[status.backend]}: {text}")
            self.buttons[action] = widget
        return list(self.buttons.values())
