"""Reads from an engine's import tables which libraries it expects the system to have."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from radeonchat.engines.contents.archives import Member
from radeonchat.engines.contents.names import parse_binary

_ELF, _PE = b"\x7fELF", b"MZ"


def is_shared_library(name: str) -> bool:
    return name.lower().endswith((".dll", ".so")) or ".so." in name


def imports_of(member: Member) -> list[str]:
    """Those that must be there for it to load. None of them for a file that cannot be read as a library."""
    with member.open() as file:
        magic = file.read(4)
    if not magic.startswith((_ELF, _PE)):
        return []
    with _on_disk(member) as path:
        return _elf_imports(path) if magic == _ELF else _pe_imports(path)


def outside_needs(imports: Mapping[str, list[str]]) -> dict[str, tuple[str, ...]]:
    """From each file's imports: for each backend, all that it needs and that the engine does not carry."""
    carried = {name.lower(): needed for name, needed in imports.items()}
    binaries = {name: binary for name in carried if (binary := parse_binary(name))}
    needs = {}
    for backend in {binary.backend for binary in binaries.values() if binary.backend}:
        roots = [
            name for name, one in binaries.items() if one.stem == "llama" or one.backend in (backend, "cpu")
        ]
        if outside := sorted(_reached(roots, carried) - carried.keys()):
            needs[backend] = tuple(outside)
    return needs


def _reached(roots: Iterable[str], carried: Mapping[str, list[str]]) -> set[str]:
    reached, waiting = set[str](), list(roots)
    while waiting:
        name = waiting.pop()
        # Windows ignores case, and Linux does not.
        if (name := name.lower() if name.lower() in carried or ".so" not in name else name) not in reached:
            reached.add(name)
            waiting += carried.get(name, ())
    return reached


@contextmanager
def _on_disk(member: Member) -> Iterator[Path]:
    """Both readers jump about in a file, which an archive's member allows only by unpacking it again."""
    if member.file:
        yield member.file
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with member.open() as source, (path := Path(folder, "library")).open("wb") as copy:
            shutil.copyfileobj(source, copy)
        yield path


def _elf_imports(path: Path) -> list[str]:
    from elftools.elf.dynamic import DynamicSegment
    from elftools.elf.elffile import ELFFile

    try:
        with path.open("rb") as file:
            segments = [one for one in ELFFile(file).iter_segments() if isinstance(one, DynamicSegment)]
            return [
                str(vars(tag)["needed"]) for segment in segments for tag in segment.iter_tags("DT_NEEDED")
            ]
    except Exception:  # it raises nearly any type on a damaged file
        return []


def _pe_imports(path: Path) -> list[str]:
    import pefile

    try:
        with pefile.PE(str(path), fast_load=True) as image:
            image.parse_data_directories([pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]])
            return [
                entry.dll.decode(errors="replace") for entry in getattr(image, "DIRECTORY_ENTRY_IMPORT", ())
            ]
    except pefile.PEFormatError:
        return []
