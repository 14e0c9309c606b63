"""The Tools page: the user's MCP servers, and the ways to add one."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from PySide6.QtCore import QEvent, Qt, QTimer, QUrl
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QDialog, QListWidget, QListWidgetItem, QStackedWidget, QWidget

from radeonchat.base.findings import Finding
from radeonchat.base.jobs import Job
from radeonchat.chat import ChatSession
from radeonchat.tools import ServerConfig, config_path, other_apps
from radeonchat.ui.background import run_in_background, when_done
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.tools.adding import AddDialog
from radeonchat.ui.tools.plain_text import one_line
from radeonchat.ui.tools.server_pane import STATES, ServerPane
from radeonchat.ui.widgets import Banner, button, clear, column, empty_state, label, primary_button, row

_REFRESH_MS = 300
_MOST_BANNERS = 2
_ICONS: dict[str, tuple[str, Token]] = {
    "new": ("question", "warning"),
    "off": ("prohibit", "muted"),
    "ready": ("check-circle", "ok"),
    "failed": ("warning-circle", "error"),
}


class ToolsDialog(QDialog):
    def __init__(self, session: ChatSession, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._toolbox = session.toolbox
        self._listed: list[tuple[str, str]] = []
        self._problems: tuple[Finding, ...] = ()
        self._failure: tuple[Finding, ...] = ()
        self._wanted = ""  # the server to select once it is listed
        self.setWindowTitle("Tools")
        self.servers = QListWidget()
        self.servers.setAccessibleName("Servers")
        self.servers.setFixedWidth(theme.px(190))
        self.servers.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.servers.currentRowChanged.connect(lambda _: self._show_selected())
        self.pane, both = ServerPane(self._toolbox, self._follow), QWidget()
        both.setLayout(row(self.servers, self.pane, spacing=16))
        self._pages = QStackedWidget()
        self._pages.addWidget(
            empty_state("wrench", "No servers yet. Nothing runs or goes online until you add one.")
        )
        self._pages.addWidget(both)
        self._banners, self._imports = column(), row()
        self._edit = button("Edit mcp.json", self._open_file, flat=True)
        about = "MCP servers let a model use files, git or the web. Pick a chat's tools in its message box."
        layout = column(label(about, "muted", wrap=True), self._banners, spacing=12, margin=16)
        layout.addWidget(self._pages, 1)
        add = primary_button("Add a server…", self._add, icon="plus")
        layout.addLayout(row(add, self._imports, None, self._edit, button("Close", self.accept)))
        self.setLayout(layout)
        self.resize(theme.px(800), theme.px(560))
        timer = QTimer(self, interval=_REFRESH_MS)
        timer.timeout.connect(self.refresh)
        timer.start()
        run_in_background(self, other_apps, self._offer_imports)
        self._follow(self._toolbox.reload())
        self.refresh()

    def changeEvent(self, event: QEvent) -> None:
        super().changeEvent(event)
        if event.type() == QEvent.Type.ActivationChange and self.isActiveWindow():
            self._toolbox.reload()  # the file may have been edited meanwhile

    def refresh(self) -> None:
        servers = self._toolbox.servers
        listed: list[tuple[str, str]] = [(server.name, server.state) for server in servers]
        if listed != self._listed:
            self._fill(listed)
            if idle := [name for name, state in listed if state == "idle"]:
                self._toolbox.start(idle)
        if (problems := (*self._failure, *self._toolbox.config_findings)[:_MOST_BANNERS]) != self._problems:
            self._problems = problems
            clear(self._banners)
            for problem in problems:
                self._banners.addWidget(Banner(problem, actions=()))
        self._pages.setCurrentIndex(int(bool(servers)))
        self._edit.setVisible(bool(servers or problems))
        self._show_selected()

    def _fill(self, listed: list[tuple[str, str]]) -> None:
        names, before = [name for name, _ in listed], self._selected
        wanted, self._listed = self._wanted if self._wanted in names else before, listed
        self._wanted = "" if self._wanted in names else self._wanted
        self.servers.clear()
        for name, state in listed:
            item = QListWidgetItem(theme.icon(*_ICONS.get(state, ("circle-dashed", "muted"))), one_line(name))
            item.setData(Qt.ItemDataRole.AccessibleDescriptionRole, STATES[state][0])
            self.servers.addItem(item)
        self.servers.setCurrentRow(names.index(wanted) if wanted in names else 0)

    @property
    def _selected(self) -> str:
        place = self.servers.currentRow()
        return self._listed[place][0] if 0 <= place < len(self._listed) else ""

    def _show_selected(self) -> None:
        for server in self._toolbox.servers:
            if server.name == self._selected:
                self.pane.show_server(server)

    def _follow(self, job: Job[Any]) -> None:
        def ended(*problems: Finding) -> None:
            self._failure = problems
            self.refresh()

        when_done(self, job, lambda _: ended(), ended)

    def _offer_imports(self, apps: dict[str, list[ServerConfig]]) -> None:
        for app, offered in apps.items():
            self._imports.addWidget(button(f"From {app}…", partial(self._add, app, offered)))

    def _add(self, app: str = "", offered: Sequence[ServerConfig] = ()) -> None:
        dialog = AddDialog([name for name, _ in self._listed], self, app, offered)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.chosen.connect(self._added)
        dialog.open()

    def _added(self, configs: list[ServerConfig]) -> None:
        self._wanted = configs[0].name
        self._follow(self._toolbox.add(configs))

    def _open_file(self) -> None:
        if not QDesktopServices.openUrl(QUrl.fromLocalFile(config_path())):
            advice = f"Open {config_path()} in a text editor."
            self._failure = (Finding("file_error", advice, severity="info"),)
