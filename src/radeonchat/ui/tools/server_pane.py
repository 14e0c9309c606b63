"""One server on the Tools page: its command, its state, its tools and its log."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace
from PySide6.QtWidgets import QCheckBox, QHeaderView, QTabWidget, QTreeWidget, QTreeWidgetItem, QWidget

from radeonchat.base.jobs import Job
from radeonchat.tools import Server, Tool, Toolbox
from radeonchat.ui.tools.adding import WARNING
from radeonchat.ui.tools.plain_text import TextBox, one_line, visible
from radeonchat.ui.widgets import (
    BannerSlot,
    ElidedLabel,
    Role,
    button,
    code_box,
    column,
    confirm,
    label,
    primary_button,
    row,
    set_bare,
    set_role,
    set_tooltip,
    tooltip,
)

STATES: dict[str, tuple[str, Role]] = {
    "new": ("Not allowed yet", "warning"),
    "off": ("Off", "muted"),
    "idle": ("Starting…", "muted"),
    "starting": ("Starting…", "muted"),
    "ready": ("Running", "ok"),
    "failed": ("Failed", "error"),
}


class ServerPane(QWidget):
    def __init__(self, toolbox: Toolbox, follow: Callable[[Job[Any]], None]) -> None:
        """`follow` is given each change that the user makes."""
        super().__init__()
        self._toolbox, self._follow = toolbox, follow
        self._server: Server | None = None
        self._allowed: list[bool] = []
        self._log_text = ""
        self._name, self.state = ElidedLabel("", "heading"), label()
        self.command = TextBox("Command", 12)
        self._warning = label(f"This is what it will run or contact. {WARNING}", wrap=True)
        self._banner = BannerSlot()
        self.allow = primary_button("Allow and start", self._change(lambda it: toolbox.approve(it.config)))
        self.restart = button("Restart", self._change(lambda it: toolbox.start([it.name], again=True)))
        self.switch = button("", self._change(lambda it: toolbox.switch(it.name, on=it.state == "off")))
        self.remove = button("Remove", self._remove)
        set_role(self.remove, "danger")
        self.tools = QTreeWidget(columnCount=3)
        self.tools.setRootIsDecorated(False)
        self.tools.setHeaderHidden(True)
        self.tools.setAccessibleName("Tools")
        self.tools.setSelectionMode(QTreeWidget.SelectionMode.NoSelection)
        self.tools.header().setStretchLastSection(False)
        self.tools.header().setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        self.tools.header().setSectionResizeMode(1, QHeaderView.ResizeMode.Stretch)
        self.log = code_box(name="Log")
        self.log.setPlaceholderText("It has printed nothing.")
        self._tabs = QTabWidget()
        for view, title in ((self.tools, "Tools"), (self.log, "Log")):
            set_bare(view)
            self._tabs.addTab(view, title)
        buttons = row(self.allow, self.restart, self.switch, None, self.remove)
        layout = column(
            row(self._name, self.state, None, spacing=12), self.command, self._warning, self._banner, buttons
        )
        layout.addWidget(self._tabs, 1)
        self.setLayout(layout)

    def show_server(self, server: Server) -> None:
        allowed = [self._toolbox.always_allows(tool) for tool in server.tools]
        if (server, allowed) != (self._server, self._allowed):
            self._server, self._allowed = server, allowed
            self._show(server)
        if (text := self._toolbox.log(server.name)) != self._log_text:
            bar, self._log_text = self.log.verticalScrollBar(), text
            place = None if bar.value() == bar.maximum() else bar.value()
            self.log.setPlainText(text[-20_000:])
            bar.setValue(bar.maximum() if place is None else place)

    def _show(self, server: Server) -> None:
        self._name.setText(one_line(server.name))
        words, role = STATES[server.state]
        self.state.setText(words)
        set_role(self.state, role)
        # Keys are spelled out only while the user has to judge them.
        self.command.set_text(
            visible(server.config.launch if server.state == "new" else server.config.masked().launch)
        )
        for widget in (self._warning, self.allow):
            widget.setVisible(server.state == "new")
        self.restart.setVisible(server.state not in ("new", "off"))
        self.switch.setText("Turn on" if server.state == "off" else "Turn off")
        self._banner.show_finding(server.finding and replace(server.finding, detail=""))
        self._tabs.setTabText(0, f"Tools ({len(server.tools)})" if server.tools else "Tools")
        self._tabs.setCurrentWidget(self.log if server.state == "failed" else self.tools)
        self.tools.clear()
        for tool, allowed in zip(server.tools, self._allowed, strict=True):
            item = QTreeWidgetItem(self.tools, [one_line(tool.name, 48), one_line(tool.description)])
            item.setToolTip(1, tooltip(visible(tool.description[:2000])))
            if allowed:
                ask = QCheckBox("Always allowed")
                ask.setChecked(True)
                ask.clicked.connect(self._change(partial(self._revoke, tool)))
                ask.setAccessibleName(f"{tool.name} is always allowed")
                set_tooltip(ask, "Clear this to be asked again")
                self.tools.setItemWidget(item, 2, ask)

    def _revoke(self, tool: Tool, _server: Server) -> Job[None]:
        return self._toolbox.allow_always(tool, allowed=False)

    def _remove(self) -> None:
        if server := self._server:
            question = f"Remove {one_line(server.name)} for good? Its command and its keys go with it."
            confirm(
                self,
                "Remove the server",
                question,
                "Remove",
                lambda: self._follow(self._toolbox.remove(server.name)),
            )

    def _change(self, change: Callable[[Server], Job[Any]]) -> Callable[[], None]:
        def carry_out() -> None:
            if self._server:
                self._follow(change(self._server))

        return carry_out
