"""Downloading one file: resumed after any interruption, verified, and put in place only when whole."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import shutil
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec import Struct

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.network import (
    NetworkError,
    check_cancelled,
    connection_lost,
    get,
    http_client,
    wait_to_retry,
)
from radeonchat.base.text import MIB, format_bytes

if TYPE_CHECKING:
    import httpx2

SPARE_DISK_BYTES = 64 * MIB
LONGEST_RANGE = 16 * 1024 * MIB  # the hub refuses to send a huge file in one answer
REPORT_SECONDS = 0.1
SPEED_WINDOW_SECONDS = 5


class Progress(Struct, frozen=True):
    done: int
    total: int | None
    bytes_per_second: float = 0
    seconds_left: float | None = None
    label: str = ""

    @property
    def summary(self) -> str:
        """Like "1.2 GiB of 4.6 GiB · 38 MiB/s · 2 min left"."""
        parts = [format_bytes(self.done) + (f" of {format_bytes(self.total)}" if self.total else "")]
        if self.bytes_per_second:
            parts.append(f"{format_bytes(self.bytes_per_second)}/s")
        if (left := self.seconds_left) is not None:
            hours, minutes = divmod(round(left / 60), 60)
            long = f"{hours} h {minutes} min" if hours else f"{minutes} min"
            parts.append(f"{long} left" if left >= 90 else f"{left:.0f} s left")
        return " · ".join(parts)


def require_space(folder: Path, needed: int) -> None:
    """`folder` need not exist yet."""
    existing = next((place for place in (folder, *folder.absolute().parents) if place.exists()), None)
    if existing is None:
        raise failure(
            "file_not_found", f"The drive of {folder} is not there.", "Plug it in, or choose another folder."
        )
    free = shutil.disk_usage(existing).free
    if needed > 0 and free < needed + SPARE_DISK_BYTES:
        wanted = format_bytes(needed + SPARE_DISK_BYTES)
        title = f"This needs {wanted} in {folder}, and only {format_bytes(free)} is free."
        raise failure("disk_full", title, "Free some space, or choose another folder.")


def partial_files(target: Path) -> list[Path]:
    """What unfinished downloads of `target` have left."""
    return list(target.parent.glob(f"{glob.escape(target.name)}.{'[0-9a-f]' * 8}.part"))


def partial_bytes(target: Path) -> int:
    return sum(part.stat().st_size for part in partial_files(target))


def sha256_of(path: Path, cancel: threading.Event | None = None) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(4 * MIB):
            check_cancelled(cancel)
            digest.update(block)
    return digest.hexdigest()


def in_the_way(target: Path) -> RadeonChatError:
    title = f"A different file is already at {target}, and RadeonChat did not put it there."
    return failure("file_exists", title, "Move it away, or choose another folder.")


def put_in_place(whole: Path, target: Path, *, may_replace: bool) -> None:
    if not may_replace and target.exists():
        raise in_the_way(target)
    whole.replace(target)


def download(
    url: str,
    target: Path,
    *,
    size: int | None = None,
    sha256: str | None = None,
    headers: Mapping[str, str] | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
    may_replace: bool = True,
) -> Path:
    """Fetches `url`, unless `target` already has that `sha256`. Cancelling keeps what has arrived."""
    sha256 = sha256.lower() if sha256 else None
    # The name ties a partial file to its content, so that two versions are never joined.
    identity = hashlib.sha256((sha256 or f"{url} {size}").encode()).hexdigest()[:8]
    part = target.with_name(f"{target.name}.{identity}.part")
    meter = _Meter(target.name, on_progress)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with _sole_writer(target):
            if sha256 and target.is_file() and sha256_of(target, cancel) == sha256:
                part.unlink(missing_ok=True)
                return target
            for stale in set(partial_files(target)) - {part}:
                stale.unlink()
            with http_client() as client, part.open("a+b") as file:
                transfer = _Transfer(client, url, headers or {}, file, size, meter, cancel, target.parent)
                digest = transfer.run()
                if sha256 and digest != sha256 and transfer.resumed:
                    transfer.start_over()
                    digest = transfer.run()
                os.fsync(file.fileno())
            if (sha256 and digest != sha256) or (size is not None and transfer.done != size):
                part.unlink()
                title = f"{target.name} arrived damaged: it is not the file that was published."
                raise failure("checksum_mismatch", title, "The bad copy was removed. Try again.")
            put_in_place(part, target, may_replace=may_replace)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, target)) from error
    return target


@contextmanager
def _sole_writer(target: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        title = f"{target.name} is already being downloaded."
        raise failure("busy", title, "Wait for that download, or stop it.") from None
    try:
        yield
    finally:
        with suppress(OSError):
            for part in partial_files(target):
                if not part.stat().st_size:
                    part.unlink()
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


class _Meter:
    def __init__(self, label: str, on_progress: Callable[[Progress], None] | None) -> None:
        self._label = label
        self._on_progress = on_progress
        self._samples: deque[tuple[float, int]] = deque()

    def restart(self, done: int, total: int | None) -> None:
        self._samples.clear()
        self.update(done, total)

    def update(self, done: int, total: int | None) -> None:
        now, samples = time.monotonic(), self._samples
        if self._on_progress is None or (samples and now - samples[-1][0] < REPORT_SECONDS and done != total):
            return
        samples.append((now, done))
        while len(samples) > 2 and now - samples[0][0] > SPEED_WINDOW_SECONDS:
            samples.popleft()
        then, before = samples[0]
        speed = (done - before) / (now - then) if now > then else 0
        left = (total - done) / speed if total and speed else None
        self._on_progress(Progress(done, total, speed, left, self._label))


class _Transfer:
    """Fills the partial file, over as many connections as it takes."""

    def __init__(
        self,
        client: httpx2.Client,
        url: str,
        headers: Mapping[str, str],
        file: BinaryIO,
        size: int | None,
        meter: _Meter,
        cancel: threading.Event | None,
        folder: Path,
    ) -> None:
        self._client, self._url, self._headers, self._file = client, url, headers, file
        self._total, self._meter, self._cancel, self._folder = size, meter, cancel, folder
        self._digest = hashlib.sha256()
        self._reached = False
        self.done = 0
        meter.restart(file.seek(0, os.SEEK_END), size)
        file.seek(0)
        while block := file.read(4 * MIB):
            check_cancelled(cancel)
            self._digest.update(block)
            self.done += len(block)
        self.resumed = self.done > 0

    def start_over(self) -> None:
        self._file.truncate(0)
        self._digest, self.done, self.resumed = hashlib.sha256(), 0, False

    def run(self) -> str:
        """Returns the sha256 of the whole file."""
        failures, furthest = 0, self.done
        while self.done != self._total:
            check_cancelled(self._cancel)
            try:
                self._receive()
                if self._total is None:
                    break
            except NetworkError as error:
                if error.status == 416 and self.done:
                    self.start_over()
                    continue
                if error.finding.cause == "offline" and not self._reached:
                    raise
                failures = 1 if self.done > furthest else failures + 1
                furthest = max(furthest, self.done)
                wait_to_retry(error, failures, self._cancel)
        self._file.flush()
        return self._digest.hexdigest()

    def _receive(self) -> None:
        if self._total is not None:
            require_space(self._folder, self._total - self.done)
        headers = {**self._headers, "Accept-Encoding": "identity"}
        end = self._total
        if end is not None and end - self.done > LONGEST_RANGE:
            end = self.done + LONGEST_RANGE
            headers["Range"] = f"bytes={self.done}-{end - 1}"
        elif self.done:
            headers["Range"] = f"bytes={self.done}-"
        with get(self._client, self._url, headers) as response, _hanging_up(response, self._cancel):
            self._reached = True
            broken = NetworkError(connection_lost(response.url.host))
            span = re.fullmatch(
                r"bytes (\d{1,19})-\d+/(\d{1,19}|\*)", response.headers.get("Content-Range", "")
            )
            length = span[2] if span else response.headers.get("Content-Length", "")
            is_page = response.headers.get("Content-Type", "").startswith("text/html")
            # Checked before starting over, so that a sign-in page does not cost what has arrived.
            if is_page or (length.isdecimal() and self._total not in (None, int(length))):
                raise self._wrong_file(response)
            if response.status_code != 206:
                self.start_over()
            elif not span or int(span[1]) != self.done:
                self.start_over()
                raise broken
            if self._total is None and length.isdecimal():
                self._total = int(length)
                require_space(self._folder, self._total - self.done)
            self._meter.restart(self.done, self._total)
            for block in response.iter_raw():
                check_cancelled(self._cancel)
                self._file.write(block)
                self._digest.update(block)
                self.done += len(block)
                if self._total is not None and self.done > self._total:
                    raise self._wrong_file(response)
                self._meter.update(self.done, self._total)
            if self.done not in (self._total, end or -1):
                check_cancelled(self._cancel)
                if self._total is not None:
                    raise broken

    def _wrong_file(self, response: httpx2.Response) -> RadeonChatError:
        title = f"What {response.url.host} sent is not the file that was asked for."
        fix = "Try again later. If this network has a sign-in page, open it in a browser first."
        return failure("checksum_mismatch", title, fix)


@contextmanager
def _hanging_up(response: httpx2.Response, cancel: threading.Event | None) -> Iterator[None]:
    """Makes a cancel end a read that is waiting on a silent connection."""
    finished = threading.Event()

    def watch() -> None:
        while cancel is not None and not finished.wait(REPORT_SECONDS):
            if cancel.is_set():
                with suppress(OSError):
                    response.extensions["network_stream"].get_extra_info("socket").shutdown(socket.SHUT_RDWR)
                return

    threading.Thread(target=watch, name="download-cancel", daemon=True).start()
    try:
        yield
    finally:
        finished.set()
