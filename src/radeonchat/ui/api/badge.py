"""Shows in the main window that other programs can use the model."""

from typing import TYPE_CHECKING

from PySide6.QtWidgets import QWidget

from radeonchat.ui.background import on_gui_thread
from radeonchat.ui.widgets import Click, button, row, set_tooltip

if TYPE_CHECKING:
    from radeonchat.server import ApiService


class ApiBadge(QWidget):
    """Hidden while the API is off."""

    def __init__(self, on_click: Click) -> None:
        super().__init__()
        self.button = button("API", on_click, icon="broadcast", flat=True)
        self.button.setAccessibleName("The API is on")
        self.setLayout(row(self.button))
        self._service: ApiService | None = None
        self.hide()

    def watch(self, service: "ApiService") -> None:
        if self._service is None:
            self._service = service
            service.subscribe(on_gui_thread(self, self._refresh))
            self._refresh()

    def _refresh(self) -> None:
        url = self._service.url if self._service else None
        set_tooltip(self.button, f"Other programs can use the model at {url}" if url else "")
        self.setVisible(url is not None)
