"""Asking the runtime for a model: at the start, from the picker, and from a banner's button."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.ui.background import Pending, run_in_background, when_done
from radeonchat.ui.window.actions import Actions
from radeonchat.ui.window.runtime_link import RuntimeLink

if TYPE_CHECKING:
    from radeonchat.ui.window.model_picker import ModelPicker


class ModelControl(QObject):
    expected = Signal(bool)  # whether a model is on its way

    def __init__(
        self, window: QWidget, link: RuntimeLink, settings: SettingsStore, report: Callable[[Finding], None]
    ) -> None:
        super().__init__(window)
        self._link, self._settings, self._report = link, settings, report
        self._restored = False
        self._last_opened: Path | None = None
        self.picker: ModelPicker | None = None

    def start(self, model: str) -> None:
        """The last model comes back unloaded, so that opening the window takes no GPU from anyone."""
        if model:
            self.open_named(model)
        elif last := self._settings.current.last_model:
            self._restored = True
            self._follow(self._link.runtime.select(Path(last)))
        else:
            self.expected.emit(False)

    def warm_up(self) -> None:
        """Loads the restored model while the first message is being typed."""
        state = self._link.state
        if self._restored and state.model:
            self._restored = False
            if state.phase == "idle":
                self.open(state.model.path)

    def open_named(self, model: str) -> None:
        from radeonchat.models import resolve_model

        settings = self._settings.current
        run_in_background(self, lambda: resolve_model(model, settings), self.open, self._failed)

    def open(self, path: Path) -> None:
        state = self._link.state
        if not (state.loaded and state.model and state.model.path == path and state.health != "bad"):
            self._load(path)

    def reload(self) -> None:
        model = self._link.state.model
        if path := model.path if model else self._last_opened:
            self._load(path)

    def refit(self) -> None:
        automatic = replace(self._link.state.options, layers=None, context=None, cpu_expert_layers=None)
        self._follow(self._link.runtime.apply(automatic))

    def grow_context(self, tokens_needed: int) -> None:
        if options := self._link.runtime.grown_options(at_least=tokens_needed):
            self._follow(self._link.runtime.apply(options))

    def pick(self, anchor: QWidget, actions: Actions) -> None:
        if self.picker is None:
            from radeonchat.ui.window.model_picker import ModelPicker

            self.picker = ModelPicker(self._settings, actions, anchor.window())
            self.picker.model_chosen.connect(self.open)
        model = self._link.state.model
        self.picker.drop_from(anchor, model.path if model else None)

    def _load(self, path: Path) -> None:
        self._restored, self._last_opened = False, path
        job = self._link.runtime.load(path)
        self._follow(job)
        when_done(self, job, self._remember)

    def _remember(self, _: object) -> None:
        """The picker lists every model that has options, wherever its file lies."""
        if model := self._link.state.model:
            self._settings.update(
                model_wishes={str(model.path): LoadOptions()} | self._settings.current.model_wishes
            )

    def _follow(self, job: Pending[object]) -> None:
        def settled(*_: object) -> None:
            self.expected.emit(False)

        when_done(self, job, settled, self._failed, settled)

    def _failed(self, finding: Finding) -> None:
        if finding not in self._link.state.findings:
            self._report(finding)
        self.expected.emit(False)
