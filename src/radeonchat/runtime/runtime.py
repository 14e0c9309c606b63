"""The one door to running models. Every method returns at once, from any thread."""

import threading
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from radeonchat import hardware
from radeonchat.base.findings import Finding
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import ModelRef, Reply, ReplyEvent, Request, Vectors
from radeonchat.models import ModelInfo, read_model
from radeonchat.planning import Plan
from radeonchat.runtime.loading.starter import Starter
from radeonchat.runtime.pool.admission import Admission
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.pool.selection import Selection
from radeonchat.runtime.previews import Previews
from radeonchat.runtime.state import Loaded, State
from radeonchat.runtime.tuning.checks import Tuner
from radeonchat.runtime.tuning.race import Race
from radeonchat.runtime.upkeep.game_mode import GameMode
from radeonchat.runtime.upkeep.keeper import Keeper
from radeonchat.runtime.upkeep.recovery import Recovery
from radeonchat.runtime.upkeep.speed_log import SpeedLog
from radeonchat.runtime.upkeep.watch import Watch

T = TypeVar("T")
_CLOSE_SECONDS = 4.0


class Runtime:
    def __init__(
        self,
        settings: SettingsStore,
        detect: Callable[[], hardware.Machine] = hardware.detect,
        *,
        interactive: bool = True,
        warm_shaders: bool = True,
    ) -> None:
        """A runtime that is not `interactive` leaves the settings alone and makes no offers."""
        self._settings, self._interactive = settings, interactive
        self._pool = pool = Pool(
            settings, Starter(settings, detect, warm_shaders=warm_shaders, interactive=interactive)
        )
        self._start = pool.thread.start
        self._selection = Selection(pool, interactive=interactive)
        self._admission = Admission(pool)
        self._tuner = Tuner(pool, self._selection, interactive=interactive)
        self._previews = Previews(pool)
        self._watch = Watch(pool)
        game_mode = GameMode(pool, self._watch, self._previews, interactive=interactive)
        self._keeper = Keeper(pool, [game_mode.tick, Recovery(pool, self._selection, self._previews).tick])
        pool.note_lone_reply = SpeedLog(pool).note
        self._latest_change: Job[Any] | None = None
        self.refresh()

    # ---- Watching. Callbacks come on the runtime's threads, and must not block. ----

    @property
    def state(self) -> State:
        return self._pool.state

    @property
    def readings(self) -> dict[str, hardware.Reading]:
        """The latest of every GPU that is in use or would be, by PCI address."""
        return self._watch.latest

    @property
    def selected_model(self) -> ModelRef | None:
        return model.ref if (model := self.state.model) else None

    @property
    def context(self) -> int:
        """The selected model's context in tokens: as loaded, else as planned, else 0."""
        state = self.state
        if state.loaded:
            return state.loaded.placement.context
        no_gpu = {"vulkan", "rocm"} <= state.unusable.keys()
        plan = self.preview(replace(state.options, backend="cpu") if no_gpu else state.options)
        return plan.context if plan else 0

    def embedder(self) -> ModelRef | None:
        """The embedding model of the settings. Reads its file, and raises if that is unusable."""
        path = self._settings.current.embedding_model
        return read_model(Path(path), "embedding").ref if path else None

    def subscribe(self, callback: Callable[[State], None]) -> Callable[[], None]:
        return self._pool.subscribers.add(callback)

    def subscribe_readings(self, callback: Callable[[hardware.Reading], None]) -> Callable[[], None]:
        """Those of the selected model's first GPU, or of the one that it would use."""
        return self._watch.subscribers.add(callback)

    def set_readings_visible(self, visible: bool) -> None:
        self._pool.post(self._watch.set_visible, visible)

    def dismiss(self, finding: Finding) -> None:
        self._pool.post(self._pool.dismiss, finding)

    def refresh(self) -> Job[None]:
        """Looks at the machine and its engines again. A model that fell back moves up if it now can."""

        async def work(_cancel: threading.Event) -> None:
            async with self._pool.arrivals:
                await self._selection.refresh()
            self._pool.changed()
            if self._interactive:
                self._previews.survey()

        return self._start(work)

    # ---- Changing the model. Each of these stops its replies, and overtakes an earlier change. ----

    def load(self, path: Path, options: LoadOptions | None = None, *, strict: bool = False) -> Job[Loaded]:
        """Without `options`, those remembered for this model apply."""
        return self._change(partial(self._selection.load, path, options, strict))

    def select(self, path: Path) -> Job[ModelInfo]:
        """Chooses a model without loading it; the next request does."""
        return self._change(partial(self._selection.select, path))

    def apply(self, options: LoadOptions) -> Job[Loaded]:
        """Reloads. The options are remembered for this model, and the GPU for all."""
        if path := self.state.selected:
            self._selection.remember(path, options)
        return self._change(partial(self._selection.load, None, options, False))

    def unload(self) -> Job[None]:
        """Every model. The selected one stays selected."""
        return self._change(self._selection.unload)

    def retest(self) -> Job[None]:
        """Forgets which engines passed, failed or won, and loads the model again if there is one."""
        return self._change(self._tuner.retest)

    def find_fastest(
        self, on_progress: Callable[[str, float], None], on_decided: Callable[[], None] = lambda: None
    ) -> Job[Race]:
        """After `on_decided` the winner is on record, even if loading it then fails or is cancelled."""
        return self._change(partial(self._tuner.find_fastest, on_progress, on_decided))

    def forget_model(self, path: Path) -> Job[None]:
        """For a model that is about to be deleted: it is unloaded, and no longer selected."""
        return self._start(partial(self._selection.forget, path))

    def self_test(self, backend: Backend, *, only_installed: bool = False) -> Job[Finding | None]:
        """None if the backend passed. `only_installed` leaves out the engines that came with the app."""
        return self._start(partial(self._tuner.self_test, backend, only_installed))

    def set_template(self, name: str | None) -> None:
        if path := self.state.selected:
            others = {k: v for k, v in self._settings.current.model_templates.items() if k != str(path)}
            self._settings.update(model_templates=others | ({str(path): name} if name else {}))

    # ---- Using models: this is `Inference` ----

    def complete(
        self, request: Request, on_event: Callable[[ReplyEvent], None] | None = None, *, client: str = "chat"
    ) -> Job[Reply]:
        job = Job[Reply]()
        return self._pool.thread.start_for(
            job, partial(self._admission.complete, job, request, on_event, client)
        )

    def embed(
        self, model: ModelRef, texts: Sequence[str], *, client: str, truncate: bool = False
    ) -> Job[Vectors]:
        job = Job[Vectors]()
        return self._pool.thread.start_for(
            job, partial(self._admission.embed, job, model, texts, client, truncate)
        )

    def count(self, request: Request) -> Job[int]:
        return self._start(partial(self._admission.count, request))

    def stop(self) -> None:
        """The selected model's load, race or replies."""
        if self._latest_change:
            self._latest_change.cancel()
        self._start(self._selection.stop)

    def forget_chat(self, cache_key: str) -> Job[None]:
        return self._start(partial(self._admission.forget_chat, cache_key))

    def clear_prompt_caches(self, keep: Collection[str] = ()) -> Job[None]:
        """Deletes every saved prompt but those with these cache keys."""
        return self._start(partial(self._admission.clear_caches, keep))

    # ---- Planning ----

    def preview(self, options: LoadOptions) -> Plan | None:
        return self._previews.plan(options)

    def refine(self, options: LoadOptions) -> None:
        self._previews.refine(options)

    def grown_options(self, at_least: int = 0) -> LoadOptions | None:
        """The current options with a larger context that still fits: for `at_least` tokens, if it can be."""
        return self._previews.grown_options(at_least)

    def close(self) -> None:
        """Waits, a few seconds at most, for the prompt caches to be saved and the workers to go."""
        self._previews.close()
        self._pool.close(_CLOSE_SECONDS)
        self._watch.close()

    def _change(self, work: Callable[[threading.Event], Awaitable[T]]) -> Job[T]:
        if self._latest_change:
            self._latest_change.cancel()
        job = self._latest_change = self._start(work)
        return job
