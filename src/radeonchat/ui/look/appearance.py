"""Changing the theme or the zoom, at once and for next time."""

from PySide6.QtWidgets import QApplication

from radeonchat.base.settings import SettingsStore
from radeonchat.ui.look import theme

ZOOM_STEP = 0.1
LEAST_ZOOM, MOST_ZOOM = 0.7, 2.0


def set_look(settings: SettingsStore, *, mode: theme.Mode | None = None, zoom: float | None = None) -> None:
    zoom = round(min(max(zoom, LEAST_ZOOM), MOST_ZOOM), 2) if zoom else settings.current.zoom
    settings.update(theme=mode or settings.current.theme, zoom=zoom)
    app = QApplication.instance()
    assert isinstance(app, QApplication)
    theme.apply_theme(app, settings.current.theme, zoom)
