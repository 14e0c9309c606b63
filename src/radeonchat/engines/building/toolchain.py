"""Finds what a build from source needs, and names what is missing."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from packaging.version import Version

from radeonchat.base.load_options import Backend
from radeonchat.engines.launching.environment import outside_environment, prepend
from radeonchat.engines.rocm.runtime import rocm_homes
from radeonchat.hardware import Machine

MIN_CMAKE = Version("3.21")
MIN_ROCM = Version("6.3")

# Whatever another build left in the shell. What is wanted of it goes on the command line.
# A compiler cache changes no result, so it stays.
_LEFTOVERS = re.compile(
    r"(?!CMAKE_.*_COMPILER_LAUNCHER)(CMAKE|GGML|LLAMA|HSA|HIP|ROCM|CUDA|SKBUILD)_.*|.*FLAGS|.*GPU_TARGETS|.*_VISIBLE_DEVICES|CC|CXX|HIPCXX|GIT_.*"
)
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu", "Lib")


class Toolchain(Struct):
    """Usable only if nothing is `missing`."""

    environment: dict[str, str]
    cmake: str = ""
    flags: list[str] = []
    missing: list[str] = []

    def define(self, name: str, value: Path | str | None, what: str) -> None:
        if value:
            self.flags.append(f"-D{name}={Path(value).as_posix()}")
        elif what not in self.missing:
            self.missing.append(what)


def find_toolchain(backend: Backend, machine: Machine) -> Toolchain:
    tools = Toolchain(
        {name: value for name, value in outside_environment().items() if not _LEFTOVERS.fullmatch(name)}
    )
    tools.cmake = shutil.which("cmake") or ""
    release = re.search(r"\d+\.\d+", _output_of(tools, tools.cmake, "--version"))
    if not release or Version(release[0]) < MIN_CMAKE:
        tools.missing.append(f"CMake {MIN_CMAKE} or newer")
    # Visual Studio's own generator ignores the choice of compiler, and so builds ROCm without ROCm.
    if machine.os == "linux" and not shutil.which("ninja") and shutil.which("make"):
        tools.flags.append("-GUnix Makefiles")
    else:
        tools.flags.append("-GNinja")
        tools.define("CMAKE_MAKE_PROGRAM", shutil.which("ninja"), "Ninja")
    if backend == "rocm":
        _add_rocm(tools, machine)
    if machine.os == "linux":
        _add_compilers(tools, ("cc", "gcc", "clang"), ("c++", "g++", "clang++"), "a C and C++ compiler (g++)")
    else:
        if backend != "rocm":
            _add_compilers(tools, ("clang", "cl"), ("clang++", "cl"), "clang (LLVM)")
        if not os.environ.get("VCTOOLSINSTALLDIR") and not _visual_studio_installed(machine):
            tools.missing.append("Visual Studio's C++ build tools")
    if backend == "vulkan":
        _add_vulkan(tools, machine)
    return tools


def _add_compilers(tools: Toolchain, c_names: Sequence[str], cpp_names: Sequence[str], what: str) -> None:
    for flag, names in (("CMAKE_C_COMPILER", c_names), ("CMAKE_CXX_COMPILER", cpp_names)):
        tools.define(flag, next(filter(None, map(shutil.which, names)), None), what)


def _visual_studio_installed(machine: Machine) -> bool:
    """clang finds its headers and libraries there by itself."""
    programs = [
        Path(os.environ.get(name, machine.root / "Program Files"))
        for name in ("PROGRAMFILES", "PROGRAMFILES(X86)")
    ]
    return any(any(folder.glob("Microsoft Visual Studio/*/*/VC/Tools/MSVC")) for folder in programs)


def _add_vulkan(tools: Toolchain, machine: Machine) -> None:
    named = (os.environ.get(name, "") for name in ("VULKAN_SDK", "CMAKE_PREFIX_PATH", "CONDA_PREFIX"))
    prefixes = [Path(entry) for value in named for entry in value.split(os.pathsep) if entry]
    prefixes += [machine.root / "usr" / "local", machine.root / "usr"]
    header = _first(prefixes, "include/vulkan/vulkan.hpp", "Include/vulkan/vulkan.hpp")
    loader = _first(prefixes, *(f"{folder}/libvulkan.so" for folder in _LIBRARY_FOLDERS), "Lib/vulkan-1.lib")
    glslc = shutil.which("glslc") or _first(prefixes, "bin/glslc", "Bin/glslc.exe")
    spirv = _cmake_package(prefixes, "SPIRV-Headers")
    tools.define("Vulkan_INCLUDE_DIR", header and header.parent.parent, "the Vulkan headers (libvulkan-dev)")
    tools.define("Vulkan_LIBRARY", loader, "the Vulkan loader's development files (libvulkan-dev)")
    tools.define("Vulkan_GLSLC_EXECUTABLE", glslc, "the shader compiler (glslc)")
    tools.define("SPIRV-Headers_DIR", spirv, "the SPIR-V headers (spirv-headers)")


def _add_rocm(tools: Toolchain, machine: Machine) -> None:
    homes = [*rocm_homes(machine), machine.root / "usr"]
    versions = {home: version for home in homes if (version := _hip_version(home))}
    home = next((home for home, version in versions.items() if version >= MIN_ROCM), None)
    if home is None:
        product = "AMD's HIP SDK" if machine.os == "windows" else "ROCm's development files (rocm-hip-sdk)"
        found = f" ({max(versions.values())} is installed)" if versions else ""
        tools.missing.append(f"{product} of version {MIN_ROCM} or newer{found}")
        return
    tools.environment |= {"HIP_PATH": str(home), "HIP_PLATFORM": "amd"}
    # A distribution's clang knows where its device libraries are, and looks elsewhere once this is set.
    if home != machine.root / "usr":
        tools.environment["ROCM_PATH"] = str(home)
    prepend(tools.environment, "PATH", [home / "bin"])
    tools.flags.append(f"-DCMAKE_PREFIX_PATH={home.as_posix()}")
    for package, name in (("hipblas", "hipBLAS"), ("rocblas", "rocBLAS")):
        tools.define(
            f"{package}_DIR", _cmake_package([home], package), f"{name}'s development files ({package}-dev)"
        )
    if machine.os == "windows":
        for flag, program in (("CMAKE_C_COMPILER", "clang.exe"), ("CMAKE_CXX_COMPILER", "clang++.exe")):
            tools.define(flag, _first([home / "bin", home / "lib/llvm/bin"], program), "the HIP SDK's clang")
        if bitcode := _first([home], "lib/llvm/amdgcn/bitcode"):
            tools.environment["HIP_DEVICE_LIB_PATH"] = str(bitcode)
    else:
        # A distribution's ROCm keeps its clang where only hipconfig knows.
        told = _output_of(tools, str(home / "bin" / "hipconfig"), "-l").strip()
        folders = [home / "llvm/bin", home / "lib/llvm/bin", *([Path(told)] if told else [])]
        tools.define("CMAKE_HIP_COMPILER", _first(folders, "clang++", "clang"), "ROCm's clang (rocm-llvm)")


def _hip_version(home: Path) -> Version | None:
    with suppress(OSError, ValueError):
        header = (home / "include/hip/hip_version.h").read_text("latin-1")
        return Version(".".join(re.findall(r"define HIP_VERSION_M(?:AJ|IN)OR\s+(\d+)", header)))
    return None


def _first(folders: Sequence[Path], *names: str) -> Path | None:
    return next(
        (folder / name for folder in folders for name in names if os.access(folder / name, os.F_OK)), None
    )


def _cmake_package(prefixes: Sequence[Path], name: str) -> Path | None:
    return _first(prefixes, *(f"{folder}/cmake/{name}" for folder in ("share", *_LIBRARY_FOLDERS)))


def _output_of(tools: Toolchain, *command: str) -> str:
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            command,
            env=tools.environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            errors="replace",
            timeout=60,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    return ""
