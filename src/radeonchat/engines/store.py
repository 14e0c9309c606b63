"""The folders that installed engines live in, and changing them all at once or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.base.findings import failure
from radeonchat.base.load_options import Backend
from radeonchat.base.program import ENGINE_VERSION

# As in a wheel, whose libraries find each other by relative paths.
LIBRARY_FOLDER = Path("llama_cpp", "lib")
BUILT_MARK = "built-here"


def engines_root() -> Path:
    return folders.data_dir() / "engines"


def engine_home(backend: Backend) -> Path:
    """Under the version's name, so that an updated app never meets an older engine."""
    return engines_root() / ENGINE_VERSION / backend


def fast_cpu_home() -> Path:
    return engines_root() / "with-fast-cpu"


def links_home(engine_folder: Path) -> Path:
    """Where that engine's sets of links with a faster CPU library are."""
    return fast_cpu_home() / digest(engine_folder)


def rocm_runtime_home() -> Path:
    return engines_root() / "rocm-runtime"


def downloads_home(backend: Backend) -> Path:
    return engines_root() / "downloads" / backend


def build_home() -> Path:
    return folders.cache_dir() / "build"


def older_homes(backend: Backend) -> list[Path]:
    """What earlier versions of the app installed."""
    from packaging.version import InvalidVersion, Version

    older = []
    for home in engines_root().glob(f"[0-9]*/{backend}"):
        with suppress(InvalidVersion):
            if Version(home.parent.name) < Version(ENGINE_VERSION):
                older.append(home)
    return older


def folders_of(backend: Backend) -> list[Path]:
    """Everything that removing this backend deletes."""
    runtime = [rocm_runtime_home()] if backend == "rocm" else []
    mine = [engine_home(backend), *runtime, downloads_home(backend), *older_homes(backend)]
    return [folder for folder in mine if folder.is_dir()]


@contextmanager
def exclusive() -> Iterator[None]:
    from filelock import FileLock, Timeout

    engines_root().mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(engines_root() / "lock").acquire(blocking=False)
    except Timeout:
        title = "Another engine is being installed, built or removed right now."
        raise failure("busy", title, "Wait until that has finished.") from None
    with held:
        yield


@contextmanager
def replacing_folder(home: Path) -> Iterator[Path]:
    """An empty folder that takes the place of `home` once it is complete. Call it inside `exclusive`."""
    staging = engines_root() / "unfinished"
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        yield staging
        home.parent.mkdir(parents=True, exist_ok=True)
        old = _move_aside(home)
        try:
            staging.rename(home)
        except OSError:
            if old.exists():
                old.rename(home)
            raise
        shutil.rmtree(old, ignore_errors=True)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def tidy_after_change(backend: Backend) -> None:
    """Links to this engine would keep its replaced files on the disk. Another engine's may be in use."""
    for folder in (links_home(engine_home(backend) / LIBRARY_FOLDER), *older_homes(backend)):
        shutil.rmtree(folder, ignore_errors=True)


def discard(folder: Path) -> None:
    """Never leaves half an engine where one would be looked for."""
    shutil.rmtree(_move_aside(folder), ignore_errors=True)


def _move_aside(folder: Path) -> Path:
    aside = engines_root() / "discarded"
    shutil.rmtree(aside, ignore_errors=True)
    if folder.exists():
        try:
            folder.rename(aside)
        except PermissionError as error:
            title = f"{folder} is in use, or may not be changed."
            raise failure("no_permission", title, "Unload the model and try again.") from error
    return aside


def folder_bytes(*roots: Path) -> int:
    """Counts a file with several names once."""
    sizes = {}
    for root in roots:
        for parent, _, names in os.walk(root):
            for name in names:
                with suppress(FileNotFoundError):  # another process is removing it
                    status = Path(parent, name).lstat()
                    sizes[status.st_dev, status.st_ino] = status.st_size
    return sum(sizes.values())
