"""Whether the model reasons before it answers, and how much."""

from functools import partial

from msgspec.structs import replace
from PySide6.QtWidgets import QMenu

from radeonchat.chat import ChatSession
from radeonchat.inference import Effort, ReasoningControls
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import SmallButton, set_role

_LEVELS: tuple[Effort, ...] = ("low", "medium", "high")


class ThinkButton(SmallButton):
    """A switch, or a menu for a model that has levels."""

    def __init__(self, session: ChatSession) -> None:
        super().__init__("lightbulb", "Let the model reason before it answers: better, but slower")
        self._session = session
        self.levels = QMenu(self)
        self.levels.aboutToShow.connect(self._fill_levels)
        self.setCheckable(True)
        set_role(self, "switch")
        self.hide()
        self.clicked.connect(self._click)

    def refresh(self) -> None:
        controls, level = self._controls, self._level
        self.setVisible(controls.has_switch or controls.has_levels)
        self.setChecked(level is not None)
        self.setText(f" Think: {level or 'off'}" if controls.has_levels or not level else " Think")
        self.setIcon(theme.icon("lightbulb-fill", "accent") if level else theme.icon("lightbulb", "muted"))

    @property
    def _controls(self) -> ReasoningControls:
        return self._session.model.reasoning if self._session.model else ReasoningControls()

    @property
    def _level(self) -> Effort | None:
        options = self._session.chat.options
        return None if options.thinking is False and self._controls.has_switch else options.reasoning_level

    def _click(self) -> None:
        self.refresh()
        if self._controls.has_levels:
            self.levels.popup(self.mapToGlobal(self.rect().bottomLeft()))
        else:
            self._choose(None if self._level else self._session.chat.options.reasoning_level)

    def _fill_levels(self) -> None:
        self.levels.clear()
        for level in (None, *_LEVELS) if self._controls.has_switch else _LEVELS:
            action = self.levels.addAction((level or "off").capitalize(), partial(self._choose, level))
            if level == self._level:
                action.setIcon(theme.icon("check"))

    def _choose(self, level: Effort | None) -> None:
        options = self._session.chat.options
        self._session.set_options(
            replace(options, thinking=bool(level), reasoning_level=level or options.reasoning_level)
        )
