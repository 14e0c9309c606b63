"""The DLLs that a Windows engine imports and this computer lacks: supplying them, or naming them."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.diagnosis import finding_for
from radeonchat.engines.discovery import Engine, read_engine
from radeonchat.hardware import Machine, system_folder

# Microsoft's build of LLVM's OpenMP runtime comes only with Visual Studio. LLVM's own takes its place.
_OPENMP, _LLVM_OPENMP = "libomp140.x86_64.dll", "libomp.dll"
_VISUAL_CPP = ("msvcp140", "vcruntime140", "vcomp140", "concrt140")
_PART_OF_WINDOWS = ("api-ms-", "ext-ms-", "ucrtbase")


def absent_libraries(
    engine: Engine, backend: str, machine: Machine, folders: Sequence[Path] = ()
) -> list[str]:
    """`folders` are searched too. HIP and its BLAS libraries are left to the choice of a ROCm runtime."""
    needed = {name for user, name in engine.needs if user == backend and name.endswith(".dll")} - set(
        map(str.lower, engine.rocm_libraries)
    )
    if machine.os != "windows" or not needed:
        return []
    program = Path(getattr(sys, "_base_executable", sys.executable)).parent
    search = [program, system_folder(machine), *folders, *map(Path, os.get_exec_path())]
    return sorted(
        name for name in needed if not name.startswith(_PART_OF_WINDOWS) and not _find(name, search)
    )


def supply_libraries(folder: Path, machine: Machine) -> None:
    """Gives the engine in `folder` the app's own copy of each absent library that may be passed on."""
    packages = Path(getattr(sys, "_MEIPASS", None) or sysconfig.get_path("platlib"))
    spares = [packages / name for name in ("redistributable", "shiboken6", "PySide6", "")]
    while engine := read_engine(folder, "installed"):
        wanted = {name for one in engine.backends for name in absent_libraries(engine, one, machine)}
        copies = {name: spare for name in wanted if (spare := _spare_for(name, spares))}
        if not copies:
            return
        for name, spare in copies.items():  # each may import more
            shutil.copyfile(spare, folder / name)


def _spare_for(name: str, spares: Sequence[Path]) -> Path | None:
    if name in (_OPENMP, _LLVM_OPENMP):
        return _find(_LLVM_OPENMP, spares)
    return _find(name, spares) if name.startswith(_VISUAL_CPP) else None


def _find(name: str, folders: Iterable[Path]) -> Path | None:
    for folder in folders:
        with suppress(OSError):
            if (folder / name).is_file():
                return folder / name
    return None


def lacking_libraries(engine: Engine, backend: Backend, absent: Sequence[str]) -> Finding:
    if list(absent) == ["vulkan-1.dll"] and backend == "vulkan":
        return finding_for("vulkan_driver_missing", os="windows", detail="vulkan-1.dll is absent.")
    fixes = []
    if _OPENMP in absent:
        fixes.append(f"Put LLVM's {_LLVM_OPENMP} in {engine.folder} under the name {_OPENMP}.")
    if any(name.startswith(_VISUAL_CPP) for name in absent):
        fixes.append("Install Microsoft's Visual C++ Redistributable (x64).")
    title = f"The {BACKEND_NAMES[backend]} engine needs {', '.join(absent)}, which this computer lacks."
    fix = " ".join(fixes) or "Use another engine, or put what it lacks beside its other libraries."
    return Finding("library_missing", title, fix, detail=f"The engine is in {engine.folder}.")
