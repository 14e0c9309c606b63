"""Builds an engine from source, for this CPU and this GPU, and checks what came out."""

import re
import shutil
import threading
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from radeonchat.base import folders
from radeonchat.base.download import Progress, require_space
from radeonchat.base.findings import failure
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.text import GIB
from radeonchat.engines import store
from radeonchat.engines.building.source import fetch_source, require_release, unpack_source
from radeonchat.engines.building.toolchain import Toolchain, find_toolchain
from radeonchat.engines.cmake_flags import cmake_flags, cmake_targets
from radeonchat.engines.contents.archives import file_member
from radeonchat.engines.contents.gfx import GFX_PATTERN, covers
from radeonchat.engines.contents.inspection import inspect_members
from radeonchat.engines.contents.names import parse_binary
from radeonchat.engines.installing.wheels import lacking_backend
from radeonchat.engines.rocm.fit import has_amd_runtime, is_buildable, runnable_targets
from radeonchat.engines.rocm.runtime import find_rocm_runtimes
from radeonchat.hardware import Gpu, Machine

_DISK_BYTES = {"cpu": 1 * GIB, "vulkan": 2 * GIB, "rocm": 4 * GIB}
_RAM_PER_COMPILER = 2 * GIB
_KEPT_LINES = 200
_STEP_COUNT = re.compile(r"\[ *(\d+)(?:/(\d+)|%)\]")  # Ninja's and Make's


class Recipe(Struct, frozen=True):
    backend: Backend
    gfx_targets: tuple[str, ...]
    tools: Toolchain
    jobs: int


def prepare_build(
    backend: Backend, machine: Machine, gpu: Gpu | None, targets: Sequence[str] = (), jobs: int | None = None
) -> Recipe:
    """Checks the prerequisites, and raises with all that are missing. `targets` replaces the GPU's own."""
    tools = find_toolchain(backend, machine)
    if backend == "rocm" and not targets:
        targets = [_target_for(gpu, machine, tools)]
    for target in targets:
        if backend != "rocm" or not re.fullmatch(GFX_PATTERN, target) or not is_buildable(target):
            title = f"{target} is not a GPU target that {BACKEND_NAMES[backend]} can be built for."
            raise failure("unsupported_gfx", title, "Only ROCm has targets, with names like gfx1100.")
    if tools.missing:
        title = f"The tools to build the {BACKEND_NAMES[backend]} engine are not all installed."
        raise failure("build_failed", title, f"Install {'; '.join(tools.missing)}. Then build again.")
    require_space(store.build_home(), _DISK_BYTES[backend])
    jobs = jobs or max(1, min(machine.cpu_cores, machine.ram_available // _RAM_PER_COMPILER))
    return Recipe(backend, tuple(targets), tools, jobs)


def _target_for(gpu: Gpu | None, machine: Machine, tools: Toolchain) -> str:
    """The GPU's own, unless rocBLAS has kernels only for a relative that it may pass for."""
    if gpu is None or gpu.gfx is None:
        title = "ROCm is built for one kind of GPU, and the system shows no AMD GPU of a known kind."
        raise failure("no_gpu_found", title, "Name it: `radeonchat engines build rocm --target gfx1100`.")
    kernels = [runtime.kernel_targets for runtime in find_rocm_runtimes(machine)]
    for target in runnable_targets(gpu.gfx, machine):
        if any(not held or covers(held, target) for held in kernels):
            return target
    if kernels and not has_amd_runtime(gpu.gfx, machine):
        tools.missing.append(
            f"a rocBLAS with kernels for {gpu.gfx} (Linux distributions' own packages have more)"
        )
    return gpu.gfx


def build_log() -> Path:
    return folders.log_dir() / "engine-build.log"


def build_engine(
    recipe: Recipe,
    on_progress: Callable[[Progress], None],
    on_line: Callable[[str], None],
    cancel: threading.Event,
    source: Path | None = None,
) -> None:
    """`source` is the release's archive, in place of downloading it."""
    work = store.build_home() / "work"
    with store.exclusive():
        if source:
            require_release(source)
        archive = source or fetch_source(store.build_home(), on_progress, cancel)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)  # raises, rather than build on what could not be deleted
        try:
            on_progress(Progress(0, None, label="Unpacking the source"))
            unpack_source(archive, work / "source", cancel)
            _compile(recipe, work, on_progress, on_line, cancel)
            _keep(recipe, work / "out" / "bin")
        finally:
            shutil.rmtree(work, ignore_errors=True)


def _compile(
    recipe: Recipe,
    work: Path,
    on_progress: Callable[[Progress], None],
    on_line: Callable[[str], None],
    cancel: threading.Event,
) -> None:
    from radeonchat.engines.building.steps import run_step  # psutil is not needed to start the window

    tools, tail = recipe.tools, deque[str](maxlen=_KEPT_LINES)
    flags = [*tools.flags, *cmake_flags("native", recipe.backend)]
    if recipe.gfx_targets:
        flags.append(f"-DGPU_TARGETS={';'.join(recipe.gfx_targets)}")
    wanted = ["--parallel", str(recipe.jobs), "--target", *cmake_targets()]
    steps = {
        "Configuring": [tools.cmake, "-S", "source", "-B", "out", *flags],
        "Compiling": [tools.cmake, "--build", "out", *wanted],
    }
    build_log().parent.mkdir(parents=True, exist_ok=True)
    with build_log().open("w", buffering=1, encoding="utf-8", errors="replace") as log:

        def record(line: str) -> None:
            print(line, file=log)
            tail.append(line)
            on_line(line)
            if count := _STEP_COUNT.match(line):
                on_progress(Progress(int(count[1]), int(count[2] or 100), label="Compiling"))

        for label, command in steps.items():
            on_progress(Progress(0, None, label=label))
            record(" ".join(command))
            if run_step(command, work, tools.environment, record, cancel) != 0:
                raise failure("build_failed", *_why_it_failed(recipe, tail), detail="\n".join(tail))


def _why_it_failed(recipe: Recipe, tail: Sequence[str]) -> tuple[str, str]:
    title, whole = f"The {BACKEND_NAMES[recipe.backend]} build failed", f"The whole log is in {build_log()}."
    text = "\n".join(tail)
    if "No space left on device" in text:
        return f"{title} because the disk is full.", f"Free some space in {store.build_home()}. {whole}"
    if "Killed signal terminated" in text or "unable to execute command: Killed" in text:
        return (
            f"{title} because the compiler ran out of memory.",
            f"Close other programs and build again. {whole}",
        )
    # A compiler's own words say most, also inside a CMake error. CMake puts its reason after the place.
    patterns = (r"^(.*: (?:fatal )?error: .*)", r"^CMake Error.*:\n+ +(.+)", r"(?i)^(.*\berror\b.*)")
    first = next(filter(None, (re.search(pattern, text, re.MULTILINE) for pattern in patterns)), None)
    quoted = f": “{first[1].strip()[:300]}”" if first else ""
    return f"{title}{quoted}.", f"Mend that error, or use a ready-made engine. {whole}"


def _keep(recipe: Recipe, output: Path) -> None:
    libraries = [file for file in sorted(output.glob("*")) if parse_binary(file.name) and file.is_file()]
    contents = inspect_members(file_member(file, output) for file in libraries)
    fix = f"It was not installed. The log in {build_log()} shows what CMake found."
    if not contents.has_llama:
        raise failure("build_failed", "The build finished without making the engine's library.", fix)
    if lacking := lacking_backend(contents, recipe.backend):
        raise failure(lacking[0], f"The build finished, but what came out {lacking[1]}.", fix)
    absent = [
        gfx for gfx in recipe.gfx_targets if contents.gfx_targets and not covers(contents.gfx_targets, gfx)
    ]
    if absent:
        title = (
            f"The build has kernels for {', '.join(contents.gfx_targets)}, but not for {', '.join(absent)}."
        )
        raise failure("unsupported_gfx", title, fix)
    with store.replacing_folder(store.engine_home(recipe.backend)) as staging:
        (staging / store.LIBRARY_FOLDER).mkdir(parents=True)
        (staging / store.BUILT_MARK).touch()
        for library in libraries:
            shutil.copy(library, staging / store.LIBRARY_FOLDER, follow_symlinks=False)
    store.tidy_after_change(recipe.backend)
