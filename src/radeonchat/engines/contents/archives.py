"""Goes through the files of a folder, zip or tar in one way, and unpacks them safely."""

import os
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from typing import IO, cast

from msgspec import Struct

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.network import check_cancelled
from radeonchat.base.text import GIB, MIB, format_bytes

MAX_FILES = 200_000
MAX_UNPACKED_BYTES = 32 * GIB

_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, LZMAError, EOFError, NotImplementedError)


class Member(Struct, frozen=True):
    """A regular file. Links in an archive are left out: no wheel has them, and they can point anywhere."""

    path: PurePosixPath
    size: int
    open: Callable[[], IO[bytes]]
    checksum: int | None = None  # a zip's CRC
    executable: bool = False
    file: Path | None = None  # where it is not inside an archive


@contextmanager
def members_of(path: Path) -> Iterator[Iterator[Member]]:
    """Damage that shows while a member is read is reported like damage to the archive's index."""
    try:
        if path.is_dir():
            yield _limited(path, _folder_members(path))
        elif not path.is_file():
            raise failure("file_not_found", f"There is no file or folder at {path}.", "Check the path.")
        elif _is_zip(path):
            with zipfile.ZipFile(path) as archive:
                yield _limited(path, _zip_members(path, archive))
        elif tarfile.is_tarfile(path):
            with tarfile.open(path) as tar:
                yield _limited(path, _tar_members(tar))
        else:
            title = f"{path.name} is not a wheel, a zip or a tar archive."
            raise failure("bad_archive", title, "Check that the download was the file and not a web page.")
    except _DAMAGE as error:
        raise damaged(path, str(error)) from error


def damaged(path: Path, detail: str) -> RadeonChatError:
    return failure(
        "bad_archive", f"{path.name} is damaged or incomplete.", "Download it again.", detail=detail
    )


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"  # unlike is_zipfile, also true of a download that was cut short


def _limited(path: Path, members: Iterator[Member]) -> Iterator[Member]:
    total = 0
    for count, member in enumerate(members, 1):
        total += member.size
        if count > MAX_FILES:
            raise failure(
                "too_large", f"{path} holds more than {MAX_FILES:,} files.", "Name the engine itself."
            )
        if total > MAX_UNPACKED_BYTES and not path.is_dir():
            title = (
                f"{path.name} unpacks to more than {format_bytes(MAX_UNPACKED_BYTES)}, which no engine does."
            )
            raise failure("too_large", title, "Check where the file came from.")
        yield member


def file_member(file: Path, root: Path) -> Member:
    return Member(
        PurePosixPath(file.relative_to(root).as_posix()),
        file.stat().st_size,
        lambda: file.open("rb"),
        file=file,
    )


def _folder_members(folder: Path) -> Iterator[Member]:
    os.scandir(folder).close()  # walking hides a missing permission
    for parent, _, names in os.walk(folder):
        files = (Path(parent, name) for name in sorted(names))
        yield from (file_member(file, folder) for file in files if file.is_file())


def _zip_members(path: Path, archive: zipfile.ZipFile) -> Iterator[Member]:
    for entry in archive.infolist():
        mode = entry.external_attr >> 16
        if entry.flag_bits & 1:
            raise failure(
                "bad_archive", f"{path.name} is protected by a password.", "Unpack it yourself first."
            )
        if not entry.is_dir() and mode & 0o170000 != 0o120000:
            name = PurePosixPath(entry.filename.replace("\\", "/"))
            yield Member(name, entry.file_size, partial(archive.open, entry), entry.CRC, bool(mode & 0o100))


def _tar_members(tar: tarfile.TarFile) -> Iterator[Member]:
    for entry in tar:
        if entry.isfile():
            read = cast(Callable[[], IO[bytes]], partial(tar.extractfile, entry))
            yield Member(PurePosixPath(entry.name), entry.size, read, None, bool(entry.mode & 0o100))


def place_in(folder: Path, name: PurePosixPath) -> Path:
    if name.is_absolute() or any(part == ".." or ":" in part or "\\" in part for part in name.parts):
        title = f"The archive tries to write outside its own folder ({name})."
        raise failure("bad_archive", title, "Nothing was installed. Check where the file came from.")
    return folder.joinpath(*name.parts)


def unpack(member: Member, target: Path, cancel: threading.Event, on_bytes: Callable[[int], None]) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with member.open() as source, target.open("wb") as file:
        while chunk := source.read(MIB):
            check_cancelled(cancel)
            file.write(chunk)
            on_bytes(len(chunk))
    if member.executable:
        target.chmod(0o755)
