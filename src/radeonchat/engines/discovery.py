"""Finds the engines on this machine."""

import importlib.util
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from radeonchat import __version__
from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.base.files import write_atomically
from radeonchat.base.load_options import Backend
from radeonchat.base.program import ENGINE_VERSION, is_frozen
from radeonchat.engines.contents.archives import file_member
from radeonchat.engines.contents.imports import is_shared_library
from radeonchat.engines.contents.inspection import Contents, inspect_members
from radeonchat.engines.store import BUILT_MARK, LIBRARY_FOLDER, engine_home

Origin = Literal["environment", "installed", "built", "bundled", "pip"]


class Engine(Struct, frozen=True):
    """A folder of native libraries. What it can do is read from its files."""

    folder: Path
    backends: tuple[str, ...]
    gfx_targets: tuple[str, ...]  # empty for a ROCm engine means unknown
    origin: Origin
    rocm_libraries: tuple[str, ...] = ()
    has_avx: bool = False
    signature: str = ""  # changes when one of its libraries does
    has_mtmd: bool = False  # without it, models cannot see pictures
    needs: tuple[tuple[str, str], ...] = ()  # a backend, and a library that it imports from elsewhere


class _Remembered(Struct, frozen=True):
    signature: str
    contents: Contents


def find_engines() -> tuple[Engine, ...]:
    """In order of preference."""
    found: dict[Path, Engine] = {}
    for folder, origin in _places():
        with suppress(OSError):  # a folder that cannot be read holds no engine
            if folder.resolve() not in found and (engine := read_engine(folder, origin)):
                found[folder.resolve()] = engine
    return tuple(found.values())


def chosen_folder() -> Path | None:
    chosen = os.environ.get("LLAMA_CPP_LIB_PATH")
    return Path(chosen).absolute() if chosen else None


def _places() -> Iterator[tuple[Path, Origin]]:
    if chosen := chosen_folder():
        yield chosen, "environment"
    for backend in get_args(Backend):
        home = engine_home(backend)
        yield home / LIBRARY_FOLDER, "built" if os.access(home / BUILT_MARK, os.F_OK) else "installed"
    if is_frozen():
        yield Path(vars(sys)["_MEIPASS"], "engine"), "bundled"
    elif (bindings := importlib.util.find_spec("llama_cpp")) and bindings.origin:
        yield Path(bindings.origin).with_name("lib"), "pip"


def read_engine(folder: Path, origin: Origin) -> Engine | None:
    files = [file for file in sorted(folder.iterdir()) if is_shared_library(file.name) and file.is_file()]
    facts = [(file.name, (status := file.stat()).st_size, status.st_mtime_ns) for file in files]
    signature = digest(__version__, ENGINE_VERSION, Contents.__struct_fields__, facts)
    contents = _contents(folder, files, signature)
    if not contents.has_llama:
        return None
    return Engine(
        folder,
        contents.backends,
        contents.gfx_targets,
        origin,
        contents.rocm_libraries,
        contents.has_avx,
        signature,
        contents.has_mtmd,
        tuple((backend, name) for backend, names in contents.needs.items() for name in names),
    )


def _contents(folder: Path, files: list[Path], signature: str) -> Contents:
    """A ROCm library is hundreds of megabytes, so it is read once."""
    cache = folders.cache_dir() / "engines" / f"{digest(folder)}.json"
    with suppress(OSError, ValueError, msgspec.DecodeError):
        remembered = msgspec.json.decode(cache.read_bytes(), type=_Remembered)
        if remembered.signature == signature:
            return remembered.contents
    contents = inspect_members(file_member(file, folder) for file in files)
    with suppress(OSError):
        write_atomically(cache, msgspec.json.encode(_Remembered(signature, contents)))
    return contents
