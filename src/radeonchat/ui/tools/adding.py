"""Adds servers from a pasted snippet or from another app, after showing what each would run."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace
from PySide6.QtCore import Signal
from PySide6.QtWidgets import QCheckBox, QDialog, QWidget

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.tools import ServerConfig, parse_servers
from radeonchat.ui.look import theme
from radeonchat.ui.tools.plain_text import TextBox, one_line, visible
from radeonchat.ui.widgets import (
    WrappingBox,
    button,
    clear,
    column,
    label,
    literal,
    primary_button,
    row,
    scrolling,
    set_role,
)

WARNING = "A server is a program that runs with all of your rights. Add only those that you trust."
_EXAMPLE = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'


class AddDialog(QDialog):
    chosen = Signal(object)  # list[ServerConfig]

    def __init__(
        self, taken: Collection[str], parent: QWidget, app: str = "", offered: Sequence[ServerConfig] = ()
    ) -> None:
        """With an `app`, it offers that app's servers in place of a box to paste into."""
        super().__init__(parent)
        self._taken = taken
        self.boxes: list[tuple[QCheckBox, ServerConfig]] = []
        self.setWindowTitle(f"Import from {app}" if app else "Add a tool server")
        self.snippet = WrappingBox(placeholderText=_EXAMPLE)
        self.snippet.setAccessibleName("Snippet")
        self.snippet.setTabChangesFocus(True)
        self.snippet.setFixedHeight(theme.px(130))
        self.snippet.textChanged.connect(self._read)
        set_role(self.snippet, "code")
        self._preview = column(spacing=4)
        self.add = primary_button("Add and start", self._accept)
        about = (
            f"Choose which of {app}'s servers to use here."
            if app
            else "Paste the JSON from the server's instructions."
        )
        layout = column(label(about, wrap=True), self.snippet, spacing=12, margin=16)
        layout.addWidget(scrolling(self._preview), 1)
        layout.addWidget(label(WARNING, "muted", wrap=True))
        layout.addLayout(row(None, button("Cancel", self.reject), self.add))
        self.setLayout(layout)
        self.snippet.setHidden(bool(app))
        self.resize(theme.px(620), theme.px(480))
        self._show(offered, ())

    def _read(self) -> None:
        try:
            self._show(*parse_servers(self.snippet.toPlainText(), "The snippet"))
        except RadeonChatError as error:
            self._show((), (error.finding,))

    def _show(self, configs: Sequence[ServerConfig], problems: Sequence[Finding]) -> None:
        clear(self._preview)
        self.boxes = []
        for problem in problems:
            self._preview.addWidget(label(problem.message, "error", wrap=True))
        for config in configs:
            replaces = config.name in self._taken
            does = "connects to" if config.url else "runs"
            name = one_line(config.name, 40) + (" (in place of yours)" if replaces else "")
            box, command = QCheckBox(literal(f"{name} {does}:")), TextBox("Command", 200)
            box.setChecked(not self.snippet.isHidden() or not (replaces or config.disabled))
            box.toggled.connect(self._allow_adding)
            command.set_text(visible(config.launch))
            self._preview.addWidget(box)
            self._preview.addWidget(command)
            self.boxes.append((box, config))
        self._preview.addStretch(1)
        self._allow_adding()

    def _allow_adding(self) -> None:
        self.add.setEnabled(any(box.isChecked() for box, _ in self.boxes))

    def _accept(self) -> None:
        self.chosen.emit([replace(config, disabled=False) for box, config in self.boxes if box.isChecked()])
        self.accept()
