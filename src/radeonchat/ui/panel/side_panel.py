"""The panel's two tabs. It is built, and imported, when it is first opened."""

from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QTabWidget, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.chat import ChatSession
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.panel.fit import FitPanel
from radeonchat.ui.panel.live import LivePanel
from radeonchat.ui.panel.options_panel import OptionsPanel
from radeonchat.ui.widgets import column, hairline, row, scrolling

Page = Literal["gpu", "chat"]


class SidePanel(QTabWidget):
    def __init__(
        self, bridge: RuntimeBridge, settings: SettingsStore, session: ChatSession, actions: Actions
    ) -> None:
        super().__init__()
        self.setAccessibleName("Model and chat settings")
        self.tabBar().setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.fit = FitPanel(bridge, settings)
        self.fit.open_engines.connect(actions.engines.trigger)
        self.options = OptionsPanel(session, actions.template)
        gpu = column(row(self.fit, margin=16), hairline(), LivePanel(bridge), None, spacing=0)
        page = QWidget()
        page.setLayout(column(scrolling(gpu), self.fit.buttons, spacing=0))
        self.addTab(page, "GPU and memory")
        self.addTab(scrolling(self.options), "This chat")

    @property
    def page(self) -> Page:
        return "chat" if self.currentIndex() else "gpu"

    def show_page(self, page: Page) -> None:
        self.setCurrentIndex(int(page == "chat"))
