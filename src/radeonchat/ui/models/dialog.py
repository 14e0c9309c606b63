"""The Models dialog: the library, Get models, and the downloads beneath both."""

from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QDialog, QTabWidget, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.look import theme
from radeonchat.ui.models.download_list import DownloadList
from radeonchat.ui.models.feeds import DownloadFeed
from radeonchat.ui.models.hub_page import HubPage
from radeonchat.ui.models.library_page import LibraryPage
from radeonchat.ui.widgets import column


class ModelsDialog(QDialog):
    model_chosen = Signal(object)  # Path
    model_to_adjust = Signal(object)  # Path: to be selected, but not loaded

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.setWindowTitle("Models")
        self.library = LibraryPage(bridge, settings)
        self.hub = HubPage(bridge, settings)
        self.downloads = DownloadList(DownloadFeed.of(bridge, settings))
        self.tabs = QTabWidget()
        self.tabs.addTab(self.library, "On this computer")
        self.tabs.addTab(self.hub, "Get models")
        layout = column(self.tabs, self.downloads, spacing=12, margin=16)
        layout.setStretch(0, 1)
        self.setLayout(layout)
        self.resize(theme.px(1000), theme.px(560))
        self.library.search.setFocus()
        self.library.model_chosen.connect(self._choose)
        self.library.wants_more.connect(self.show_hub)
        self.library.model_to_adjust.connect(self.model_to_adjust)
        self.library.model_to_adjust.connect(self.accept)
        self.library.wants_replacement.connect(self.show_hub)
        self.library.wants_replacement.connect(self.hub.look_up)
        self.downloads.model_chosen.connect(self._choose)

    def show_hub(self) -> None:
        self.tabs.setCurrentWidget(self.hub)
        self.hub.search.setFocus()

    def _choose(self, path: Path) -> None:
        self.model_chosen.emit(path)
        self.accept()
