"""The ways to start a worker for a backend, or the reason why there is none."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.engines.discovery import Engine, chosen_folder, find_engines
from radeonchat.engines.launching.environment import rocm_variables, tuning_of, worker_environment
from radeonchat.engines.launching.fast_cpu import with_fast_cpu
from radeonchat.engines.launching.windows_libraries import absent_libraries, lacking_libraries
from radeonchat.engines.rocm.fit import RocmFit, no_kernels, rocm_fits, wheel_target
from radeonchat.hardware import Gpu, Machine, backend_obstacle

_OTHER_VENDORS = {
    "cuda": "NVIDIA GPUs (CUDA)",
    "sycl": "Intel GPUs (SYCL)",
    "musa": "Moore Threads GPUs (MUSA)",
}


class Launch(Struct, frozen=True):
    engine: Engine
    backend: Backend
    environment: dict[str, str]  # complete: nothing else is to be inherited
    notes: tuple[Finding, ...]  # for the user to see while it runs
    fingerprint: str  # changes with the engine's files, the ROCm runtime, an override or a tuning variable
    absent: tuple[str, ...] = ()  # libraries without which it cannot load


def launches(backend: Backend, gpus: Sequence[Gpu], machine: Machine) -> tuple[Launch, ...]:
    """Best first and never empty. In doubt a launch is offered: the worker's device list is the judge."""
    if backend != "cpu" and gpus and (obstacle := backend_obstacle(gpus[0], backend, machine)):
        raise RadeonChatError(obstacle)
    engines = find_engines()
    able = [engine for engine in engines if backend in engine.backends]
    if not able:
        raise RadeonChatError(_no_engine(backend, engines, gpus, machine))
    if backend == "rocm":
        usable = [gpu for gpu in gpus if not backend_obstacle(gpu, backend, machine)]
        found = [
            one
            for fit in rocm_fits(able, usable, machine)
            for one in _rocm_launches(fit, gpus, engines, machine)
        ]
        return _loadable(found)
    if backend == "cpu":
        # The user's choice, then AVX, then the fewest GPU libraries to load.
        able.sort(key=lambda one: (one.origin != "environment", not one.has_avx, "rocm" in one.backends))
    return _loadable(
        [_launch(engine, backend, machine, _runtime_folders(engine, machine)) for engine in able]
    )


def _loadable(found: Sequence[Launch]) -> tuple[Launch, ...]:
    """Windows would only say that some module was not found, and never which."""
    if all(launch.absent for launch in found):
        raise RadeonChatError(lacking_libraries(found[-1].engine, found[-1].backend, found[-1].absent))
    return tuple(launch for launch in found if not launch.absent)


def _runtime_folders(engine: Engine, machine: Machine) -> tuple[Path, ...]:
    """An engine that is linked to ROCm does not load without it, even for the CPU."""
    try:
        runtime = rocm_fits([engine], (), machine)[0].runtime if engine.rocm_libraries else None
    except RadeonChatError:
        return ()
    return runtime.folders if runtime else ()


def _launch(
    engine: Engine,
    backend: Backend,
    machine: Machine,
    library_folders: Sequence[Path],
    variables: dict[str, str] | None = None,
    notes: Sequence[Finding] = (),
    runtime_facts: object = None,
) -> Launch:
    environment = worker_environment(engine, backend, machine, library_folders) | (variables or {})
    fingerprint = digest(backend, engine.folder, engine.signature, runtime_facts, tuning_of(environment))
    absent = tuple(absent_libraries(engine, backend, machine, library_folders))
    return Launch(engine, backend, environment, (*_ignored_choice(engine), *notes), fingerprint, absent)


def _rocm_launches(
    fit: RocmFit, wanted: Sequence[Gpu], engines: Sequence[Engine], machine: Machine
) -> Iterator[Launch]:
    variables = rocm_variables(
        [(gpu, override.version if override else None) for gpu, override in fit.gpus], machine
    )
    notes = list(_rocm_notes(fit, wanted))
    folders = fit.runtime.folders if fit.runtime else ()
    if swapped := with_fast_cpu(fit.engine, engines):
        engine = replace(fit.engine, folder=swapped[0], has_avx=True)
        yield _launch(engine, "rocm", machine, (*folders, swapped[1]), variables, notes, fit.runtime)
    yield _launch(fit.engine, "rocm", machine, folders, variables, notes, fit.runtime)


def _rocm_notes(fit: RocmFit, wanted: Sequence[Gpu]) -> Iterator[Finding]:
    served = dict(fit.gpus)
    for gpu in wanted:
        if gpu not in served:
            title = f"ROCm cannot use the {gpu.short_name}, so the model runs without it."
            yield Finding("unsupported_gfx", title, "Choose Vulkan to use every GPU.", "warning")
        elif override := served[gpu]:
            yield Finding(
                "gfx_override",
                f"ROCm treats this GPU ({gpu.gfx}) as its relative {override.gfx}, whose kernels it has.",
                f"That is HSA_OVERRIDE_GFX_VERSION={override.version}. If it misbehaves, choose Vulkan.",
                "info",
            )


def _ignored_choice(engine: Engine) -> Iterator[Finding]:
    chosen = chosen_folder()
    if (
        chosen
        and engine.origin != "environment"
        and all(one.origin != "environment" for one in find_engines())
    ):
        title = f"LLAMA_CPP_LIB_PATH names {chosen}, which holds no engine, so another one is in use."
        yield Finding("engine_missing", title, "Correct that variable, or unset it.", "warning")


def _no_engine(backend: Backend, engines: Sequence[Engine], gpus: Sequence[Gpu], machine: Machine) -> Finding:
    name, gfx = BACKEND_NAMES[backend], gpus[0].gfx if gpus and backend == "rocm" else None
    detail = "\n".join(f"{engine.folder}: {', '.join(engine.backends) or 'no backend'}" for engine in engines)
    if gfx and not wheel_target(gfx, machine):
        finding = no_kernels(gfx, machine, detail)
    else:
        fix = f"Install {name} on the Engines page, or with `radeonchat engines install {backend}`."
        title = f"The {name} engine is not installed."
        finding = Finding("engine_missing", title, fix, detail=detail, action="open_engines")
    # Someone who set up an engine by hand expects it to be used, and should learn what it really is.
    for engine in engines if backend != "cpu" else ():
        if {"rocm", "vulkan"} & set(engine.backends):
            continue
        if vendors := [vendor for key, vendor in _OTHER_VENDORS.items() if key in engine.backends]:
            title = f"The engine in {engine.folder} was built for {vendors[0]}."
            return replace(finding, cause="wrong_vendor_build", title=title)
        if engine.origin == "environment":
            title = f"The engine in {engine.folder} was built without GPU support."
            return replace(finding, cause="cpu_only_build", title=title)
    return finding
