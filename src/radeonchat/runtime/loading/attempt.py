"""One attempt to run one plan: load it, warm it up, and measure where it went."""

import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.base.text import GIB, format_bytes
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import Machine, read_once
from radeonchat.inference import Progress, ReplyEvent
from radeonchat.models import ModelInfo
from radeonchat.planning import DraftPlan, DryRunResult, Plan, ProjectorPlan
from radeonchat.runtime.loading.room import Neighbour
from radeonchat.runtime.loading.setups import LISTING_SECONDS, EngineSetup, Target
from radeonchat.runtime.machine_cache import MachineCache
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.runtime.state import Loaded, Phase
from radeonchat.worker import protocol

_STOP_LOADING_SECONDS = 0.5
_CRASHES = ("engine_crashed", "illegal_instruction")
_PLAUSIBLE_OVERHEAD = range(1, GIB)

OnPhase = Callable[[Phase, float | None], None]


class Running(NamedTuple):
    worker: WorkerProcess
    setup: EngineSetup
    targets: tuple[Target, ...]  # those in use
    loaded: Loaded
    file_stamps: dict[Path, tuple[int, int]]

    @property
    def names(self) -> dict[str, str]:
        """What the worker calls each GPU, by the GPU's id."""
        ids = (target.budget.id for target in self.targets)
        return dict(zip(ids, self.setup.narrowed(self.targets)[1], strict=True))

    @property
    def placed(self) -> dict[str, int]:
        """The engine's buffers on each GPU."""
        buffers = self.loaded.placement.gpus
        return {gpu: buffers.get(name, protocol.Buffers()).total for gpu, name in self.names.items()}

    @property
    def held(self) -> dict[str, int]:
        """The same with the driver's overhead, and the projector."""
        held, loaded = self.placed, self.loaded
        if held:
            overhead = max(0, (loaded.used_bytes or 0) - sum(held.values()))
            held[loaded.device] += overhead + (loaded.projector.gpu_bytes if loaded.projector else 0)
        return held

    def as_neighbour(self, path: Path, movable: bool) -> Neighbour:
        loaded, ram = self.loaded, self.loaded.placement.ram
        projector = None if loaded.projector else loaded.plan.projector
        promised = {loaded.device: projector.bytes} if projector and projector.on_gpu else {}
        return Neighbour(
            path, self.held, promised, ram.total, ram.weights if loaded.plan.mmap else 0, movable
        )

    def files_changed(self) -> bool:
        """A mapped file that is overwritten gives other answers without a word. A deleted one still works."""
        try:
            return _stamps(self.file_stamps) != self.file_stamps
        except OSError:
            return False


def _stamps(files: Iterable[Path]) -> dict[Path, tuple[int, int]]:
    return {file: ((status := file.stat()).st_size, status.st_mtime_ns) for file in files}


def as_seen_on(backend: Backend, finding: Finding) -> Finding:
    """The usual advice for a crash names the graphics driver, which has no part in one on the CPU."""
    if backend != "cpu" or finding.cause not in ("engine_crashed", "engine_hung"):
        return finding
    fix = "Try again. If it happens again, try another model, or install the engine afresh."
    return replace(finding, title=f"{finding.title.removesuffix('.')} on the CPU.", fix=fix)


def prompt_cache_folder() -> Path:
    return folders.cache_dir() / "prompts"


def targets_of(setup: EngineSetup, plan: Plan) -> tuple[Target, ...]:
    by_id = {target.budget.id: target for target in setup.targets}
    return tuple(by_id[gpu.id] for gpu in plan.gpus)


def load_spec(model: ModelInfo, plan: Plan, devices: tuple[str, ...]) -> protocol.LoadSpec:
    return protocol.LoadSpec(
        path=os.fsencode(model.path),
        later_parts=tuple(map(os.fsencode, model.parts[1:])),
        devices=devices,
        split=tuple(gpu.share for gpu in plan.gpus),
        layers=plan.layers + plan.cpu_ffn_layers,
        context=plan.context,
        kv_type=plan.kv_type,
        flash_attention=plan.flash_attention,
        micro_batch=plan.micro_batch,
        threads=plan.threads,
        mmap=plan.mmap,
        cpu_tensors=plan.cpu_tensors,
        slots=plan.slots,
        rollback=plan.rollback,
        expert_cache_bytes=plan.expert_cache_bytes,
        draft=_draft_spec(plan.draft) if plan.draft else None,
        projector=_projector_spec(plan.projector) if plan.projector else None,
        embedding=plan.embedding,
    )


def _draft_spec(draft: DraftPlan) -> protocol.DraftSpec:
    return protocol.DraftSpec(draft.kind, os.fsencode(draft.path) if draft.path else None)


def _projector_spec(projector: ProjectorPlan) -> protocol.ProjectorSpec:
    return protocol.ProjectorSpec(os.fsencode(projector.path), projector.on_gpu, projector.max_image_tokens)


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
        machine: Machine,
        records: MachineCache,
        report: OnPhase,
        cancel: threading.Event,
        *,
        cache_bytes: int,
        warm_shaders: bool,
    ) -> None:
        self._machine, self._records = machine, records
        self.report, self.cancel = report, cancel
        self._cache_bytes, self._warm_shaders = cache_bytes, warm_shaders
        self._spare: tuple[dict[str, str], WorkerProcess] | None = None

    def close(self) -> None:
        if self._spare:
            self._spare[1].close()
        self._spare = None

    def start(self, model: ModelInfo, setup: EngineSetup, plan: Plan, switches: dict[str, str]) -> Running:
        try:
            try:
                return self._start(model, setup, plan, switches, repack=True)
            except RadeonChatError as error:
                if error.finding.cause not in _CRASHES:
                    raise
            # Some compilers miscompile the engine's AMX code, which only repacked weights reach.
            return self._start(model, setup, plan, switches, repack=False)
        except RadeonChatError as error:
            if error.finding.cause == "device_lost":
                self.close()
            raise RadeonChatError(as_seen_on(setup.backend if plan.gpus else "cpu", error.finding)) from None

    def _start(
        self, model: ModelInfo, setup: EngineSetup, plan: Plan, switches: dict[str, str], *, repack: bool
    ) -> Running:
        self._require_ram(model, plan, setup)
        targets, stamps = targets_of(setup, plan), _stamps(model.parts)
        environment, names = setup.narrowed(targets)
        worker = self._worker_for(environment | switches)
        identity = digest(model.fingerprint, setup.launch.fingerprint)
        disk = protocol.DiskCache(os.fsencode(prompt_cache_folder()), identity, self._cache_bytes)
        spec = replace(load_spec(model, plan, names), repack=repack)
        command = protocol.Load(spec, disk if self._cache_bytes else None)
        self.report("loading", 0.0)
        placement = worker.call(
            command,
            protocol.Placement,
            self.cancel,
            partial(self._on_progress, "loading"),
            stop_seconds=_STOP_LOADING_SECONDS,
        )
        self._spare = None  # after a fault from here on, the device may be lost to this process
        try:
            placement = _count_only_placed_layers(placement, plan)
            self.report("warming", None)
            shaders = self._warm_shaders and bool(targets) and not targets[0].device.software
            self._warm_up(worker, "short" if shaders else "none")
            used = self._bytes_used(worker, targets, names)
            key = digest(setup.model_key(model), plan.kv_type, plan.micro_batch, placement.flash_attention)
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
        worker.call(command, protocol.Done, self.cancel, on_progress, stop_seconds=_STOP_LOADING_SECONDS)

    def _on_progress(self, phase: Phase, event: ReplyEvent) -> None:
        if isinstance(event, Progress):
            self.report(phase, event.fraction)

    def _require_ram(self, model: ModelInfo, plan: Plan, setup: EngineSetup) -> None:
        # The system would grant this memory, and then freeze or kill something when it is touched.
        unavoidable = plan.ram_bytes - (model.bytes if plan.mmap else 0)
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
        now = worker.call(protocol.ListDevices(), protocol.Devices, self.cancel).gpus
        used = sum(t.device.free_bytes for t in targets) - sum(d.free_bytes for d in now if d.name in names)
        return used if used > 0 else None

    def _remember_overhead(self, key: str, overhead: int) -> None:
        if overhead in _PLAUSIBLE_OVERHEAD:
            with self._records.editing() as learned:
                learned.overheads[key] = overhead


def _count_only_placed_layers(placement: protocol.Placement, plan: Plan) -> protocol.Placement:
    """The engine leaves weights that a device cannot hold in RAM, and still calls their layers offloaded."""
    placement = replace(placement, layers=max(0, placement.layers - plan.cpu_ffn_layers))
    planned = sum(gpu.weights for gpu in plan.gpus)
    placed = sum(buffers.weights for buffers in placement.gpus.values())
    if placed >= 0.9 * planned:
        return placement
    if (layers := placement.layers * placed // planned) or (placed and plan.cpu_ffn_layers):
        return replace(placement, layers=layers)
    title = "The GPU accepted almost none of the model's weights."
    raise RadeonChatError(finding_for("no_layers_offloaded", title=title, fix="Update the graphics driver."))
