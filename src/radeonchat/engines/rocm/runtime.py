"""Finds ROCm runtimes: HIP, the BLAS libraries, and rocBLAS's kernels for each GPU."""

import os
import re
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from radeonchat.engines.contents.gfx import in_order, rocblas_target
from radeonchat.engines.store import rocm_runtime_home
from radeonchat.hardware import Machine, system_folder

# The folders that AMD's wheels unpack to, and the names that upstream's Linux wheel asks of a runtime.
WHEEL_PACKAGES = ("_rocm_sdk_core", "_rocm_sdk_libraries")
WHEEL_LIBRARIES = ("libamdhip64.so.7", "libhipblas.so.3", "librocblas.so.5")

_LIBRARY = re.compile(r"(lib)?(amdhip64|hipblas|rocblas)[._].*")


class RocmRuntime(Struct, frozen=True):
    home: Path
    folders: tuple[Path, ...]  # for the library search path; none where the system looks anyway
    version: str  # empty if unknown
    libraries: tuple[str, ...]  # file names
    kernel_targets: tuple[str, ...]  # empty if their layout is unknown
    signature: tuple[str, ...]  # changes with an update

    def lacks(self, needed: Sequence[str]) -> list[str]:
        return [name for name in needed if name.lower() not in self.libraries]


def find_rocm_runtimes(machine: Machine, engine_folder: Path | None = None) -> list[RocmRuntime]:
    """Best first: the one that an engine carries, the app's own, then the system's from the newest down."""
    driver = _libraries_in(system_folder(machine)) if machine.os == "windows" else []
    found: dict[Path, RocmRuntime] = {}
    for home, folders, on_path in _places(machine, engine_folder):
        files = [file for folder in folders for file in _libraries_in(folder)]
        if files and (key := files[0].resolve()) not in found:
            files += driver  # on Windows, HIP itself comes with the graphics driver
            found[key] = RocmRuntime(
                home,
                () if on_path else tuple(folder for folder in folders if folder.is_dir()),
                _version(home) or _hip_release(files),
                tuple(file.name.lower() for file in files),
                in_order(target for folder in folders for target in _kernel_targets(folder)),
                tuple(f"{file.resolve().name} {file.stat().st_size}" for file in files),
            )
    return list(found.values())


def _places(machine: Machine, engine_folder: Path | None) -> Iterator[tuple[Path, list[Path], bool]]:
    inside = "bin" if machine.os == "windows" else "lib"
    if engine_folder:
        yield engine_folder, [engine_folder], False
    for home in (rocm_runtime_home(), Path(sysconfig.get_path("platlib"))):
        yield home, [home / package / inside for package in WHEEL_PACKAGES], False
    for home in rocm_homes(machine):
        yield home, [home / inside, home / "lib64"], home == machine.root / "usr"
    if machine.os == "linux":
        for name in ("usr/lib/x86_64-linux-gnu", "usr/lib64", "usr/lib"):
            yield machine.root / name, [machine.root / name], True
        for entry in filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)):
            yield Path(entry), [Path(entry)], False


def rocm_homes(machine: Machine) -> list[Path]:
    """Where AMD's installers put ROCm or the HIP SDK. Not all of them exist."""
    named = [Path(os.environ[name]) for name in ("ROCM_PATH", "HIP_PATH") if os.environ.get(name)]
    if machine.os == "windows":
        programs = Path(os.environ.get("PROGRAMFILES", machine.root / "Program Files"))
        return named + _newest_first(programs / "AMD" / "ROCm", "*")
    opt = machine.root / "opt"
    return [*named, opt / "rocm", *_newest_first(opt / "rocm", "core*"), *_newest_first(opt, "rocm-*")]


def _newest_first(folder: Path, pattern: str) -> list[Path]:
    with suppress(OSError):
        return sorted(folder.glob(pattern), key=lambda home: [-int(n) for n in re.findall(r"\d+", home.name)])
    return []


def _libraries_in(folder: Path) -> list[Path]:
    with suppress(OSError):
        named = (Path(entry) for entry in os.scandir(folder) if _LIBRARY.fullmatch(entry.name.lower()))
        return sorted(file for file in named if file.is_file())
    return []


def _kernel_targets(folder: Path) -> Iterator[str]:
    for top in (folder / "rocblas", folder.parent / ".kpack"):
        for parent, _, names in os.walk(top, followlinks=True):
            yield from filter(None, (rocblas_target(Path(parent, name)) for name in names))


def _version(home: Path) -> str:
    with suppress(OSError):
        if version := re.match(r"[\d.]+", (home / ".info" / "version").read_text("latin-1")):
            return version[0]
    names = [
        home.resolve().name,
        *(record.stem for record in _newest_first(home, "rocm_sdk_core-*.dist-info")),
    ]
    numbered = re.search(r"\d+(\.\d+)+", " ".join(reversed(names)))
    return numbered[0] if numbered else ""


def _hip_release(libraries: Sequence[Path]) -> str:
    """A distribution's ROCm shows its version only in a file name, such as libamdhip64.so.6.4.43484."""
    named = (re.fullmatch(r"libamdhip64\.so\.(\d+\.\d+)\..+", file.name) for file in libraries)
    return next((match[1] for match in named if match), "")
