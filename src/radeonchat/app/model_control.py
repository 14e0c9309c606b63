"""Asking the runtime for a model: at the start, from the picker, and from a banner's button."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.jobs import Job, start_job
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime


class ModelControl:
    """Every method returns at once."""

    def __init__(self, runtime: Callable[[], Runtime], settings: SettingsStore) -> None:
        self._runtime, self._settings = runtime, settings
        self._restored = False
        self._last_opened: Path | None = None
        # Called on any thread once no model is on its way, with a failure that the state does not show.
        self.on_settled: Callable[[Finding | None], object] = lambda problem: None

    def start(self, model: str) -> None:
        """The last model comes back unloaded, so that opening the window takes no GPU from anyone."""
        if model:
            self.open_named(model)
        elif last := self._settings.current.last_model:
            self.select(Path(last))
            self._restored = True
        else:
            self.on_settled(None)

    def warm_up(self) -> None:
        """Loads the restored model while the first message is being typed."""
        state = self._runtime().state
        if self._restored and state.model:
            self._restored = False
            if state.phase == "idle":
                self.open(state.model.path)

    def open_named(self, model: str) -> None:
        """Takes a path, or a name from the library."""

        def find(_cancel: object) -> Path:
            from radeonchat.models import resolve_model

            return resolve_model(model, self._settings.current)

        start_job(find).add_done_callback(
            lambda found: self._settle(found) if found.problem else self.open(found.result())
        )

    def open(self, path: Path) -> None:
        state = self._runtime().state
        if not (state.loaded and state.selected == path and state.health != "bad"):
            self._load(path)

    def select(self, path: Path) -> None:
        """Chooses it without loading it, so that its options can be set first."""
        self._restored, self._last_opened = False, path
        self._runtime().select(path).add_done_callback(self._settle)

    def enable_game_mode(self) -> None:
        self._settings.update(game_mode=True)

    def reload(self) -> None:
        if path := self._runtime().state.selected or self._last_opened:
            self._load(path)

    def refit(self) -> None:
        """Lets the planner place the model again, in the memory that is free now."""
        runtime = self._runtime()
        automatic = replace(
            runtime.state.options, layers=None, context=None, cpu_expert_layers=None, cpu_ffn_layers=None
        )
        runtime.apply(automatic).add_done_callback(self._settle)

    def grow_context(self, tokens_needed: int) -> None:
        if options := self._runtime().grown_options(at_least=tokens_needed):
            self._runtime().apply(options).add_done_callback(self._settle)

    def _load(self, path: Path) -> None:
        self._restored, self._last_opened = False, path
        job = self._runtime().load(path)
        job.add_done_callback(self._remember)
        job.add_done_callback(self._settle)

    def _remember(self, _job: object) -> None:
        """The picker lists every model that has options, wherever its file lies."""
        state = self._runtime().state
        if state.loaded:
            remembered = self._settings.current.model_wishes
            self._settings.update(model_wishes={str(state.selected): LoadOptions()} | remembered)

    def _settle(self, job: Job[Any]) -> None:
        self.on_settled(None if job.problem in self._runtime().state.findings else job.problem)
