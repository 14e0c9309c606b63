"""Shares the window's width between the sidebar, the chat and the panel."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.chat import ChatSession
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.header.top_bar import TopBar
from radeonchat.ui.look import theme
from radeonchat.ui.sidebar.sidebar import Sidebar
from radeonchat.ui.widgets import column, hairline, row
from radeonchat.ui.window.chat_view import ChatView

if TYPE_CHECKING:
    from radeonchat.ui.header.model_picker import ModelPicker
    from radeonchat.ui.panel.side_panel import Page, SidePanel

SIDEBAR_WIDTH, PANEL_WIDTH, HEADER_HEIGHT = 260, 320, 48
_LEAST_CHAT_WIDTH, _LEAST_HEADER_WIDTH = 440, 520


class Frame(QWidget):
    def __init__(
        self, bridge: RuntimeBridge, settings: SettingsStore, session: ChatSession, actions: Actions
    ) -> None:
        super().__init__()
        self.bridge, self._settings, self._session, self._actions = bridge, settings, session, actions
        self._sidebar_insisted = False  # the user opened it although the window is narrow
        self.sidebar = Sidebar(session, settings, actions.new_chat, [actions.models, actions.settings])
        self.header = TopBar(actions)
        self.view = ChatView(bridge, settings, session, actions)
        self.panel: SidePanel | None = None
        self._sidebar_edge, self._panel_edge = hairline(vertical=True), hairline(vertical=True)
        self._body = row(spacing=0)
        self._body.addWidget(self.view, 1)
        self._body.addWidget(self._panel_edge)
        layout = row(self.sidebar, self._sidebar_edge, spacing=0)
        layout.addLayout(column(self.header, hairline(), self._body, spacing=0), 1)
        self.setLayout(layout)
        actions.sidebar.triggered.connect(lambda: self.show_sidebar(self.sidebar.isHidden()))
        actions.panel.triggered.connect(lambda: self.show_panel(not settings.current.panel_open))
        actions.gpu_panel.triggered.connect(lambda: self._toggle_page("gpu"))
        actions.chat_panel.triggered.connect(lambda: self._toggle_page("chat"))
        theme.changed.connect(self.arrange)

    def show_sidebar(self, shown: bool) -> None:
        self._settings.update(sidebar_open=shown)
        if shown and not self._has_room_for_sidebar():
            self._settings.update(panel_open=False)
        self._sidebar_insisted = shown and not self._has_room_for_sidebar()
        self.arrange()

    def show_panel(self, shown: bool) -> None:
        self._settings.update(panel_open=shown)
        self._sidebar_insisted = False
        self.arrange()

    def show_page(self, page: "Page") -> None:
        self.show_panel(True)
        if self.panel:
            self.panel.show_page(page)

    @cached_property
    def picker(self) -> "ModelPicker":
        from radeonchat.ui.header.model_picker import ModelPicker

        picker = ModelPicker(self.bridge, self._actions, self.window())
        picker.model_chosen.connect(self.bridge.app.models.open)
        picker.model_to_adjust.connect(self.adjust_model)
        return picker

    def pick_model(self, words: str = "") -> None:
        self.picker.drop_from(self.header.picker, words)

    def adjust_model(self, path: Path) -> None:
        """Chooses a model without loading it, and shows its settings."""
        if path != self.bridge.state.selected:
            self.bridge.app.models.select(path)
        self.show_page("gpu")

    def regions(self) -> list[QWidget]:
        """In the order in which Tab visits them."""
        return [self.sidebar, self.header, *self.view.regions(), *([self.panel] if self.panel else [])]

    def refresh_options(self) -> None:
        if self.panel:
            self.panel.options.refresh()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.arrange()

    def _toggle_page(self, page: "Page") -> None:
        if self._settings.current.panel_open and self.panel and self.panel.page == page:
            self.show_panel(False)
        else:
            self.show_page(page)

    def _has_room_for_sidebar(self) -> bool:
        panel = PANEL_WIDTH if self._settings.current.panel_open else 0
        return self.width() >= theme.px(SIDEBAR_WIDTH + max(_LEAST_CHAT_WIDTH + panel, _LEAST_HEADER_WIDTH))

    def arrange(self) -> None:
        wanted = self._settings.current
        sidebar = wanted.sidebar_open and (self._sidebar_insisted or self._has_room_for_sidebar())
        if wanted.panel_open and self.panel is None and self.bridge.started:
            from radeonchat.ui.panel.side_panel import SidePanel

            self.panel = SidePanel(self.bridge, self._settings, self._session, self._actions)
            self._body.addWidget(self.panel)
        self.header.setFixedHeight(theme.px(HEADER_HEIGHT))
        self.header.offer_new_chat(not sidebar)
        self.sidebar.setFixedWidth(theme.px(SIDEBAR_WIDTH))
        self.sidebar.setVisible(sidebar)
        self._sidebar_edge.setVisible(sidebar)
        self._panel_edge.setVisible(wanted.panel_open)
        if self.panel:
            self.panel.setFixedWidth(theme.px(PANEL_WIDTH))
            self.panel.setVisible(wanted.panel_open)
