"""Goes through the files of a folder, zip or tar in one way, and unpacks them safely."""

import errno
import io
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

from radeonchat.base.findings import failure
from radeonchat.base.network import check_cancelled
from radeonchat.base.text import GIB, KIB, MIB, format_bytes

MAX_FILES = 200_000
MAX_UNPACKED_BYTES = 32 * GIB
MAX_ZIP_INDEX_BYTES = 32 * MIB
_MAX_TAR_NAME_BYTES = 64 * KIB

_DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    zlib.error,
    LZMAError,
    EOFError,
    NotImplementedError,
    UnicodeDecodeError,
    RecursionError,
    MemoryError,  # an LZMA header can ask for a dictionary of 4 GiB
)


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
            yield _folder_members(path)
        elif not path.is_file():
            raise failure("file_not_found", f"There is no file or folder at {path}.", "Check the path.")
        elif _is_zip(path):
            with _ZipFileReader(io.FileIO(path)) as file, zipfile.ZipFile(file) as archive:
                yield _zip_members(path, archive)
        else:
            with _open_tar(path) as tar:
                yield _tar_members(path, tar)
    except (*_DAMAGE, OSError) as error:
        # gzip and bz2 raise an OSError with no number, and a wrong offset makes a seek invalid.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        title = f"{path.name} is damaged or incomplete."
        raise failure("bad_archive", title, "Download it again.", detail=str(error)) from error


def _is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == b"PK"  # unlike is_zipfile, also true of a download that was cut short


class _ZipFileReader(io.BufferedReader):
    """zipfile reads the whole index at once, and makes objects of it that take ten times its size."""

    def read(self, size: int | None = -1) -> bytes:
        if size and size > MAX_ZIP_INDEX_BYTES:
            title = f"The list of files in {self.name} is longer than {format_bytes(MAX_ZIP_INDEX_BYTES)}."
            raise failure("too_large", title, "Name the engine itself.")
        return super().read(size)


class _TarHeader(tarfile.TarInfo):
    """tarfile reads a long name into memory before it hands over the entry, whatever length it claims."""

    def _proc_member(self, tar: tarfile.TarFile) -> tarfile.TarInfo:  # tarfile's hook for subclasses
        if not self.isfile() and self.size > _MAX_TAR_NAME_BYTES:
            raise tarfile.TarError(f"An entry that is no file claims {self.size:,} bytes.")
        return cast(tarfile.TarInfo, super()._proc_member(tar))  # type: ignore[misc]


def _open_tar(path: Path) -> tarfile.TarFile:
    try:
        return tarfile.open(path, tarinfo=_TarHeader)
    except tarfile.ReadError:
        title = f"{path.name} is not a wheel, a zip or a tar archive."
        fix = "Check that the download was the file and not a web page."
        raise failure("bad_archive", title, fix) from None


def _check_limits(path: Path, entries: int, unpacked_bytes: int = 0) -> None:
    if entries > MAX_FILES:
        raise failure("too_large", f"{path} holds more than {MAX_FILES:,} files.", "Name the engine itself.")
    if unpacked_bytes > MAX_UNPACKED_BYTES:
        title = f"{path.name} unpacks to more than {format_bytes(MAX_UNPACKED_BYTES)}, which no engine does."
        raise failure("too_large", title, "Check where the file came from.")


def file_member(file: Path, root: Path) -> Member:
    return Member(
        PurePosixPath(file.relative_to(root).as_posix()),
        file.stat().st_size,
        lambda: file.open("rb"),
        file=file,
    )


def _folder_members(folder: Path) -> Iterator[Member]:
    os.scandir(folder).close()  # walking hides a missing permission
    count = 0
    for parent, _, names in os.walk(folder):
        _check_limits(folder, count := count + len(names))
        files = (Path(parent, name) for name in sorted(names))
        yield from (file_member(file, folder) for file in files if file.is_file())


def _zip_members(path: Path, archive: zipfile.ZipFile) -> Iterator[Member]:
    entries = archive.infolist()
    _check_limits(path, len(entries), sum(entry.file_size for entry in entries))
    for entry in entries:
        mode = entry.external_attr >> 16
        if entry.flag_bits & 1:
            raise failure(
                "bad_archive", f"{path.name} is protected by a password.", "Unpack it yourself first."
            )
        # zipfile unpacks bzip2 and LZMA with no bound on memory. No wheel or release uses them.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            title = f"{path.name} is compressed in an unusual way."
            raise failure("bad_archive", title, "Unpack it yourself first.")
        if entry.filename and not entry.is_dir() and mode & 0o170000 != 0o120000:
            name = PurePosixPath(entry.filename.replace("\\", "/"))
            yield Member(name, entry.file_size, partial(archive.open, entry), entry.CRC, bool(mode & 0o100))


def _tar_members(path: Path, tar: tarfile.TarFile) -> Iterator[Member]:
    """A tar has no index, so it passes a limit only once that much has been read."""
    total = 0
    for count, entry in enumerate(tar, 1):
        _check_limits(path, count, total := total + entry.size)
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
