"""Gives an engine whose CPU code has no AVX, as upstream's ROCm wheels, the CPU library of another."""

import logging
import os
import shutil
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path

from radeonchat.engines.contents.names import parse_binary
from radeonchat.engines.discovery import Engine
from radeonchat.engines.store import LIBRARY_FOLDER, links_home

# Of the variants, the one for every CPU with AVX2. On an older CPU it fails the self-test.
_DONOR_STEMS = ("ggml-cpu", "ggml-cpu-haswell")
_WHEEL_EXTRAS = "llama_cpp_python.libs"
_linking = threading.Lock()

log = logging.getLogger(__name__)


def with_fast_cpu(engine: Engine, others: Sequence[Engine]) -> tuple[Path, Path] | None:
    """A folder of links that is `engine` with the swap made, and the folder of what the new library needs."""
    # A folder that the user names is not known to be of the pinned version.
    if engine.has_avx or engine.origin == "environment" or not _cpu_libraries(engine.folder, ("ggml-cpu",)):
        return None
    donors = (other for other in others if other.has_avx and other.origin != "environment")
    choices = ((donor, library) for donor in donors for library in _cpu_libraries(donor.folder, _DONOR_STEMS))
    if (choice := next(choices, None)) is None:
        return None
    donor, library = choice
    home = links_home(engine.folder) / engine.signature / donor.signature
    try:
        with _linking:
            if not home.is_dir():
                _link_engine(engine.folder, library, home)
    except OSError as error:
        log.warning("the fast CPU library could not be linked in: %s", error)
        return None
    extras = _wheel_extras(donor.folder)
    return home / LIBRARY_FOLDER, extras if extras.is_dir() else donor.folder


def _cpu_libraries(folder: Path, stems: Sequence[str]) -> list[Path]:
    return [
        file
        for file in sorted(folder.iterdir())
        if (binary := parse_binary(file.name)) and binary.stem in stems
    ]


def _wheel_extras(folder: Path) -> Path:
    return folder.parent.parent / _WHEEL_EXTRAS


def _link_engine(folder: Path, cpu_library: Path, home: Path) -> None:
    def link(source: str, target: str) -> None:
        binary = parse_binary(Path(source).name)
        original = (cpu_library if binary and binary.stem == "ggml-cpu" else Path(source)).resolve()
        try:
            os.link(original, target)
        except OSError:  # on another drive
            Path(target).symlink_to(original)

    # Links to a replaced engine would keep its files on the disk. Those that differ only in the CPU library
    # stay, because a worker may be running from them.
    if not home.parent.is_dir():
        shutil.rmtree(home.parent.parent, ignore_errors=True)
    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
        staging = Path(scratch, "engine")
        shutil.copytree(folder, staging / LIBRARY_FOLDER, copy_function=link, ignore_dangling_symlinks=True)
        if _wheel_extras(folder).is_dir():
            shutil.copytree(_wheel_extras(folder), staging / _WHEEL_EXTRAS, copy_function=link)
        staging.rename(home)
