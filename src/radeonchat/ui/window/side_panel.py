"""The panel on the right. A newcomer never opens it, so it is built, and imported, on first use."""

from typing import Literal

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QScrollArea, QTabWidget, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.chat import ChatSession
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.fit import FitPanel
from radeonchat.ui.machine import LivePanel
from radeonchat.ui.widgets import column, hairline, row
from radeonchat.ui.window.actions import Actions
from radeonchat.ui.window.options_panel import OptionsPanel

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
        self.options = OptionsPanel(session, bridge.runtime, actions.template)
        gpu = QWidget()
        gpu.setLayout(column(row(self.fit, margin=16), hairline(), LivePanel(bridge), None, spacing=0))
        page = QWidget()
        page.setLayout(column(_scrolling(gpu), self.fit.buttons, spacing=0))
        self.addTab(page, "GPU and memory")
        self.addTab(_scrolling(self.options), "This chat")

    @property
    def page(self) -> Page:
        return "chat" if self.currentIndex() else "gpu"

    def show_page(self, page: Page) -> None:
        self.setCurrentIndex(int(page == "chat"))


def _scrolling(content: QWidget) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setWidget(content)
    content.setAutoFillBackground(False)
    return area
