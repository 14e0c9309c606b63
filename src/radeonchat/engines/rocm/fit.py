"""Whether a ROCm engine, a ROCm runtime and a GPU belong together."""

import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.diagnosis import finding_for
from radeonchat.engines.contents.gfx import covers
from radeonchat.engines.discovery import Engine
from radeonchat.engines.rocm.runtime import RocmRuntime, find_rocm_runtimes
from radeonchat.hardware import Gpu, Machine, target_info

# Each one more costs a self-test before the next backend is tried.
_MOST_RUNTIMES = 2


class GfxOverride(Struct, frozen=True):
    """HSA_OVERRIDE_GFX_VERSION: the GPU runs the kernels of a close relative."""

    version: str
    gfx: str


class RocmFit(Struct, frozen=True):
    engine: Engine
    runtime: RocmRuntime | None  # None if the engine names no library that it needs
    gpus: tuple[tuple[Gpu, GfxOverride | None], ...]

    @property
    def needs_override(self) -> bool:
        return any(override for _, override in self.gpus)


def allowed_override(gfx: str | None, machine: Machine) -> GfxOverride | None:
    target = target_info(gfx) if gfx else None
    if machine.os == "linux" and target and target.override and target.override_gfx:
        return GfxOverride(target.override, target.override_gfx)
    return None


def runnable_targets(gfx: str, machine: Machine) -> list[str]:
    """The targets whose kernels this GPU may run, its own first."""
    override = allowed_override(gfx, machine)
    return [gfx, override.gfx] if override else [gfx]


def wheel_target(gfx: str, machine: Machine) -> str | None:
    """The target of upstream's ROCm wheel that serves this GPU."""
    for name in runnable_targets(gfx, machine):
        target = target_info(name)
        if target and (target.windows_wheel if machine.os == "windows" else target.linux_wheel):
            return name
    return None


def engine_target(engine: Engine, gfx: str, machine: Machine) -> str | None:
    return _common_target(gfx, machine, engine.gfx_targets)


def _common_target(gfx: str, machine: Machine, *holders: Collection[str]) -> str | None:
    """An empty list of targets is one that could not be read: the self-test is the judge then."""
    runnable = runnable_targets(gfx, machine)
    return next((name for name in runnable if all(not held or covers(held, name) for held in holders)), None)


def rocm_fits(engines: Sequence[Engine], gpus: Sequence[Gpu], machine: Machine) -> list[RocmFit]:
    """Never empty. The first GPU is in every fit; the others are in those that can serve them."""
    fits, reasons = [], []
    for engine in engines:
        try:
            fits += _fits_of(engine, gpus, machine)
        except RadeonChatError as error:
            reasons.append(error)
    if not fits:
        # A missing runtime is the smaller thing to put right.
        raise min(reasons, key=lambda error: error.finding.cause != "rocm_runtime_missing")
    return [fit for fit in fits if not fit.needs_override] or fits


def _fits_of(engine: Engine, gpus: Sequence[Gpu], machine: Machine) -> list[RocmFit]:
    gfx = gpus[0].gfx if gpus else None
    if gfx and not engine_target(engine, gfx, machine):
        detail = f"The engine in {engine.folder} was compiled for {', '.join(engine.gfx_targets)}."
        raise RadeonChatError(no_kernels(gfx, machine, detail))
    found = find_rocm_runtimes(machine, engine.folder)
    complete = [runtime for runtime in found if not runtime.lacks(engine.rocm_libraries)]
    if complete and gfx == "gfx1151" and machine.os == "linux" and gpus[0].reports_save_area:
        complete = _for_strix_halo(complete)
    if engine.rocm_libraries and not complete:
        raise RadeonChatError(_no_runtime(engine, gfx, found, machine))
    fits = [_fit(engine, runtime, gpus, machine) for runtime in complete] or [
        _fit(engine, None, gpus, machine)
    ]
    fits = [fit for fit in fits if not gpus or (fit.gpus and fit.gpus[0][0] == gpus[0])]
    if gfx and not fits:
        detail = "\n".join(f"rocBLAS in {one.home} has {', '.join(one.kernel_targets)}." for one in complete)
        raise RadeonChatError(no_kernels(gfx, machine, detail, engine))
    return sorted(fits, key=lambda fit: fit.needs_override)[:_MOST_RUNTIMES]


def _for_strix_halo(runtimes: Sequence[RocmRuntime]) -> list[RocmRuntime]:
    """Leaves out the releases that AMD rules out on kernels with the fix for that chip."""
    if fitting := [one for one in runtimes if not re.match(r"(6|7\.(0|1|9|10))(\.|$)", one.version)]:
        return fitting
    title = f"ROCm {runtimes[0].version} does not work with this GPU on this kernel, which needs 7.2 or 7.11."
    fix = "Install a newer ROCm, or stay with Vulkan."
    raise RadeonChatError(Finding("rocm_runtime_missing", title, fix, action="open_engines"))


def _fit(engine: Engine, runtime: RocmRuntime | None, gpus: Sequence[Gpu], machine: Machine) -> RocmFit:
    served: list[tuple[Gpu, GfxOverride | None]] = []
    kernels = runtime.kernel_targets if runtime else ()
    for gpu in gpus:
        target = _common_target(gpu.gfx, machine, engine.gfx_targets, kernels) if gpu.gfx else None
        if target == gpu.gfx:
            served.append((gpu, None))
        elif target:
            served.append((gpu, allowed_override(gpu.gfx, machine)))
    return RocmFit(engine, runtime, tuple(served))


def has_amd_runtime(gfx: str, machine: Machine) -> bool:
    """Whether the app can fetch a runtime with kernels for this target."""
    target = target_info(gfx)
    return machine.os == "linux" and target is not None and target.linux_runtime


def is_buildable(gfx: str) -> bool:
    target = target_info(gfx)
    return target is None or target.buildable  # a target newer than the table deserves its try


def no_kernels(gfx: str, machine: Machine, detail: str, serving: Engine | None = None) -> Finding:
    """`serving` is an engine that does have this GPU's code, when it is rocBLAS that lacks it."""
    title = f"ROCm has no kernels for this GPU ({gfx})."
    if serving and has_amd_runtime(engine_target(serving, gfx, machine) or gfx, machine):
        fix = "Install AMD's runtime for it on the Engines page, or stay with Vulkan."
    elif not serving and wheel_target(gfx, machine):
        fix = "Install the ROCm engine from the Engines page: that one has them."
    elif not serving and is_buildable(gfx):
        fix = "Use Vulkan, which supports it, or build a ROCm engine for it on the Engines page."
    else:
        return Finding("unsupported_gfx", title, "Use Vulkan, which supports it.", detail=detail)
    return Finding("unsupported_gfx", title, fix, detail=detail, action="open_engines")


def dropped_on_windows(gfx: str | None) -> bool:
    """HIP 7 for Windows leaves RDNA 2 out, although upstream's wheel has code for it."""
    return (gfx or "").startswith("gfx103")


def hip_too_old(gfx: str | None, detail: str) -> Finding:
    if dropped_on_windows(gfx):
        title = "This card's driver lacks the HIP release that the ROCm engine needs."
        return Finding("rocm_runtime_missing", title, "Use Vulkan, which supports it.", detail=detail)
    title = "The graphics driver is too old for the ROCm engine."
    fix = "Update AMD Software: Adrenalin Edition. Vulkan works without that."
    return Finding("rocm_runtime_missing", title, fix, detail=detail)


def _no_runtime(engine: Engine, gfx: str | None, found: Sequence[RocmRuntime], machine: Machine) -> Finding:
    lacking = min((runtime.lacks(engine.rocm_libraries) for runtime in found), key=len, default=None)
    detail = f"The engine in {engine.folder} needs {', '.join(lacking or engine.rocm_libraries)}."
    if machine.os == "windows":
        if lacking and all("amdhip64" in name for name in lacking):
            return hip_too_old(gfx, detail)
        return finding_for("rocm_runtime_missing", os=machine.os, detail=detail)
    title = "The ROCm engine needs AMD's ROCm runtime, which is not installed."
    if found:
        name = f"ROCm {found[0].version}".strip()
        title = f"The {name} in {found[0].home} does not have the libraries that the ROCm engine needs."
    fix = "Install AMD's runtime on the Engines page, or with `radeonchat engines install rocm`."
    return Finding("rocm_runtime_missing", title, fix, detail=detail, action="open_engines")
