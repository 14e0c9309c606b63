"""Reading kernel files, any of which may be missing, refused or garbled."""

import os
import re
from pathlib import Path

_UNITS = {"": 1, "kb": 2**10, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def text(path: Path) -> str:
    try:
        return path.read_bytes().decode(errors="replace").strip()
    except OSError:
        return ""


def to_number(value: str | None, base: int = 10) -> int | None:
    try:
        parsed = int(value or "", base)
    except ValueError:
        return None
    return parsed if 0 <= parsed < 2**64 else None


def number(path: Path, base: int = 10) -> int | None:
    return to_number(text(path), base)


def to_bytes(value: str | None) -> int | None:
    """Of "512", "512 kB" or "512 MiB"."""
    digits, _, unit = (value or "").partition(" ")
    count, factor = to_number(digits), _UNITS.get(unit.strip().lower())
    return None if count is None or factor is None else count * factor


def pairs(content: str, separator: str) -> dict[str, str]:
    parts = (line.partition(separator) for line in content.splitlines())
    return {key.strip(): value.strip() for key, _, value in parts}


def children(folder: Path, pattern: str = ".*") -> list[Path]:
    """Those whose whole name matches, with card2 before card10."""
    try:
        found = [path for path in folder.iterdir() if re.fullmatch(pattern, path.name)]
    except OSError:
        return []
    return sorted(found, key=lambda path: (len(path.name), path.name))


def exists(path: Path) -> bool:
    # Unlike Path.exists, this does not raise when a folder on the way may not be searched.
    return os.access(path, os.F_OK)


def link_name(path: Path) -> str | None:
    try:
        return path.readlink().name
    except OSError:
        return None
