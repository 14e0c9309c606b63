"""The environment that a worker starts in."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from radeonchat.base.load_options import Backend
from radeonchat.base.program import is_frozen
from radeonchat.engines.discovery import Engine
from radeonchat.hardware import Gpu, Machine

# Left over from other programs and old advice, these hide or misname GPUs, or pull in other libraries.
_STALE = re.compile(
    r".*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|HSA_OVERRIDE.*|(HIP|CUDA|ROCM)_PATH|.*_TENSILE_LIBPATH"
    r"|GGML_BACKEND_PATH|GGML_DISABLE_VULKAN|GGML_CUDA_ENABLE_UNIFIED_MEMORY|HF_TOKEN"
)
_TUNING = re.compile(r"(GGML|VK|RADV|HSA)_.*")


def outside_environment() -> dict[str, str]:
    """This process's variables, less the frozen app's own libraries, which break drivers and compilers."""
    environment = dict(os.environ)
    if is_frozen():
        environment.pop("LD_LIBRARY_PATH", None)
        if original := environment.pop("LD_LIBRARY_PATH_ORIG", ""):
            environment["LD_LIBRARY_PATH"] = original
    return environment


def worker_environment(
    engine: Engine, backend: Backend, machine: Machine, library_folders: Sequence[Path] = ()
) -> dict[str, str]:
    environment = {name: value for name, value in outside_environment().items() if not _STALE.fullmatch(name)}
    environment["LLAMA_CPP_LIB_PATH"] = environment["MTMD_CPP_LIB"] = str(engine.folder)
    environment["GGML_NO_BACKTRACE"] = "1"  # or an abort starts a debugger
    # The engine's own folder goes first, so that no other build's libggml can stand in for its own.
    prepend(environment, search_path_name(machine), [engine.folder, *library_folders])
    # An engine starts all the backends it has, and one that is not wanted could still crash it.
    if backend != "rocm" and "rocm" in engine.backends:
        environment |= {"HIP_VISIBLE_DEVICES": "-1", "ROCR_VISIBLE_DEVICES": ""}
    if backend != "rocm" and "cuda" in engine.backends:
        environment["CUDA_VISIBLE_DEVICES"] = "-1"
    return environment


def search_path_name(machine: Machine) -> str:
    return "PATH" if machine.os == "windows" else "LD_LIBRARY_PATH"


def prepend(environment: dict[str, str], name: str, folders: Sequence[Path]) -> None:
    environment[name] = os.pathsep.join(filter(None, [*map(str, folders), environment.get(name)]))


def rocm_variables(overrides: Sequence[tuple[Gpu, str | None]], machine: Machine) -> dict[str, str]:
    """Shows ROCm these GPUs alone, each with its HSA_OVERRIDE_GFX_VERSION if it has one."""
    if machine.os == "windows":
        # HIP's order is known only to HIP there, so the worker picks its device by PCI address.
        large_apu = any(gpu.gfx in ("gfx1151", "gfx1152") for gpu, _ in overrides)
        return {"OCL_SET_SVM_SIZE": "262144"} if large_apu else {}
    variables = {}
    names = [gpu.uuid or gpu.kfd_index for gpu, _ in overrides]
    if names and None not in names:
        variables["ROCR_VISIBLE_DEVICES"] = ",".join(map(str, names))
    versions = {version for _, version in overrides}
    for gpu, version in overrides:
        if version:  # the plain variable hits every visible GPU
            variables["HSA_OVERRIDE_GFX_VERSION" + ("" if len(versions) == 1 else f"_{gpu.kfd_node}")] = (
                version
            )
    return variables


def tuning_of(environment: dict[str, str]) -> list[tuple[str, str]]:
    """The variables that can change whether an engine works."""
    return sorted(item for item in environment.items() if _TUNING.fullmatch(item[0]))
