"""Where each backend stands on this machine, and what an install would fetch."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.base.text import MIB, format_bytes
from radeonchat.engines.discovery import Engine, find_engines
from radeonchat.engines.launch import launches
from radeonchat.engines.rocm_fit import (
    engine_target,
    has_amd_runtime,
    no_kernels,
    rocm_fits,
    wheel_target,
)
from radeonchat.engines.rocm_runtime import WHEEL_LIBRARIES
from radeonchat.engines.store import LIBRARY_FOLDER, engine_home, fast_cpu_home, folder_bytes, folders_of
from radeonchat.hardware import Gpu, Machine, backend_obstacle, driver_hip_versions

# Estimates, since the app asks no server before the user does. A download shows the real size at once.
_WHEEL_BYTES = {"cpu": 25 * MIB, "vulkan": 100 * MIB, "rocm": 1200 * MIB}
_RUNTIME_BYTES = 850 * MIB
_WHEEL_HIP = 7  # upstream's Windows wheel takes it from the graphics driver
STATE_NAMES = {
    "ready": "Ready",
    "installable": "Can be installed",
    "buildable": "Can be built",
    "unavailable": "Not for this computer",
}
_ORIGINS = {
    "environment": "Named by LLAMA_CPP_LIB_PATH",
    "installed": "Installed",
    "built": "Built on this computer",
    "bundled": "Included with RadeonChat",
    "pip": "Came with llama-cpp-python",
}


class Offer(Struct, frozen=True):
    """What `install_engine` would download."""

    wheel: bool
    runtime_target: str | None = None  # AMD's runtime too, with kernels for this target


class BackendStatus(Struct, frozen=True):
    backend: Backend
    state: Literal["ready", "installable", "buildable", "unavailable"]
    summary: str  # a sentence or two
    download_bytes: int | None = None  # an estimate
    reason: Finding | None = None  # why it is not ready
    engine: Engine | None = None  # the one that would be tried first
    notes: tuple[Finding, ...] = ()
    removable_bytes: int = 0


def backend_statuses(machine: Machine, gpu: Gpu | None) -> tuple[BackendStatus, ...]:
    order: tuple[Backend, ...] = ("vulkan", "rocm", "cpu")
    return tuple(_status(backend, machine, gpu) for backend in order)


def _status(backend: Backend, machine: Machine, gpu: Gpu | None) -> BackendStatus:
    try:
        found = launches(backend, [gpu] if gpu else [], machine)
    except RadeonChatError as error:
        status = _not_ready(backend, machine, gpu, error.finding)
    else:
        launch = next(one for one in found if not one.engine.folder.is_relative_to(fast_cpu_home()))
        summary = f"{_ORIGINS[launch.engine.origin]}."
        status = BackendStatus(backend, "ready", summary, engine=launch.engine, notes=launch.notes)
    return replace(status, removable_bytes=folder_bytes(*folders_of(backend)))


def _not_ready(backend: Backend, machine: Machine, gpu: Gpu | None, reason: Finding) -> BackendStatus:
    barred = _obstacle(backend, machine, gpu)
    # A finding that points elsewhere, to the driver say, is not cured by any engine.
    if barred or reason.action != "open_engines":
        return BackendStatus(backend, "unavailable", (barred or reason).title, reason=barred or reason)
    try:
        offer = offer_for(backend, machine, gpu)
    except RadeonChatError as error:
        return BackendStatus(backend, "buildable", error.finding.title, reason=error.finding)
    size = _WHEEL_BYTES[backend] * offer.wheel + _RUNTIME_BYTES * bool(offer.runtime_target)
    what = " and ".join(["the engine"] * offer.wheel + ["AMD's ROCm runtime"] * bool(offer.runtime_target))
    why = "" if reason.cause == "engine_missing" else f"{reason.title} "
    summary = f"{why}Installing downloads {what}, about {format_bytes(size)}."
    if backend == "rocm" and machine.os == "windows" and _WHEEL_HIP not in driver_hip_versions(machine):
        summary += f" Update Adrenalin first: the engine needs HIP {_WHEEL_HIP}, which this driver lacks."
    return BackendStatus(backend, "installable", summary, size, reason)


def _obstacle(backend: Backend, machine: Machine, gpu: Gpu | None) -> Finding | None:
    if gpu is None and backend == "rocm":
        return Finding(
            "no_gpu_found", "ROCm needs an AMD GPU, and the system shows none.", "Check its driver."
        )
    return backend_obstacle(gpu, backend, machine) if gpu else None


def offer_for(backend: Backend, machine: Machine, gpu: Gpu | None) -> Offer:
    """Raises if no download can help this GPU."""
    if backend != "rocm":
        return Offer(wheel=True)
    if barred := _obstacle(backend, machine, gpu):
        raise RadeonChatError(barred)
    if gpu is None or gpu.gfx is None:
        return Offer(wheel=True)
    present = [engine for engine in find_engines() if "rocm" in engine.backends]
    if target := missing_runtime(present, gpu, machine):
        return Offer(False, target)
    target = wheel_target(gpu.gfx, machine)
    if target is None:
        serving = next((engine for engine in present if engine_target(engine, gpu.gfx, machine)), None)
        detail = "The ready-made ROCm engine leaves this GPU out."
        raise RadeonChatError(no_kernels(gpu.gfx, machine, detail, serving))
    if machine.os == "windows":  # that wheel carries its own libraries
        return Offer(wheel=True)
    wheel = Engine(
        engine_home("rocm") / LIBRARY_FOLDER, ("cpu", "rocm"), (target,), "installed", WHEEL_LIBRARIES
    )
    return Offer(True, missing_runtime([wheel], gpu, machine))


def missing_runtime(engines: Sequence[Engine], gpu: Gpu, machine: Machine) -> str | None:
    """The target to fetch AMD's runtime for, if that is all that keeps these engines from running."""
    if not engines or gpu.gfx is None:
        return None
    try:
        rocm_fits(engines, [gpu], machine)
    except RadeonChatError:
        for engine in engines:
            target = engine_target(engine, gpu.gfx, machine)
            if (
                target
                and has_amd_runtime(target, machine)
                and set(engine.rocm_libraries) <= set(WHEEL_LIBRARIES)
            ):
                return target
    return None
