"""What an install would download for a GPU, and when no download can help."""

import re
from collections.abc import Sequence

from msgspec import Struct

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.base.text import MIB
from radeonchat.engines.discovery import Engine, find_engines
from radeonchat.engines.rocm.fit import (
    engine_target,
    has_amd_runtime,
    hip_too_old,
    no_kernels,
    rocm_fits,
    wheel_target,
)
from radeonchat.engines.rocm.runtime import WHEEL_LIBRARIES
from radeonchat.engines.store import LIBRARY_FOLDER, engine_home
from radeonchat.hardware import Gpu, Machine, backend_obstacle, driver_hip_versions, why_no_gpu

# Estimates, since the app asks no server before the user does. A download shows the real size at once.
_WHEEL_BYTES = {"cpu": 25 * MIB, "vulkan": 100 * MIB, "rocm": 1200 * MIB}
_RUNTIME_BYTES = 1250 * MIB
WHEEL_HIP = 7  # upstream's Windows wheel takes it from the graphics driver
# The first kernels on which ROCm 7.2 works with Strix Halo: the mainline's, and Ubuntu's two backports.
_STRIX_HALO_KERNEL = "6.18.4"
_STRIX_HALO_BACKPORTS = {("6.14.0", "oem"): 1018, ("6.17.0", "generic"): 19}


class Offer(Struct, frozen=True):
    """What `install_engine` would download."""

    backend: Backend
    wheel: bool = True
    runtime_target: str | None = None  # AMD's runtime too, with kernels for this target

    @property
    def download_bytes(self) -> int:
        return _WHEEL_BYTES[self.backend] * self.wheel + _RUNTIME_BYTES * bool(self.runtime_target)


def obstacle(backend: Backend, machine: Machine, gpu: Gpu | None) -> Finding | None:
    """What no engine can overcome. Vulkan may reach a GPU that the system does not show, as in a sandbox."""
    if gpu:
        return backend_obstacle(gpu, backend, machine)
    return why_no_gpu(machine) if backend == "rocm" or (backend == "vulkan" and machine.gpus) else None


def offer_for(backend: Backend, machine: Machine, gpu: Gpu | None) -> Offer:
    """Raises if no download can help this GPU. If a build could, the finding's action is open_engines."""
    if backend != "rocm":
        return Offer(backend)
    if barred := obstacle(backend, machine, gpu) or (gpu and _kernel_too_old(gpu, machine)):
        raise RadeonChatError(barred)
    if gpu is None or gpu.gfx is None:
        return Offer(backend)
    present = [engine for engine in find_engines() if "rocm" in engine.backends]
    if target := missing_runtime(present, gpu, machine):
        return Offer(backend, False, target)
    target = wheel_target(gpu.gfx, machine)
    if target is None:
        serving = next((engine for engine in present if engine_target(engine, gpu.gfx, machine)), None)
        detail = "The ready-made ROCm engine leaves this GPU out."
        raise RadeonChatError(no_kernels(gpu.gfx, machine, detail, serving))
    if machine.os == "windows":  # that wheel carries its own BLAS libraries
        if WHEEL_HIP not in driver_hip_versions(machine):
            raise RadeonChatError(
                hip_too_old(gpu.gfx, f"The ready-made engine needs amdhip64_{WHEEL_HIP}.dll.")
            )
        return Offer(backend)
    wheel = Engine(
        engine_home("rocm") / LIBRARY_FOLDER, ("cpu", "rocm"), (target,), "installed", WHEEL_LIBRARIES
    )
    return Offer(backend, True, missing_runtime([wheel], gpu, machine))


def _kernel_too_old(gpu: Gpu, machine: Machine) -> Finding | None:
    from packaging.version import Version

    release = re.match(r"(\d+\.\d+(?:\.\d+)?)(?:-(\d+)-(\w+))?", machine.os_version)
    own_driver = gpu.driver_version not in (None, machine.os_version)  # AMD's DKMS module has its own fixes
    if gpu.gfx != "gfx1151" or machine.os != "linux" or gpu.reports_save_area or own_driver or not release:
        return None
    backport = _STRIX_HALO_BACKPORTS.get((release[1], release[3]))
    if Version(release[1]) >= Version(_STRIX_HALO_KERNEL) or (backport and int(release[2]) >= backport):
        return None
    title = (
        f"ROCm on the {gpu.short_name} needs Linux {_STRIX_HALO_KERNEL} or newer, and this is {release[0]}."
    )
    return Finding("kernel_too_old", title, "Update the kernel, or use Vulkan, which works on this one.")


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
