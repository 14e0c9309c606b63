"""Writing files so that a crash or a full disk never leaves half of one."""

import errno
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from radeonchat.base.findings import Finding


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """A file, readable by this user alone, that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.", suffix=".tmp")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def aside_name(path: Path) -> Path:
    """An unused name beside `path`, under which to keep a damaged file."""
    stamp = time.strftime("%Y%m%d-%H%M%S")
    candidate, number = path.with_name(f"{path.name}.damaged-{stamp}"), 1
    while candidate.exists():
        number += 1
        candidate = path.with_name(f"{path.name}.damaged-{stamp}-{number}")
    return candidate


def copy_aside(path: Path) -> Path:
    kept = aside_name(path)
    with path.open("rb") as source, replacing(kept) as copy:
        shutil.copyfileobj(source, copy)
    return kept


def describe_os_error(error: OSError, path: Path | None = None) -> Finding:
    where = path or error.filename or "a file"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Finding("disk_full", f"The disk is full: could not write {where}.", "Free some space.")
    if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return Finding(
            "no_permission", f"Not allowed to use {where}.", "Check its permissions, or choose another place."
        )
    if error.errno == errno.ENOENT:
        return Finding("file_not_found", f"{where} does not exist.", "Check the path, and its drive.")
    return Finding("file_error", f"Could not use {where}: {error.strerror or error}.")
