"""The icon in the system's tray, where the API lives on while the window is closed."""

from collections.abc import Callable

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QApplication, QMenu, QSystemTrayIcon, QWidget

from radeonchat.base.program import APP_NAME
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.widgets import literal


class Tray(QObject):
    def __init__(
        self, window: QWidget, bridge: RuntimeBridge, actions: Actions, show_window: Callable[[], None]
    ) -> None:
        super().__init__(window)
        self._bridge, self._show_window = bridge, show_window
        self.icon = QSystemTrayIcon(QApplication.windowIcon(), self)
        self.icon.setToolTip(APP_NAME)
        self.icon.activated.connect(self._on_click)
        self.icon.messageClicked.connect(show_window)
        self.menu = QMenu(window)
        self.menu.addAction(f"Open {APP_NAME}", show_window)
        self.menu.addSeparator()
        self._model, self._api = self.menu.addAction(""), self.menu.addAction("")
        for line in (self._model, self._api):
            line.setEnabled(False)
        self.menu.addSeparator()
        self.menu.addActions((actions.unload, actions.quit))
        self.menu.aboutToShow.connect(self.refresh)
        self.icon.setContextMenu(self.menu)
        self.refresh()

    @property
    def is_there(self) -> bool:
        """Many desktops have no tray, and a window that hid there could not be brought back."""
        return self.icon.isVisible() and QSystemTrayIcon.isSystemTrayAvailable()

    def refresh(self) -> None:
        app, state = self._bridge.app, self._bridge.state
        loaded = state.model.name if state.model and state.loaded else ""
        self._model.setText(literal(f"{loaded} is loaded") if loaded else "No model is loaded")
        self._api.setText(f"The API is at {app.api_url}" if app.api_url else "The API is off")
        self.icon.setVisible(app.settings.current.keep_in_tray)

    def say_what_keeps_running(self) -> None:
        state = self._bridge.state
        model = f", and {state.model.name} stays loaded" if state.model and state.loaded else ""
        words = f"The API still answers at {self._bridge.app.api_url}{model}. Quit from this icon's menu."
        self.icon.showMessage(f"{APP_NAME} keeps running", words)

    def _on_click(self, reason: QSystemTrayIcon.ActivationReason) -> None:
        if reason == QSystemTrayIcon.ActivationReason.Trigger:
            self._show_window()
