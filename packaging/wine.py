"""Runs a Windows Python with the project's dependencies under Wine: `python packaging/wine.py ARGS`."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from build_engine import MINGW
from dependencies import link_as_site_packages
from toolbox import HOME, PACKAGING, ROOT, cached, conda_environment, output, require_debian_packages, run

PREFIX = HOME / "wine-prefix"
GAPS = PACKAGING / "windows" / "wine_gaps.c"
ICU = 78


def windows_path(path: Path) -> str:
    return "Z:" + str(path.absolute()).replace("/", "\\")


def python() -> Path:
    folder = conda_environment(HOME / "windows-python", "python=3.11", platform="win-64")
    # Packages for any system land in lib, which would hide the real Lib from Wine.
    shutil.rmtree(folder / "lib", ignore_errors=True)
    return folder


def environment(prefix: Path) -> dict[str, str]:
    return {
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": os.environ.get("WINEDEBUG", "-all"),
        "WINEDLLOVERRIDES": "mscoree,mshtml=;winedbg.exe,winemenubuilder.exe=d;ucrtbase,mscms=n,b",
        "LC_ALL": "C.UTF-8",
    }


def make_prefix(prefix: Path) -> None:
    """A new Windows 10, with the system libraries that Wine lacks and every real one has."""
    require_debian_packages("wine", "wine64", "g++-mingw-w64-x86-64-posix")
    for command in (["wineboot", "--init"], ["wine", "winecfg", "-v", "win10"], ["wineserver", "--wait"]):
        run(*command, env=environment(prefix) | {"DISPLAY": ""})
    system = prefix / "drive_c" / "windows" / "system32"
    (system / "ucrtbase.dll").unlink()
    shutil.copy(python() / "ucrtbase.dll", system)
    _add_icu(system)
    for name in ("bcryptprimitives.dll", "mscms.dll", "Windows.UI.ViewManagement.dll"):
        run(f"{MINGW}-gcc-posix", "-shared", "-o", system / name, GAPS)


def _add_icu(system: Path) -> None:
    """Qt needs Windows' icuuc.dll: ICU with no version in its function names. This one forwards to ICU's."""
    libraries = conda_environment(HOME / "windows-icu", f"icu={ICU}", platform="win-64") / "Library" / "bin"
    for name in (f"icuuc{ICU}.dll", f"icudt{ICU}.dll"):
        shutil.copy(libraries / name, system)
    listing = output(f"{MINGW}-objdump", "--private-headers", system / f"icuuc{ICU}.dll")
    names = re.findall(rf"\] (ucnv_\w+)_{ICU}$", listing, re.IGNORECASE | re.MULTILINE)
    exports = system / "icuuc.def"
    exports.write_text("\n".join(["EXPORTS", *(f"{name} = icuuc{ICU}.{name}_{ICU}" for name in names), ""]))
    run(f"{MINGW}-gcc-posix", "-shared", "-o", system / "icuuc.dll", exports)


def python_command(
    *arguments: object, env: Mapping[str, str] | None = None
) -> tuple[list[str], dict[str, str]]:
    """And its environment. It fails at start unless its standard streams are pipes or devices."""
    prefix = cached(PREFIX, GAPS.read_text(encoding="utf-8"), make_prefix)
    link_as_site_packages(python() / "Lib" / "site-packages", "windows")
    settings = {
        "PYTHONPATH": windows_path(ROOT / "src"),
        "PYTHONPYCACHEPREFIX": windows_path(HOME / "windows-bytecode"),
        "PYTHONUTF8": "1",
        "WINEPATH": windows_path(python() / "Library" / "bin"),
    }
    command = ["wine", str(python() / "python.exe"), *map(str, arguments)]
    return command, os.environ | environment(prefix) | settings | dict(env or {})


def run_python(*arguments: object, env: Mapping[str, str] | None = None) -> int:
    command, variables = python_command(*arguments, env=env)
    with subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        for line in process.stdout or ():
            print(line.decode(errors="replace").rstrip(), flush=True)
    return process.returncode


if __name__ == "__main__":
    sys.exit(run_python(*sys.argv[1:]))
