"""Owns the worker. Every method here runs on the runtime's one long-lived thread."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError, failure
from radeonchat.base.jobs import as_failure
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import MIB
from radeonchat.hardware import Gpu, Machine, preferred_gpu
from radeonchat.inference import Reply, ReplyEvent, Request
from radeonchat.models import ModelInfo, read_model
from radeonchat.runtime.loading.attempt import (
    LoadAttempt,
    Running,
    file_stamps,
    loading_alone,
    prompt_cache_folder,
)
from radeonchat.runtime.loading.budgets import estimate_budget
from radeonchat.runtime.loading.loader import Loader
from radeonchat.runtime.machine_cache import MachineCache, Winner
from radeonchat.runtime.publisher import StatePublisher
from radeonchat.runtime.replying import ReplyRecorder
from radeonchat.runtime.requests import checked
from radeonchat.runtime.state import Loaded, Phase
from radeonchat.runtime.tuning.winners import race_offer, stored_winner
from radeonchat.runtime.watch import Watch
from radeonchat.worker import protocol

# With this, the worker is still gone within five seconds of the app.
_SAVE_ON_EXIT_SECONDS = 3.0
_SAVE_SECONDS = 15.0
_REFUSALS = frozenset({"prompt_too_long", "no_template", "template_error", "invalid_request"})

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self, settings: SettingsStore, detect: Callable[[], Machine], publisher: StatePublisher, watch: Watch,
        *, warm_shaders: bool, interactive: bool,
    ) -> None:  # fmt: skip
        self._settings, self._detect, self._publisher, self._watch = settings, detect, publisher, watch
        self._warm_shaders, self._interactive = warm_shaders, interactive
        self.records = MachineCache()
        self.running: Running | None = None
        self._last_used = time.monotonic()

    def refresh(self) -> Machine:
        machine = self._detect()
        if self.running:
            self._publisher.change(machine=machine)
        else:
            self._publisher.change(machine=machine, budget=estimate_budget(machine, self._settings.current))
            self._watch.follow(machine, self.chosen_gpu(machine, LoadOptions()), None)
        return machine

    def select(self, path: Path, options: LoadOptions | None) -> ModelInfo:
        """A file that cannot be read leaves the running model as it is."""
        with self._showing_failure():
            model = read_model(path)
        self.unload()
        if options is None:
            options = self._settings.current.model_wishes.get(str(model.path), LoadOptions())
        load_id = self._publisher.state.load_id + 1
        self._publisher.change(
            load_id=load_id, model=model, options=options, findings=(), tokens_per_second=None
        )
        return model

    def reload(self, cancel: threading.Event, options: LoadOptions | None = None) -> Loaded:
        state = self._publisher.state
        if state.model is None:
            raise failure("no_model", "No model is chosen.", "Pick a model first.")
        return self.load(state.model.path, state.options if options is None else options, cancel)

    def load(
        self, path: Path, options: LoadOptions | None, cancel: threading.Event, *, strict: bool = False
    ) -> Loaded:
        model = self.select(path, options)
        with self._showing_failure(), self.busy():
            running, findings = self.start(model, self._publisher.state.options, cancel, strict=strict)
            self._adopt(running, model, findings)
        return running.loaded

    def start(
        self,
        model: ModelInfo,
        options: LoadOptions,
        cancel: threading.Event,
        *,
        strict: bool,
        racing: bool = False,
    ) -> tuple[Running, tuple[Finding, ...]]:
        settings = self._settings.current
        report = (lambda phase, fraction: None) if racing else self._report
        report("checking", None)
        with loading_alone(cancel):
            machine = self._detect()
            self._publisher.change(machine=machine)
            # A GPU chosen earlier may have been taken out since; the best one then serves.
            if options.device is None and any(gpu.pci == settings.gpu for gpu in machine.gpus):
                options = replace(options, device=settings.gpu)
            load_attempt = LoadAttempt(
                model, machine, self.records, report, cancel,
                cache_bytes=settings.prompt_cache_mib * MIB, warm_shaders=self._warm_shaders,
            )  # fmt: skip
            winner: Winner | None = (
                None
                if racing
                else stored_winner(self.records, model, machine, self.chosen_gpu(machine, options))
            )
            with closing(load_attempt):
                return Loader(model, options, machine, self.records, load_attempt, report, cancel).load(
                    winner, strict
                )

    def chosen_gpu(self, machine: Machine, options: LoadOptions) -> Gpu | None:
        return preferred_gpu(machine, options.device or self._settings.current.gpu or None)

    def _adopt(self, running: Running, model: ModelInfo, findings: tuple[Finding, ...]) -> None:
        state = self._publisher.state
        assert state.machine is not None
        self.running, self._last_used = running, time.monotonic()
        known = state.budget.gpus if state.budget else ()
        seen = running.setup.budget.gpus
        gpus = (*seen, *(gpu for gpu in known if all(gpu.id != other.id for other in seen)))
        if self._interactive:
            self._settings.update(last_model=str(model.path))
            findings += race_offer(self.records, state.machine, self.chosen_gpu(state.machine, state.options))
        self._publisher.change(
            loaded=running.loaded, findings=findings, budget=replace(running.setup.budget, gpus=gpus)
        )
        gpu = running.targets[0].gpu if running.targets else self.chosen_gpu(state.machine, state.options)
        self._watch.follow(state.machine, gpu, running)
        log.info("running %s: %s", model.architecture, self._publisher.state.summary)

    def unload(self, *, exiting: bool = False) -> None:
        if self.running and self.running.worker.alive:
            with suppress(RadeonChatError):
                patience = _SAVE_ON_EXIT_SECONDS if exiting else _SAVE_SECONDS
                self.running.worker.call(protocol.SaveCache(), protocol.Done, patience=patience)
        if self.running:
            self._drop_worker()
            self._publisher.change(findings=())

    def _drop_worker(self) -> None:
        running, self.running = self.running, None
        if running:
            running.worker.close()
            self._publisher.change(loaded=None, phase="idle", progress=None)
            if machine := self._publisher.state.machine:
                self._watch.follow(machine, self.chosen_gpu(machine, LoadOptions()), None)

    def complete(
        self,
        request: Request,
        on_event: Callable[[ReplyEvent], None] | None,
        cancel: threading.Event,
    ) -> Reply:
        selected = self._publisher.state.selected
        if request.model and selected and request.model.path != selected:
            raise Cancelled
        if not (self.running and self.running.worker.alive) or self._model_file_changed():
            self.reload(cancel)
        running, model, settings = self.running, self._publisher.state.model, self._settings.current
        assert running is not None and model is not None
        template = request.template or settings.model_templates.get(str(model.path))
        speculation = request.speculation and settings.speculation
        command = protocol.Complete(replace(checked(request), template=template, speculation=speculation))
        recorder = ReplyRecorder(self._publisher, on_event, cancel, running.loaded.backend)
        with self.busy():
            self._report("reading", None)
            try:
                reply = running.worker.call(command, Reply, cancel, recorder.add)
            except Cancelled:
                reply = recorder.cut_short("cancelled")
            except RadeonChatError as error:
                if error.finding.cause == "device_lost":
                    self.records.note_device_loss(running.setup.model_key(model))
                if error.finding.cause not in _REFUSALS:
                    self._drop_worker()  # after a fault the device may be lost to that process
                elif not recorder.started:
                    raise
                reply = recorder.cut_short("error", replace(error.finding, action="retry"))
            if reply.tokens > 1 and reply.tokens_per_second:
                self._publisher.change(tokens_per_second=reply.tokens_per_second)
        return reply

    def _model_file_changed(self) -> bool:
        """A mapped file that is overwritten gives other answers without a word. A deleted one still works."""
        model = self._publisher.state.model
        try:
            return bool(model and self.running and file_stamps(model) != self.running.file_stamps)
        except OSError:
            return False

    def count_tokens(self, text: str, cancel: threading.Event) -> int:
        if self.running:
            with suppress(RadeonChatError):
                return self.running.worker.call(protocol.Count(text), protocol.Counted, cancel).tokens
        return -(-len(text.encode()) * 2 // 7)  # about 3.5 bytes a token

    def forget_chat(self, cache_key: str) -> None:
        if self.running:
            with suppress(RadeonChatError):
                self.running.worker.call(protocol.Forget(cache_key), protocol.Done)
        for path in prompt_cache_folder().glob(f"*{protocol.cache_file_prefix(cache_key)}*"):
            path.unlink(missing_ok=True)

    def tend(self) -> None:
        """Called about once a second while a model is loaded and nothing else is to be done."""
        if self.running is None:
            return
        worker, idle_minutes = self.running.worker, self._settings.current.idle_unload_minutes
        if not worker.alive:
            finding = replace(
                worker.cause_of_death(), fix="The next message loads the model again.", severity="warning"
            )
            self._drop_worker()
            self._publisher.set_finding(finding.cause, finding)
        elif idle_minutes and time.monotonic() - self._last_used > idle_minutes * 60:
            self.unload()
        elif self._watch.needs_engine_view:
            with suppress(RadeonChatError):
                for device in worker.call(protocol.ListDevices(), protocol.Devices).gpus[:1]:
                    self._watch.set_engine_view(device)

    def _report(self, phase: Phase, fraction: float | None) -> None:
        self._publisher.change(phase=phase, progress=None if fraction is None else round(fraction, 2))

    @contextmanager
    def busy(self) -> Iterator[None]:
        try:
            yield
        finally:
            if self.running and not self.running.worker.alive:
                self._drop_worker()
            self._last_used = time.monotonic()
            self._report("ready" if self.running else "idle", None)

    @contextmanager
    def _showing_failure(self) -> Iterator[None]:
        try:
            yield
        except Cancelled:
            raise
        except Exception as error:
            failed = as_failure(error)
            self._publisher.set_finding(failed.finding.cause, failed.finding)
            raise failed from None
