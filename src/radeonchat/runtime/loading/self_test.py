"""Before an engine is trusted on a GPU, a throwaway worker compares its logits with the CPU's."""

import logging
import math
import os
import tempfile
import threading
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import BACKEND_NAMES
from radeonchat.diagnosis import finding_for, has_trait
from radeonchat.engines.launching.environment import tuning_of
from radeonchat.engines.launching.observations import Observation, note
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.loading.setups import EngineSetup, Target
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import Load, LoadSpec, Logits, Placement, Probe

SELF_TEST_SECONDS = 120.0
SOFTWARE_SECONDS = 900.0  # it compiles every shader for the CPU
# Rounding differs by a few percent, as the CPU also quantises activations. Garbage differs by 100% or more.
MAX_RELATIVE_ERROR = 0.15
# Features that drivers are known to get wrong, turned off one group after another; the cheapest loss first.
_SWITCHES = {
    "vulkan": (
        ("GGML_VK_DISABLE_COOPMAT", "GGML_VK_DISABLE_COOPMAT2"),
        ("GGML_VK_DISABLE_INTEGER_DOT_PRODUCT", "GGML_VK_DISABLE_FUSION", "GGML_VK_DISABLE_ASYNC"),
        ("GGML_VK_DISABLE_F16",),
    ),
    "rocm": (("GGML_CUDA_DISABLE_FUSION", "GGML_CUDA_DISABLE_GRAPHS"),),
}
_FULL_PROBE = Probe(batch=tuple(index * index % 509 for index in range(512)), singles=(3, 141, 59))
# Shows most faults before the largest shaders, which can take minutes, have been compiled.
_QUICK_PROBE = Probe(batch=_FULL_PROBE.batch[:18], singles=())
_ALL_LAYERS = 99

log = logging.getLogger(__name__)


def switches_needed(
    setup: EngineSetup, target: Target, records: MachineCache, cancel: threading.Event
) -> dict[str, str]:
    """The variables with which this engine computes correctly on that GPU; usually none."""
    key = setup.key(target)
    with _observing(setup, target):
        if (switches := records.read().passed.get(key)) is None:
            with records.remembering_failures(key), _naming_the_test(setup, target):
                switches = _test(setup, target, cancel)
            with records.editing() as learned:
                learned.passed[key] = switches
    return switches


def note_passed(setup: EngineSetup) -> None:
    """For the CPU, where a model that has loaded and warmed up is test enough."""
    note(setup.launch, None, "test", Observation("passed"))


@contextmanager
def _naming_the_test(setup: EngineSetup, target: Target) -> Iterator[None]:
    """A crash often leaves nothing but its signal."""
    try:
        yield
    except RadeonChatError as error:
        engine, gpu = setup.launch.engine, f"{target.device.description} {target.device.driver}".strip()
        lines = (
            f"In the self-test of {BACKEND_NAMES[setup.backend]} on {gpu}",
            f"Engine: {engine.folder} {' '.join(engine.gfx_targets)}".strip(),
            *(f"{name}={value}" for name, value in tuning_of(setup.environment)),
            error.finding.detail,
        )
        raise RadeonChatError(replace(error.finding, detail="\n".join(lines).strip())) from error


@contextmanager
def _observing(setup: EngineSetup, target: Target | None) -> Iterator[None]:
    gpu = (target.gpu if target else None) or setup.chosen
    try:
        yield
    except RadeonChatError as error:
        # Memory that a game holds says nothing about the engine.
        if error.finding.cause not in ("out_of_vram", "out_of_ram", "worker_killed"):
            note(setup.launch, gpu, "test", Observation("failed", error.finding))
        raise
    note(setup.launch, gpu, "test", Observation("passed"))


def workaround_finding(setup: EngineSetup, switches: dict[str, str]) -> Finding:
    return Finding(
        "wrong_results",
        f"{BACKEND_NAMES[setup.backend]} gave wrong results here, so a driver feature is turned off.",
        "Answers are correct now, but may be slower. A newer graphics driver may cure it.",
        "warning",
        detail="Set: " + ", ".join(switches),
    )


def check_cpu(setup: EngineSetup, cancel: threading.Event) -> None:
    with _observing(setup, None), _model_on_cpu() as spec, WorkerProcess(setup.environment) as worker:
        rows = _logits(worker, spec, _FULL_PROBE, SELF_TEST_SECONDS, cancel)
        if not all(math.isfinite(value) for row in rows for value in row):
            title = "This engine computes wrong results on this CPU."
            raise RadeonChatError(finding_for("wrong_results", title=title))


def _test(setup: EngineSetup, target: Target, cancel: threading.Event) -> dict[str, str]:
    environment, names = setup.narrowed([target])
    patience = SOFTWARE_SECONDS if target.device.software else SELF_TEST_SECONDS
    switches: dict[str, str] = {}

    def agrees(worker: WorkerProcess, spec: LoadSpec, probe: Probe) -> bool:
        expected = _logits(worker, spec, probe, patience, cancel)
        got = _logits(worker, replace(spec, devices=names, layers=_ALL_LAYERS), probe, patience, cancel)
        errors = [math.dist(a, b) / (math.hypot(*a) or math.nan) for a, b in zip(expected, got, strict=True)]
        log.info("self-test of %s with %s: errors %s", setup.backend, list(switches), errors)
        return all(error <= MAX_RELATIVE_ERROR for error in errors)

    with _model_on_cpu() as spec:
        stages = ((replace(spec, flash_attention=False), _QUICK_PROBE), (spec, _FULL_PROBE))
        for group in ((), *_SWITCHES[setup.backend]):
            switches |= dict.fromkeys(group, "1")
            with WorkerProcess(environment | switches) as worker:
                if all(agrees(worker, *stage) for stage in stages):
                    return switches
    title = f"{BACKEND_NAMES[setup.backend]} computes wrong results on this GPU."
    # Flash attention and every doubtful driver feature have been tried off already.
    other = "ROCm" if setup.backend == "vulkan" else "Vulkan"
    fix = f"Update the graphics driver and undo any overclocking, then choose Retest. Or try {other}."
    raise RadeonChatError(finding_for("wrong_results", title=title, fix=fix))


@contextmanager
def _model_on_cpu() -> Iterator[LoadSpec]:
    from radeonchat.runtime.loading.self_test_model import write_self_test_model

    with tempfile.TemporaryDirectory(prefix="radeonchat-", ignore_cleanup_errors=True) as folder:
        write_self_test_model(model := Path(folder) / "self-test.gguf")
        yield LoadSpec(os.fsencode(model), context=1024, threads=1, repack=False)


def _logits(
    worker: WorkerProcess, spec: LoadSpec, probe: Probe, patience: float, cancel: threading.Event
) -> list["array[float]"]:
    try:
        worker.call(Load(spec), Placement, cancel, patience=patience, stop_seconds=0)
        return [
            array("f", row)
            for row in worker.call(probe, Logits, cancel, patience=patience, stop_seconds=0).rows
        ]
    except RadeonChatError as error:
        if has_trait(error.finding.cause, "model_fault"):  # this model is sound, so the engine is not
            raise RadeonChatError(finding_for("engine_crashed", detail=error.finding.detail)) from error
        raise
