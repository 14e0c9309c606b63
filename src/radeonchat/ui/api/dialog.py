"""The API's switch and address, above its three pages."""

from typing import Any

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QCheckBox, QDialog, QTabWidget, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.server import ApiService
from radeonchat.ui.api.connect_page import ConnectPage
from radeonchat.ui.api.requests_page import RequestsPage
from radeonchat.ui.api.rows import named
from radeonchat.ui.api.settings_page import SettingsPage
from radeonchat.ui.background import run_in_background
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import BannerSlot, CopyButton, ElidedLabel, button, card, column, row

_REFRESH_MS = 500


class ApiDialog(QDialog):
    def __init__(self, service: ApiService, settings: SettingsStore, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._service, self._settings = service, settings
        self.setWindowTitle("API server")
        self._banner = BannerSlot()
        self.connecting = ConnectPage(service, settings)
        self.recent = RequestsPage()
        self.options = SettingsPage(settings, self._restart_with)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.connecting, "Connect a program")
        self.tabs.addTab(self.recent, "Recent requests")
        self.tabs.addTab(self.options, "Settings")
        self.tabs.setCurrentWidget(self.recent if service.recent else self.connecting)
        layout = column(self._controls(), self._banner, spacing=12, margin=16)
        layout.addWidget(self.tabs, 1)
        layout.addLayout(row(None, button("Close", self._close)))
        self.setLayout(layout)
        self.resize(theme.px(800), theme.px(640))
        timer = QTimer(self, interval=_REFRESH_MS)
        timer.timeout.connect(self._refresh)
        timer.start()
        self._refresh()

    def _controls(self) -> QWidget:
        self.switch = QCheckBox("Let other programs use the model, as they would OpenAI, Anthropic or Ollama")
        self.switch.setChecked(self._settings.current.api_enabled)
        self.switch.toggled.connect(lambda on: self._restart_with(api_enabled=on))
        self.address = ElidedLabel(role="code")
        self.address.setAccessibleName("Address")
        self.model = ElidedLabel()
        self._copy_address = CopyButton(self.address.text, "Copy the address")
        self._copy_model = CopyButton(self.model.text, "Copy the model's name")
        return card(
            self.switch,
            named("Address", self.address, self._copy_address, None),
            named("Model", self.model, self._copy_model, None),
        )

    def _close(self) -> None:
        """The button takes no focus, so what is being typed has not been checked yet."""
        self.options.store_origins()
        if self.options.problem.finding:
            self.tabs.setCurrentWidget(self.options)
        else:
            self.accept()

    def _restart_with(self, **changes: Any) -> None:
        if any(getattr(self._settings.current, name) != value for name, value in changes.items()):
            self._settings.update(**changes)
            run_in_background(self, self._service.apply, lambda _: self._refresh(), lambda _: self._refresh())

    def _refresh(self) -> None:
        url, model = self._service.url, self._service.runtime.state.model
        self.address.setText(f"{url}/v1" if url else "Off")
        self._copy_address.setEnabled(url is not None)
        self.model.setText(model.name if model else "None chosen yet")
        self._copy_model.setEnabled(model is not None)
        self._banner.show_finding(self._service.problem)
        self.connecting.refresh()
        self.recent.show_exchanges(self._service.recent)
