"""One attempt to run one plan: load it, warm it up, and measure where it went."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout
from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.text import GIB, format_bytes
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import Machine, read_once
from radeonchat.inference import Progress, ReplyEvent
from radeonchat.models import ModelInfo
from radeonchat.planning import DryRunResult, Plan
from radeonchat.runtime.loading.setups import LISTING_SECONDS, EngineSetup, Target
from radeonchat.runtime.machine_cache import MachineCache
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.runtime.state import Loaded, Phase
from radeonchat.worker import protocol

_STOP_LOADING_SECONDS = 0.5
_PLAUSIBLE_OVERHEAD = range(1, GIB)

OnPhase = Callable[[Phase, float | None], None]


class Running(NamedTuple):
    worker: WorkerProcess
    setup: EngineSetup
    targets: tuple[Target, ...]  # those in use
    loaded: Loaded
    file_stamps: list[tuple[int, int]]


def file_stamps(model: ModelInfo) -> list[tuple[int, int]]:
    return [(status.st_size, status.st_mtime_ns) for status in map(os.stat, model.parts)]


def prompt_cache_folder() -> Path:
    return folders.cache_dir() / "prompts"


@contextmanager
def loading_alone(cancel: threading.Event) -> Iterator[None]:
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


def targets_of(setup: EngineSetup, plan: Plan) -> tuple[Target, ...]:
    by_id = {target.budget.id: target for target in setup.targets}
    return tuple(by_id[gpu.id] for gpu in plan.gpus)


def load_spec(model: ModelInfo, plan: Plan, devices: tuple[str, ...]) -> protocol.LoadSpec:
    return protocol.LoadSpec(
        path=os.fsencode(model.path),
        later_parts=tuple(map(os.fsencode, model.parts[1:])),
        devices=devices,
        split=tuple(gpu.share for gpu in plan.gpus),
        layers=plan.layers,
        context=plan.context,
        kv_type=plan.kv_type,
        flash_attention=plan.flash_attention,
        micro_batch=plan.micro_batch,
        threads=plan.threads,
        mmap=plan.mmap,
        cpu_tensors=plan.cpu_tensors,
    )


def dry_run(model: ModelInfo, plan: Plan, setup: EngineSetup, cancel: threading.Event) -> DryRunResult:
    environment, names = setup.narrowed(targets_of(setup, plan))
    with WorkerProcess(environment) as worker:
        command = protocol.DryRun(load_spec(model, plan, names))
        placement = worker.call(command, protocol.Placement, cancel, patience=LISTING_SECONDS, stop_seconds=0)
    gpus = [placement.gpus[name] for name in names]
    caches, working = tuple(gpu.cache for gpu in gpus), tuple(gpu.working for gpu in gpus)
    return DryRunResult(plan, caches, working, placement.ram.cache, placement.ram.working)


class LoadAttempt:
    """Starts plans of one model. A worker whose context did not fit keeps its weights for the next plan."""

    def __init__(
        self,
        model: ModelInfo,
        machine: Machine,
        records: MachineCache,
        report: OnPhase,
        cancel: threading.Event,
        *,
        cache_bytes: int,
        warm_shaders: bool,
    ) -> None:
        self._model, self._machine, self._records = model, machine, records
        self._report, self._cancel = report, cancel
        self._cache_bytes, self._warm_shaders = cache_bytes, warm_shaders
        self._spare: tuple[dict[str, str], WorkerProcess] | None = None

    def close(self) -> None:
        if self._spare:
            self._spare[1].close()
        self._spare = None

    def start(self, setup: EngineSetup, plan: Plan, switches: dict[str, str]) -> Running:
        try:
            return self._start(setup, plan, switches, repack=True)
        except RadeonChatError as error:
            if error.finding.cause == "device_lost":
                self.close()
            if error.finding.cause != "illegal_instruction":
                raise
        # GCC 12.2 miscompiles the engine's AMX code, which only repacked weights reach.
        return self._start(setup, plan, switches, repack=False)

    def _start(self, setup: EngineSetup, plan: Plan, switches: dict[str, str], *, repack: bool) -> Running:
        self._require_ram(plan, setup)
        targets, stamps = targets_of(setup, plan), file_stamps(self._model)
        environment, names = setup.narrowed(targets)
        worker = self._worker_for(environment | switches)
        identity = digest(self._model.fingerprint, setup.launch.fingerprint)
        disk = protocol.DiskCache(os.fsencode(prompt_cache_folder()), identity, self._cache_bytes)
        spec = replace(load_spec(self._model, plan, names), repack=repack)
        command = protocol.Load(spec, disk if self._cache_bytes else None)
        self._report("loading", 0.0)
        placement = worker.call(
            command,
            protocol.Placement,
            self._cancel,
            partial(self._on_progress, "loading"),
            stop_seconds=_STOP_LOADING_SECONDS,
        )
        self._spare = None  # after a fault from here on, the device may be lost to this process
        try:
            placement = _count_only_placed_layers(placement, plan)
            self._report("warming", None)
            shaders = self._warm_shaders and bool(targets) and not targets[0].device.software
            self._warm_up(worker, "short" if shaders else "none")
            used = self._bytes_used(worker, targets, names)
            key = digest(
                setup.model_key(self._model), plan.kv_type, plan.micro_batch, placement.flash_attention
            )
            if shaders and key not in self._records.read().warmed:
                self._warm_up(worker, "long")
                with self._records.editing() as learned:
                    learned.warmed.add(key)
        except BaseException:
            worker.close()
            raise
        if (
            used
            and shaders
            and len(targets) == 1
            and plan.layers == plan.total_layers
            and not plan.cpu_tensors
        ):
            self._remember_overhead(
                setup.key(targets[0]), used - placement.gpus[names[0]].total - plan.gpus[0].shaders
            )
        loaded = Loaded(
            backend=setup.backend if targets else "cpu",
            device=targets[0].budget.id if targets else "cpu",
            device_name=" + ".join(target.budget.name for target in targets) or "CPU",
            plan=plan,
            placement=placement,
            fell_back=False,
            used_bytes=used,
        )
        return Running(worker, setup, targets, loaded, stamps)

    def _worker_for(self, environment: dict[str, str]) -> WorkerProcess:
        if not (self._spare and self._spare[0] == environment and self._spare[1].alive):
            self.close()
            self._spare = environment, WorkerProcess(environment)
        return self._spare[1]

    def _warm_up(self, worker: WorkerProcess, shaders: Literal["none", "short", "long"]) -> None:
        command, on_progress = protocol.WarmUp(shaders), partial(self._on_progress, "warming")
        worker.call(command, protocol.Done, self._cancel, on_progress, stop_seconds=_STOP_LOADING_SECONDS)

    def _on_progress(self, phase: Phase, event: ReplyEvent) -> None:
        if isinstance(event, Progress):
            self._report(phase, event.fraction)

    def _require_ram(self, plan: Plan, setup: EngineSetup) -> None:
        # The system would grant this memory, and then freeze or kill something when it is touched.
        unavoidable = plan.ram_bytes - (self._model.bytes if plan.mmap else 0)
        if unavoidable > setup.budget.ram_bytes:
            needed, free = format_bytes(plan.ram_bytes), format_bytes(setup.budget.ram_bytes)
            title = f"This needs {needed} of RAM, and {free} is free."
            raise RadeonChatError(finding_for("out_of_ram", title=title))

    def _bytes_used(
        self, worker: WorkerProcess, targets: tuple[Target, ...], names: tuple[str, ...]
    ) -> int | None:
        """By the OS's count for this process, or else by how much the driver's free memory has shrunk."""
        if not targets or targets[0].budget.integrated:
            return None
        ours = [
            target.gpu and read_once(target.gpu, self._machine, worker.pid).vram_ours for target in targets
        ]
        if all(ours):
            return sum(count or 0 for count in ours)
        now = worker.call(protocol.ListDevices(), protocol.Devices, self._cancel).gpus
        used = sum(t.device.free_bytes for t in targets) - sum(d.free_bytes for d in now if d.name in names)
        return used if used > 0 else None

    def _remember_overhead(self, key: str, overhead: int) -> None:
        if overhead in _PLAUSIBLE_OVERHEAD:
            with self._records.editing() as learned:
                learned.overheads[key] = overhead


def _count_only_placed_layers(placement: protocol.Placement, plan: Plan) -> protocol.Placement:
    """The engine leaves weights that a device cannot hold in RAM, and still calls their layers offloaded."""
    planned = sum(gpu.weights for gpu in plan.gpus)
    placed = sum(buffers.weights for buffers in placement.gpus.values())
    if placed >= 0.9 * planned:
        return placement
    if layers := placement.layers * placed // planned:
        return replace(placement, layers=layers)
    title = "The GPU accepted almost none of the model's weights."
    raise RadeonChatError(finding_for("no_layers_offloaded", title=title, fix="Update the graphics driver."))
