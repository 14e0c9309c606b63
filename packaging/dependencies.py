"""The Python packages that a bundle is made from, apart from whatever else the build machine has."""

import os
import shutil
import sys
from pathlib import Path

from build_engine import source
from toolbox import HOME, PROJECT, cached, conda_environment, run

PYINSTALLER = "pyinstaller==6.22.3"
BINDINGS_NEED = ("diskcache==5.6.3", "typing_extensions")
# pip judges requirements by the system that it runs on, so it misses those for Windows alone.
WINDOWS_ONLY = ("colorama==0.4.6", "pywin32==311", "truststore", "pywin32-ctypes==0.2.3")
FOR_WINDOWS = ("--platform=win_amd64", "--python-version=3.11")
OPENMP_RUNTIMES = ("libomp.dll", "vcomp140.dll")  # for engines built by clang, and by Visual C++
REDISTRIBUTABLE = "redistributable"  # where the app looks for the DLLs that an engine lacks


def llvm_openmp() -> Path:
    """Upstream's ROCm engine for Windows may import an OpenMP runtime that only Visual Studio has."""
    return conda_environment(HOME / "windows-openmp", "llvm-openmp", platform="win-64")


def packages(system: str) -> Path:
    """Of llama-cpp-python it holds the bindings alone: the bundle has its own engine."""
    windows = system == "windows"
    wheels = [wanted for wanted in PROJECT["dependencies"] if not wanted.startswith("llama-cpp-python")]
    wheels += [PYINSTALLER, *(WINDOWS_ONLY if windows else ()), *BINDINGS_NEED]

    def install(folder: Path) -> None:
        options = ["--quiet", "--no-compile", "--no-warn-conflicts", "--only-binary=:all:"]
        target = ["--target", folder, *(FOR_WINDOWS if windows else ())]
        run(sys.executable, "-m", "pip", "install", *options, *target, *wheels)
        shutil.copytree(source() / "llama_cpp", folder / "llama_cpp")
        if windows:
            (folder / REDISTRIBUTABLE).mkdir()
            for name in OPENMP_RUNTIMES:
                shutil.copy(llvm_openmp() / "Library/bin" / name, folder / REDISTRIBUTABLE)

    return cached(
        HOME / f"{system}-packages", (wheels, OPENMP_RUNTIMES) if windows else (wheels, sys.version), install
    )


def link_as_site_packages(site_packages: Path, system: str) -> None:
    """PyInstaller keeps a wheel's layout of libraries only if it finds the wheel there."""
    folder = packages(system)
    if not site_packages.is_symlink():
        shutil.rmtree(site_packages)
        site_packages.symlink_to(os.path.relpath(folder, site_packages.parent))
