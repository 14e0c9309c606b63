"""The settings. Each takes effect as it is changed."""

from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QSpinBox, QVBoxLayout, QWidget

from radeonchat.base import folders
from radeonchat.base.settings import SettingsStore
from radeonchat.ui import theme
from radeonchat.ui.widgets import CopyButton, ElidedLabel, button, card, column, hairline, label, row
from radeonchat.ui.window.look import LEAST_ZOOM, MOST_ZOOM, ZOOM_STEP, set_look

_THEMES: dict[str, theme.Mode] = {"System": "system", "Light": "light", "Dark": "dark"}
_MOST_IDLE_MINUTES = 24 * 60
_MOST_CACHE_GIB = 1024


class SettingsDialog(QDialog):
    def __init__(self, settings: SettingsStore, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Settings")
        now = settings.current
        self.theme = QComboBox()
        self.theme.addItems(list(_THEMES))
        self.theme.setCurrentIndex(list(_THEMES.values()).index(now.theme))
        self.theme.currentTextChanged.connect(lambda name: set_look(settings, mode=_THEMES[name]))
        self.zoom = _number(now.zoom * 100, LEAST_ZOOM * 100, MOST_ZOOM * 100, ZOOM_STEP * 100, " %")
        self.zoom.valueChanged.connect(lambda percent: set_look(settings, zoom=percent / 100))
        self.markdown = _switch(now.render_markdown)
        self.markdown.toggled.connect(lambda on: settings.update(render_markdown=on))
        self.idle = _number(now.idle_unload_minutes, 0, _MOST_IDLE_MINUTES, 5, " min", "Never")
        self.idle.valueChanged.connect(lambda minutes: settings.update(idle_unload_minutes=minutes))
        self.speculation = _switch(now.speculation)
        self.speculation.toggled.connect(lambda on: settings.update(speculation=on))
        self.cache = _number(now.prompt_cache_mib / 1024, 0, _MOST_CACHE_GIB, 1, " GiB", "Off")
        self.cache.valueChanged.connect(lambda gib: settings.update(prompt_cache_mib=gib * 1024))
        look = _section(
            "Appearance",
            _line("Theme", "", self.theme),
            _line("Zoom", "", self.zoom),
            _line("Format replies", "Off shows Markdown just as the model wrote it.", self.markdown),
        )
        model = _section(
            "Model",
            _line(
                "Unload when idle for", "Frees the GPU. Your next message loads the model again.", self.idle
            ),
            _line(
                "Guess ahead",
                "Speeds up replies that repeat earlier text, such as edited code.",
                self.speculation,
            ),
            _line("Disk space for resuming chats", "Long chats go on without being read again.", self.cache),
        )
        place = str(folders.data_dir())
        where = ElidedLabel(f"Chats are kept in {place}", "caption")
        foot = row(
            where, CopyButton(lambda: place, "Copy the folder's path"), None, button("Close", self.accept)
        )
        self.setLayout(column(look, model, None, foot, spacing=16, margin=16))
        self.resize(theme.px(600), 0)


def _switch(on: bool) -> QCheckBox:
    box = QCheckBox()
    box.setChecked(on)
    return box


def _number(value: float, least: float, most: float, step: float, unit: str, at_least: str = "") -> QSpinBox:
    box = QSpinBox(minimum=round(least), maximum=round(most), singleStep=round(step))
    box.setSuffix(unit)
    box.setSpecialValueText(at_least)
    box.setKeyboardTracking(False)
    box.setValue(round(min(value, most)))
    return box


def _line(name: str, meaning: str, control: QWidget) -> QWidget:
    control.setAccessibleName(name)
    control.setAccessibleDescription(meaning)
    if not isinstance(control, QCheckBox):
        control.setMinimumWidth(theme.px(144))
    words = column(label(name), spacing=0)
    if meaning:
        words.addWidget(label(meaning, "caption"))
    line = QWidget()
    line.setLayout(row(words, None, control, spacing=16))
    return line


def _section(title: str, *lines: QWidget) -> QVBoxLayout:
    ruled = [part for line in lines for part in (hairline(), line)]
    return column(label(title, "section"), card(*ruled[1:]))
