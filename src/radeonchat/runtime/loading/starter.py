"""Everything that a host's thread does to get from a model and its options to a running worker."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import NamedTuple

from filelock import FileLock, Timeout
from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.findings import Cancelled, Finding
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.base.text import MIB
from radeonchat.engines import STATE_NAMES, backend_statuses
from radeonchat.hardware import Gpu, Machine, preferred_gpu, vulkan_files
from radeonchat.models import ModelInfo
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.learned.records import TuningRecords
from radeonchat.runtime.learned.speeds import Slowdown, SpeedHistory, add_samples, new_record
from radeonchat.runtime.learned.winners import Outlook, outlook_for
from radeonchat.runtime.loading.attempt import Context, LoadAttempt, OnPhase
from radeonchat.runtime.loading.loader import Loader, Order
from radeonchat.runtime.loading.room import Crowded, Neighbour
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.loading.spare_worker import SpareWorker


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
    """Its methods wait on disks and workers."""

    def __init__(
        self, settings: SettingsStore, detect: Callable[[], Machine], *, warm_shaders: bool, interactive: bool
    ) -> None:
        self._settings, self._warm_shaders, self._interactive = settings, warm_shaders, interactive
        self.detect = detect
        self.records, self.tuning = MachineCache(), TuningRecords()

    def outlook(self, model: ModelInfo, options: LoadOptions, machine: Machine) -> Outlook:
        outlook = outlook_for(
            self.tuning, model, machine, chosen_gpu(machine, options, self._settings.current)
        )
        # Finding the Vulkan loader starts a program, which a command should not wait for.
        return replace(outlook, vulkan_drivers=repr(vulkan_files(machine))) if self._interactive else outlook

    def unusable(self, options: LoadOptions, machine: Machine) -> dict[Backend, str]:
        statuses = backend_statuses(machine, chosen_gpu(machine, options, self._settings.current))
        return {status.backend: STATE_NAMES[status.state] for status in statuses if not status.usable}

    def speeds(self) -> SpeedHistory:
        return SpeedHistory(self.tuning.read().speeds)

    def note_speeds(self, model: ModelInfo, running: Running, samples: Sequence[float]) -> Slowdown | None:
        loaded, engine = running.loaded, running.setup.launch.fingerprint
        blank = new_record(model, loaded.plan, loaded.backend, running.driver, engine)
        return add_samples(self.tuning, blank, samples)

    def forget_tests(self) -> None:
        self.records.forget_tests()
        self.records.forget_tuning()
        with self.tuning.editing() as tuning:
            tuning.winners, tuning.listings, tuning.unpacked = {}, {}, set()

    def start(
        self,
        model: ModelInfo,
        options: LoadOptions,
        report: OnPhase,
        cancel: threading.Event,
        *,
        hurry: threading.Event | None = None,
        neighbours: Sequence[Neighbour] = (),
        strict: bool = False,
        racing: bool = False,
        long_chat: bool = False,
    ) -> Start:
        """Raises Crowded when a neighbour must go first."""
        settings = self._settings.current
        report("checking", None)
        with _loading_alone(cancel):
            machine = self.detect()
            options = with_settings(options, machine, settings)
            model = model if options.draft else replace(model, draft=None)
            outlook = Outlook() if racing else self.outlook(model, options, machine)
            speeds = SpeedHistory() if racing else self.speeds()
            long_chat |= racing  # a race times the feed-forward split deep in a chat
            order = Order(
                model, options, machine, tuple(neighbours), outlook.winner, speeds, strict, long_chat
            )
            warms = self._warm_shaders and model.kind == "chat" and not racing
            context = Context(
                report, cancel, hurry or threading.Event(), settings.prompt_cache_mib * MIB, warms
            )
            with closing(SpareWorker(self.tuning, machine, options)) as spare:
                attempt = LoadAttempt(context, spare, self.records, self.tuning)
                running, findings = self._load(order, attempt)
        loaded = replace(running.loaded, setbacks=tuple(finding.cause for finding in findings))
        return Start(running._replace(loaded=loaded), findings, machine, outlook)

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
