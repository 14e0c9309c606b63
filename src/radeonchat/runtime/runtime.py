"""The one door to running models. Every method returns at once, from any thread."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from radeonchat import hardware
from radeonchat.base.findings import Finding, failure
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import without_surrogates
from radeonchat.inference import ModelRef, Reply, ReplyEvent, Request, Vectors
from radeonchat.models import ModelInfo
from radeonchat.planning import Plan
from radeonchat.runtime.jobs import CONTROL, JobQueue, Task
from radeonchat.runtime.previews import Previews
from radeonchat.runtime.publisher import StatePublisher
from radeonchat.runtime.state import Loaded, State
from radeonchat.runtime.supervisor import Supervisor
from radeonchat.runtime.tuning import checks
from radeonchat.runtime.tuning.race import Race
from radeonchat.runtime.watch import Watch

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
        self._publisher = StatePublisher()
        self._watch = Watch(self._publisher)
        self._supervisor = Supervisor(
            settings, detect, self._publisher, self._watch, warm_shaders=warm_shaders, interactive=interactive
        )
        self._previews = Previews(self._publisher, settings, self._supervisor.records)
        self._queue = JobQueue()
        self._deleted_chats: list[str] = []
        self._current: Job[Any] | None = None
        self._latest_change: Job[Any] | None = None
        self._thread = threading.Thread(target=self._supervise, name="supervisor", daemon=True)
        self.refresh()
        self._thread.start()

    # ---- Watching. Callbacks come on the runtime's threads. ----

    @property
    def state(self) -> State:
        return self._publisher.state

    @property
    def selected_model(self) -> ModelRef | None:
        return ModelRef(model.path, model.name) if (model := self.state.model) else None

    @property
    def context(self) -> int:
        """The selected model's context in tokens: as loaded, else as planned, else 0."""
        state = self.state
        if state.loaded:
            return state.loaded.placement.context
        return plan.context if (plan := self.preview(state.options)) else 0

    def embedder(self) -> ModelRef | None:
        """The embedding model of the settings. Reads its file, and raises if that is unusable."""
        path = self._settings.current.embedding_model
        return ModelRef(Path(path), Path(path).stem) if path else None

    def subscribe(self, callback: Callable[[State], None]) -> Callable[[], None]:
        return self._publisher.subscribers.add(callback)

    def subscribe_readings(self, callback: Callable[[hardware.Reading], None]) -> Callable[[], None]:
        return self._watch.subscribers.add(callback)

    def set_readings_visible(self, visible: bool) -> None:
        self._watch.set_visible(visible)

    def dismiss(self, finding: Finding) -> None:
        self._publisher.remove_finding(finding)

    def refresh(self) -> Job[None]:
        def work(_cancel: threading.Event) -> None:
            self._supervisor.refresh()
            if self._interactive:
                self._previews.survey()

        return self._queue.put(CONTROL, Task(work))

    # ---- Changing the model. Each of these stops what is running, and overtakes an earlier change. ----

    def load(self, path: Path, options: LoadOptions | None = None, *, strict: bool = False) -> Job[Loaded]:
        """Without `options`, those remembered for this model apply."""
        return self._change(lambda cancel: self._supervisor.load(path, options, cancel, strict=strict))

    def select(self, path: Path) -> Job[ModelInfo]:
        """Chooses a model without loading it; the next request does."""
        return self._change(lambda _cancel: self._supervisor.select(path, None))

    def apply(self, options: LoadOptions) -> Job[Loaded]:
        """Reloads. The options are remembered for this model, and the GPU for all."""
        self._remember(options)
        return self._change(lambda cancel: self._supervisor.reload(cancel, options))

    def unload(self) -> Job[None]:
        return self._change(lambda _cancel: self._supervisor.unload())

    def retest(self) -> Job[None]:
        """Forgets which engines passed, failed or won, and loads the model again if there is one."""

        def work(cancel: threading.Event) -> None:
            self._supervisor.records.forget_tests()
            self._supervisor.records.forget_tuning()
            self._supervisor.refresh()
            if self.state.model:
                self._supervisor.reload(cancel)

        return self._change(work)

    def find_fastest(self, on_progress: Callable[[str, float], None]) -> Job[Race]:
        def work(cancel: threading.Event) -> Race:
            race = checks.find_fastest(self._supervisor, self._publisher, on_progress, cancel)
            if self._interactive:
                on_progress("Loading the winner", 1.0)
                automatic = replace(self.state.options, backend=None, flash_attention=None)
                self._remember(automatic)
                self._supervisor.reload(cancel, automatic)
            return race

        return self._change(work)

    def self_test(self, backend: Backend, *, only_installed: bool = False) -> Job[Finding | None]:
        """None if the backend passed. `only_installed` leaves out the engines that came with the app."""
        device = self._settings.current.gpu or None
        return self._queue.put(
            CONTROL,
            Task(lambda cancel: checks.self_test(self._supervisor, backend, device, only_installed, cancel)),
        )

    def set_template(self, name: str | None) -> None:
        if model := self.state.model:
            others = {k: v for k, v in self._settings.current.model_templates.items() if k != str(model.path)}
            self._settings.update(model_templates=others | ({str(model.path): name} if name else {}))

    # ---- Using the model ----

    def complete(
        self, request: Request, on_event: Callable[[ReplyEvent], None] | None = None, *, client: str = "chat"
    ) -> Job[Reply]:
        """A stop or a crash in mid-reply still gives a Reply, with the text so far. A refusal raises."""
        return self._queue.put(
            client, Task(lambda cancel: self._supervisor.complete(request, on_event, cancel))
        )

    def embed(
        self, model: ModelRef, texts: Sequence[str], *, client: str, truncate: bool = False
    ) -> Job[Vectors]:
        job = Job[Vectors]()
        job.fail(failure("not_an_embedder", f"{model.name} is not loaded as an embedding model."))
        return job

    def count(self, request: Request) -> Job[int]:
        return self.count_tokens(request.prompt or "\n".join(message.text for message in request.messages))

    def count_tokens(self, text: str) -> Job[int]:
        """Exact while a model is loaded, and otherwise an estimate."""
        return self._queue.put(
            "count", Task(lambda cancel: self._supervisor.count_tokens(without_surrogates(text), cancel))
        )

    def forget_chat(self, cache_key: str) -> Job[None]:
        self._deleted_chats.append(cache_key)
        return self._queue.put(CONTROL, Task(lambda _cancel: self._forget_deleted_chats()))

    def stop(self) -> None:
        if job := self._current:
            job.cancel()

    # ---- Planning ----

    def preview(self, options: LoadOptions) -> Plan | None:
        return self._previews.plan(options)

    def refine(self, options: LoadOptions) -> None:
        self._previews.refine(options)

    def grown_options(self, at_least: int = 0) -> LoadOptions | None:
        """The current options with a larger context that still fits: for `at_least` tokens, if it can be."""
        return self._previews.grown_options(at_least)

    def close(self) -> None:
        """Waits, a few seconds at most, for the prompt cache to be saved and the worker to go."""
        self._queue.close()
        self.stop()
        self._previews.close()
        self._thread.join(_CLOSE_SECONDS)
        self._watch.close()

    def _change(self, work: Callable[[threading.Event], T]) -> Job[T]:
        if self._latest_change:
            self._latest_change.cancel()
        # Queued first, so that no waiting request slips in when the running one stops.
        running = self._current
        job = self._latest_change = self._queue.put(CONTROL, Task(work))
        if running:
            running.cancel()
        return job

    def _forget_deleted_chats(self) -> None:
        while self._deleted_chats:
            self._supervisor.forget_chat(self._deleted_chats.pop())

    def _remember(self, options: LoadOptions) -> None:
        if model := self.state.model:
            remembered = self._settings.current.model_wishes | {
                str(model.path): replace(options, device=None)
            }
            self._settings.update(model_wishes=remembered, gpu=options.device or self._settings.current.gpu)

    def _supervise(self) -> None:
        while (job := self._queue.take(1.0 if self._supervisor.running else None)) or not self._queue.closed:
            if job is None:
                Task(lambda _cancel: self._supervisor.tend()).perform()
                continue
            self._current = job
            job.perform()
            self._current = None
        Task(lambda _cancel: self._forget_deleted_chats()).perform()  # closing cancels what was still queued
        self._supervisor.unload(exiting=True)
