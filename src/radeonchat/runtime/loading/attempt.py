"""One attempt to run one plan: load it, warm it up, and measure where it went."""

import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.base.text import GIB, format_bytes
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import read_once
from radeonchat.inference import Progress, ReplyEvent
from radeonchat.models import ModelInfo
from radeonchat.planning import DraftPlan, DryRunResult, Plan, ProjectorPlan
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.learned.records import TuningRecords
from radeonchat.runtime.loading.running import Running, stamps_of
from radeonchat.runtime.loading.self_test import note_passed
from radeonchat.runtime.loading.setups import LISTING_SECONDS, EngineSetup, Target
from radeonchat.runtime.loading.spare_worker import SpareWorker
from radeonchat.runtime.process.worker_process import SILENT_SECONDS, WorkerProcess
from radeonchat.runtime.state import Loaded, Phase
from radeonchat.worker import protocol

_STOP_LOADING_SECONDS = 0.5
_POLL_SECONDS = 0.05
_CRASHES = ("engine_crashed", "illegal_instruction")
_PLAUSIBLE_OVERHEAD = range(1, GIB)

OnPhase = Callable[[Phase, float | None], None]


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


class Context(NamedTuple):
    """What every attempt of one load shares."""

    report: OnPhase
    cancel: threading.Event
    hurry: threading.Event  # a request is waiting
    cache_bytes: int
    warm_shaders: bool


class LoadAttempt:
    """Starts plans of one model."""

    def __init__(
        self, context: Context, spare: SpareWorker, records: MachineCache, tuning: TuningRecords
    ) -> None:
        self.report, self.cancel, self._hurry, self._cache_bytes, self._warm_shaders = context
        self.spare, self._records, self._tuning = spare, records, tuning

    def start(self, model: ModelInfo, setup: EngineSetup, plan: Plan, switches: dict[str, str]) -> Running:
        # Some compilers miscompile the engine's AMX code, which only repacked weights reach.
        key = digest(setup.launch.fingerprint, model.fingerprint)
        try:
            if key not in self._tuning.read().unpacked:
                try:
                    return self._start(model, setup, plan, switches, repack=True)
                except RadeonChatError as error:
                    if error.finding.cause not in _CRASHES:
                        raise
            running = self._start(model, setup, plan, switches, repack=False)
        except RadeonChatError as error:
            if error.finding.cause == "device_lost":
                self.spare.close()
            raise RadeonChatError(as_seen_on(setup.backend if plan.gpus else "cpu", error.finding)) from None
        with self._tuning.editing() as tuning:
            tuning.unpacked.add(key)
        return running

    def _start(
        self, model: ModelInfo, setup: EngineSetup, plan: Plan, switches: dict[str, str], *, repack: bool
    ) -> Running:
        self._require_ram(model, plan, setup)
        targets, stamps = targets_of(setup, plan), stamps_of(model.parts)
        environment, names = setup.narrowed(targets)
        worker = self.spare.worker_for(environment | switches)
        identity = digest(model.fingerprint, setup.launch.fingerprint)
        disk = protocol.DiskCache(os.fsencode(prompt_cache_folder()), identity, self._cache_bytes)
        spec = replace(load_spec(model, plan, names), repack=repack)
        self.report("loading", 0.0)
        placement = worker.call(
            protocol.Load(spec, disk if self._cache_bytes else None),
            protocol.Placement,
            self.cancel,
            partial(self._on_progress, "loading"),
            stop_seconds=_STOP_LOADING_SECONDS,
        )
        self.spare.hand_over()  # after a fault from here on, the device may be lost to this process
        try:
            loaded = Loaded(
                backend=setup.backend if targets else "cpu",
                device=targets[0].budget.id if targets else "cpu",
                device_name=" + ".join(target.budget.name for target in targets) or "CPU",
                plan=plan,
                placement=_count_only_placed_layers(placement, plan),
                fell_back=False,
            )
            running = self._warmed(model, Running(worker, setup, targets, loaded, stamps))
        except BaseException:
            worker.close()
            raise
        if targets and not switches:
            self.spare.remember(setup, targets)
        elif setup.backend == "cpu":
            note_passed(setup)
        return running

    def _warmed(self, model: ModelInfo, running: Running) -> Running:
        """Shaders are compiled once, while no request waits. Later they are only read, in a quiet moment."""
        worker, setup, targets, loaded, _ = running
        plan = loaded.plan
        self.report("warming", None)
        self._warm_up(worker, "none")
        has_shaders = self._warm_shaders and bool(targets) and not targets[0].device.software
        kernels = plan.kv_type, plan.micro_batch, loaded.placement.flash_attention
        key = digest(setup.model_key(model), kernels, plan.draft and (plan.draft.kind, plan.draft.path))
        compiled = has_shaders and key not in self._records.read().warmed and self._warm_up(worker, "short")
        used = self._bytes_used(running)
        if compiled and self._warm_up(worker, "long"):
            with self._records.editing() as learned:
                learned.warmed.add(key)
        if has_shaders and not compiled:
            worker.submit(protocol.WarmUp("short", when_idle=True), protocol.Done)
        is_whole = len(targets) == 1 and plan.layers == plan.total_layers and not plan.cpu_tensors
        if used and compiled and is_whole:
            overhead = used - sum(running.placed.values()) - plan.gpus[0].shaders
            self._remember_overhead(setup.key(targets[0]), overhead)
        return running._replace(loaded=replace(loaded, used_bytes=used))

    def _warm_up(self, worker: WorkerProcess, shaders: Literal["none", "short", "long"]) -> bool:
        """False if it gave way to a request."""

        def gives_way() -> bool:
            return shaders != "none" and self._hurry.is_set()

        if gives_way():
            return False
        ended, on_progress = threading.Event(), partial(self._on_progress, "warming")
        job = worker.submit(protocol.WarmUp(shaders), protocol.Done, on_progress, stop_seconds=SILENT_SECONDS)
        job.add_done_callback(lambda _job: ended.set())
        while not ended.wait(_POLL_SECONDS):
            if self.cancel.is_set():
                raise Cancelled
            if gives_way():
                job.cancel()
        if job.problem:
            raise RadeonChatError(job.problem)
        return not job.cancelling.is_set()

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

    def _bytes_used(self, running: Running) -> int | None:
        """By the OS's count for this process, or else by how much the driver's free memory has shrunk."""
        worker, setup, targets, names = running.worker, running.setup, running.targets, running.names.values()
        if not targets or targets[0].budget.integrated:
            return None
        ours = [
            target.gpu and read_once(target.gpu, setup.machine, worker.pid).vram_ours for target in targets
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
