"""The settings. Each takes effect as it is changed."""

from functools import partial

from PySide6.QtWidgets import QCheckBox, QComboBox, QDialog, QSpinBox, QSystemTrayIcon, QTabWidget, QWidget

from radeonchat.app import App
from radeonchat.base import folders
from radeonchat.base.findings import Finding
from radeonchat.ui.background import run_in_background, when_done
from radeonchat.ui.desktop.autostart import set_start_at_login, starts_at_login
from radeonchat.ui.look import theme
from radeonchat.ui.look.appearance import LEAST_ZOOM, MOST_ZOOM, ZOOM_STEP, set_look
from radeonchat.ui.widgets import CopyButton, ElidedLabel, button, column, hairline, label, row, scrolling
from radeonchat.ui.widgets.wheel_guard import WheelGuard

_THEMES: dict[str, theme.Mode] = {"System": "system", "Light": "light", "Dark": "dark"}
_MOST_IDLE_MINUTES = 24 * 60
_MOST_CACHE_GIB = 1024


class SettingsDialog(QDialog):
    def __init__(self, app: App, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Settings")
        self._app, self._settings = app, app.settings
        self._problem = label(role="error", wrap=True)
        self._problem.hide()
        self.tabs = QTabWidget()
        self.tabs.addTab(_page(*self._look_lines(), *self._desktop_lines()), "Window")
        self.tabs.addTab(_page(*self._model_lines()), "Model")
        place = str(folders.data_dir())
        where = ElidedLabel(f"Chats are kept in {place}", "caption")
        foot = row(
            where, CopyButton(lambda: place, "Copy the folder's path"), None, button("Close", self.accept)
        )
        self.setLayout(column(self.tabs, self._problem, foot, margin=16))
        self.resize(theme.px(620), theme.px(470))

    def _look_lines(self) -> list[QWidget]:
        settings, now = self._settings, self._settings.current
        self.theme = QComboBox()
        self.theme.addItems(list(_THEMES))
        self.theme.setCurrentIndex(list(_THEMES.values()).index(now.theme))
        self.theme.currentTextChanged.connect(lambda name: set_look(settings, mode=_THEMES[name]))
        self.zoom = _number(now.zoom * 100, LEAST_ZOOM * 100, MOST_ZOOM * 100, ZOOM_STEP * 100, " %")
        self.zoom.valueChanged.connect(lambda percent: set_look(settings, zoom=percent / 100))
        self.markdown = self._switch("render_markdown")
        return [
            _line("Theme", "", self.theme),
            _line("Zoom", "", self.zoom),
            _line("Format messages", "Off shows Markdown just as it was written.", self.markdown),
        ]

    def _desktop_lines(self) -> list[QWidget]:
        self.tray, self.login = self._switch("keep_in_tray"), QCheckBox()
        self.login.setEnabled(False)
        run_in_background(self, starts_at_login, self._show_login)
        self.login.clicked.connect(self._start_at_login)
        has_tray = QSystemTrayIcon.isSystemTrayAvailable()
        self.tray.setEnabled(has_tray)
        tray = "While the API is on, closing the window leaves it running."
        login = "The GPU stays free until a model is asked for."
        return [
            _line("Icon in the tray", tray if has_tray else "This desktop has no tray.", self.tray),
            _line("Start at login", f"{'In the tray' if has_tray else 'Minimised'}. {login}", self.login),
        ]

    def _model_lines(self) -> list[QWidget]:
        settings, now = self._settings, self._settings.current
        self.idle = _number(now.idle_unload_minutes, 0, _MOST_IDLE_MINUTES, 5, " min", "Never")
        self.idle.valueChanged.connect(lambda minutes: settings.update(idle_unload_minutes=minutes))
        self.speculation = self._switch("speculation")
        self.cache = _number(now.prompt_cache_mib / 1024, 0, _MOST_CACHE_GIB, 1, " GiB", "Off")
        self.cache.valueChanged.connect(lambda gib: settings.update(prompt_cache_mib=gib * 1024))
        self.game_mode, self.titles = self._switch("game_mode"), self._switch("model_titles")
        self.clear = button("Clear now", self._clear_caches)
        game = "While idle, the model leaves the GPU to a program that needs its memory, and then returns."
        return [
            _line("Game mode", game, self.game_mode),
            _line("Unload when idle for", "Frees the GPU. Your next message loads the model.", self.idle),
            _line(
                "Guess ahead", "Writes several tokens at a step whenever that is faster.", self.speculation
            ),
            _line("Disk space for resuming chats", "Long chats go on without being read again.", self.cache),
            _line("Clear that space", "Your chats are kept, and are read again when you go on.", self.clear),
            _line("Let the model name chats", "After its first reply.", self.titles),
        ]

    def _switch(self, field: str) -> QCheckBox:
        box = QCheckBox()
        box.setChecked(getattr(self._settings.current, field))
        box.toggled.connect(lambda on: self._settings.update(**{field: on}))
        return box

    def _show_login(self, on: bool) -> None:
        self.login.setChecked(on)
        self.login.setEnabled(True)

    def _start_at_login(self, wanted: bool) -> None:
        def failed(finding: Finding) -> None:
            self.login.setChecked(not wanted)
            self._show_problem(finding)

        run_in_background(self, partial(set_start_at_login, wanted), None, failed)

    def _clear_caches(self) -> None:
        cleared = self._app.runtime.clear_prompt_caches()
        when_done(self, cleared, lambda _: self.clear.setText("Cleared"), self._show_problem)

    def _show_problem(self, finding: Finding) -> None:
        self._problem.setText(finding.message)
        self._problem.show()


def _number(value: float, least: float, most: float, step: float, unit: str, at_least: str = "") -> QSpinBox:
    box = QSpinBox(minimum=round(least), maximum=round(most), singleStep=round(step))
    box.setSuffix(unit)
    box.setSpecialValueText(at_least)
    box.setKeyboardTracking(False)
    WheelGuard(box)
    box.setValue(round(min(value, most)))
    return box


def _line(name: str, meaning: str, control: QWidget) -> QWidget:
    control.setAccessibleName(name)
    control.setAccessibleDescription(meaning)
    if not isinstance(control, QCheckBox):
        control.setMinimumWidth(theme.px(144))
    words = column(label(name), spacing=0)
    if meaning:
        words.addWidget(label(meaning, "caption", wrap=True))
    line = QWidget()
    line.setLayout(layout := row(words, control, spacing=16))
    layout.setStretch(0, 1)
    return line


def _page(*lines: QWidget) -> QWidget:
    ruled = [part for line in lines for part in (hairline(), line)]
    return scrolling(column(*ruled[1:], None, spacing=10, margin=12))
