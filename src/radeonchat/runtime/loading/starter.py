"""Everything that a host's thread does to get from a model and its options to a running worker."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from filelock import FileLock, Timeout
from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.findings import Cancelled, Finding
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.base.text import MIB
from radeonchat.hardware import Gpu, Machine, preferred_gpu
from radeonchat.models import ModelInfo
from radeonchat.runtime.loading.attempt import LoadAttempt, OnPhase, Running
from radeonchat.runtime.loading.loader import Loader, Order
from radeonchat.runtime.loading.room import Crowded, Neighbour
from radeonchat.runtime.machine_cache import MachineCache
from radeonchat.runtime.state import Outlook
from radeonchat.runtime.tuning.winners import outlook_for


class Start(NamedTuple):
    running: Running
    findings: tuple[Finding, ...]
    machine: Machine
    outlook: Outlook


def chosen_gpu(machine: Machine, options: LoadOptions, settings: Settings) -> Gpu | None:
    return preferred_gpu(machine, options.device or settings.gpu or None)


def with_settings(options: LoadOptions, machine: Machine, settings: Settings) -> LoadOptions:
    # A GPU chosen earlier may have been taken out since; the best one then serves.
    if options.device is None and any(gpu.pci == settings.gpu for gpu in machine.gpus):
        options = replace(options, device=settings.gpu)
    return options if settings.speculation else replace(options, mtp=False, draft=None)


class Starter:
    def __init__(self, settings: SettingsStore, detect: Callable[[], Machine], *, warm_shaders: bool) -> None:
        self._settings, self._warm_shaders = settings, warm_shaders
        self.detect = detect
        self.records = MachineCache()

    def outlook(self, model: ModelInfo, options: LoadOptions, machine: Machine) -> Outlook:
        return outlook_for(self.records, model, machine, chosen_gpu(machine, options, self._settings.current))

    def start(
        self,
        model: ModelInfo,
        options: LoadOptions,
        report: OnPhase,
        cancel: threading.Event,
        *,
        neighbours: Sequence[Neighbour] = (),
        strict: bool = False,
        racing: bool = False,
    ) -> Start:
        """Raises Crowded when a neighbour must go first."""
        settings = self._settings.current
        report("checking", None)
        with _loading_alone(cancel):
            machine = self.detect()
            options = with_settings(options, machine, settings)
            model = model if options.draft else replace(model, draft=None)
            outlook = Outlook() if racing else self.outlook(model, options, machine)
            order = Order(model, options, machine, tuple(neighbours), outlook.winner, strict)
            attempt = LoadAttempt(
                machine,
                self.records,
                report,
                cancel,
                cache_bytes=settings.prompt_cache_mib * MIB,
                warm_shaders=self._warm_shaders and model.kind == "chat",
            )
            with closing(attempt):
                return Start(*self._load(order, attempt), machine, outlook)

    def _load(self, order: Order, attempt: LoadAttempt) -> tuple[Running, tuple[Finding, ...]]:
        try:
            return Loader(order, self.records, attempt).load()
        except Crowded as crowded:
            if crowded.neighbour:
                raise
        on_cpu = order._replace(options=replace(order.options, backend="cpu"))
        running, findings = Loader(on_cpu, self.records, attempt).load()
        title = "Texts are embedded on the CPU, since the GPU has no room for the embedding model."
        fix = "That is slower, and leaves the chat model where it is."
        return running, (Finding("embedder_on_cpu", title, fix, "info"), *findings)


@contextmanager
def _loading_alone(cancel: threading.Event) -> Iterator[None]:
    """Two processes that plan at once would both count on the same free memory."""
    with ExitStack() as held:
        with suppress(OSError):
            folders.cache_dir().mkdir(parents=True, exist_ok=True)
            lock = FileLock(folders.cache_dir() / "loading.lock", timeout=0.1)
            while not lock.is_locked:
                if cancel.is_set():
                    raise Cancelled
                with suppress(Timeout):
                    held.enter_context(lock)
        yield
