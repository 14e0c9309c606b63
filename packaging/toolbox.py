"""What every build script needs: the folders, running a program, and fetching build tools.

These scripts use the standard library alone, so any Python 3.11 runs them before the project is installed.
"""

import hashlib
import os
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Mapping
from operator import itemgetter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PACKAGING = ROOT / "packaging"
RESOURCES = ROOT / "resources"
DIST = ROOT / "dist"
PACKAGE = ROOT / "src" / "radeonchat"
ICON = PACKAGE / "ui" / "look" / "images" / "icon.svg"
VERSION = runpy.run_path(str(PACKAGE / "__init__.py"))["__version__"]
ENGINE_VERSION = runpy.run_path(str(PACKAGE / "base" / "program.py"))["ENGINE_VERSION"]
cmake_flags, cmake_targets, build_recipe = itemgetter("cmake_flags", "cmake_targets", "build_recipe")(
    runpy.run_path(str(PACKAGE / "engines" / "cmake_flags.py"))
)
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def _cache_folder() -> Path:
    if chosen := os.environ.get("RADEONCHAT_BUILD_CACHE"):
        return Path(chosen).absolute()
    if sys.platform == "win32":
        return Path(os.environ["LOCALAPPDATA"], "radeonchat-build", "radeonchat-build", "Cache")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "radeonchat-build")


CACHE = _cache_folder()
HOME = CACHE / ENGINE_VERSION


def run(*command: object, env: Mapping[str, str] | None = None, cwd: Path | None = None) -> None:
    words = [str(word) for word in command]
    print("+", shlex.join(words)[:300], flush=True)
    if status := subprocess.run(words, env=os.environ | dict(env or {}), cwd=cwd).returncode:
        sys.exit(f"{words[0]} failed with status {status}.")


def output(*command: object, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, cwd=cwd).stdout.strip()


def emptied(folder: Path) -> Path:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


def cached(folder: Path, recipe: object, make: Callable[[Path], object]) -> Path:
    """Fills `folder` through `make`, unless a finished run of the same recipe has done so."""
    stamp = folder.with_name(f"{folder.name}.recipe")
    if not (folder.is_dir() and stamp.is_file() and stamp.read_text(encoding="utf-8") == repr(recipe)):
        stamp.unlink(missing_ok=True)
        try:
            make(emptied(folder))
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)  # the tests take any folder for a finished one
            raise
        stamp.write_text(repr(recipe), encoding="utf-8")
    return folder


def conda_environment(folder: Path, *packages: str, platform: str = "linux-64") -> Path:
    def create(target: Path) -> None:
        if not shutil.which("micromamba"):
            sys.exit("This step takes its tools from conda-forge. Install micromamba and run it again.")
        target.rmdir()
        options = ["--quiet", "--yes", "--prefix", target, "--platform", platform, "--channel", "conda-forge"]
        run("micromamba", "create", *options, *packages, env={"CONDA_OVERRIDE_WIN": "10"})

    return cached(folder, packages, create)


def require_debian_packages(*packages: str) -> None:
    """Installs those that are missing when run as root, and otherwise names the line that does."""
    if not shutil.which("dpkg-query"):
        print(f"Assuming that this system has what Debian calls: {' '.join(packages)}")
        return
    listing = output("dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}\n").splitlines()
    missing = [package for package in packages if f"installed {package}" not in listing]
    if not missing:
        return
    if os.geteuid() != 0:
        sys.exit(f"Some tools are missing. Install them with:\n  sudo apt-get install {' '.join(missing)}")
    run("apt-get", "update", "-qq")
    quiet = {"DEBIAN_FRONTEND": "noninteractive"}
    run("apt-get", "install", "-qq", "--yes", "--no-install-recommends", *missing, env=quiet)


def write_checksums() -> None:
    """Lists the release files with their sizes, and their hashes in the form that sha256sum checks."""
    lines = []
    for file in sorted(DIST.glob(f"[Rr]adeon[Cc]hat[-_]{VERSION}[-_]*")):
        with file.open("rb") as stream:
            lines.append(f"{hashlib.file_digest(stream, 'sha256').hexdigest()}  {file.name}\n")
        print(f"{file.stat().st_size / 1e6:6.1f} MB  {file}")
    (DIST / "SHA256SUMS").write_text("".join(lines), encoding="utf-8")
