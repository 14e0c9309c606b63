"""The downloads that the window shows: each on its own thread, to be paused, resumed or cancelled."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.download import Progress
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.models.downloading.pulling import fetch
from radeonchat.models.hub.receipts import Receipt, abandon, all_receipts
from radeonchat.models.library.reading import read_model

log = logging.getLogger(__name__)

Phase = Literal["running", "paused", "failed", "done", "gone"]
Prepare = Callable[[Settings, threading.Event], Receipt]


class Download(Struct, frozen=True):
    number: int
    title: str
    phase: Phase = "paused"
    progress: Progress | None = None
    problem: Finding | None = None
    path: Path | None = None  # once done
    can_chat: bool = False


@dataclass
class _Job:
    shown: Download
    prepare: Prepare
    receipt: Receipt | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    turn: threading.Lock = field(default_factory=threading.Lock)  # held by whichever thread has its files


class Downloads:
    """No method but `restore` waits. `on_change` is called on any thread, and must not wait either."""

    def __init__(self, settings: SettingsStore, on_change: Callable[[Download], None]) -> None:
        self._settings, self._on_change = settings, on_change
        self._jobs: list[_Job] = []
        self._lock = threading.RLock()

    @property
    def current(self) -> tuple[Download, ...]:
        with self._lock:
            return tuple(job.shown for job in self._jobs if job.shown.phase != "gone")

    def restore(self) -> None:
        """Lists what earlier runs left unfinished, as paused: nothing uses the network unasked."""
        for receipt in all_receipts():
            if not receipt.finished:
                progress = Progress(receipt.bytes_on_disk(), receipt.bytes)
                self._restore(receipt, progress)

    def start(self, title: str, prepare: Prepare) -> None:
        """`prepare` settles what to fetch, on the download's thread."""
        with self._lock:
            # Titles are not unique, so rows merge only once their files are known. These never got that far.
            for job in self._jobs:
                if job.shown.title == title and job.shown.phase in ("paused", "failed") and not job.receipt:
                    self._show(job, phase="gone")
            self.resume(self._add(title, prepare).shown.number)

    def resume(self, number: int) -> None:
        with self._lock:
            job = self._jobs[number]
            if job.shown.phase in ("paused", "failed"):
                job.stop = threading.Event()
                self._show(job, phase="running", problem=None)
                threading.Thread(target=self._run, args=(job, job.stop), name="download", daemon=True).start()

    def pause(self, number: int) -> None:
        with self._lock:
            job = self._jobs[number]
            if job.shown.phase == "running":
                job.stop.set()
                self._show(job, phase="paused")

    def cancel(self, number: int) -> None:
        """Removes what has arrived. A finished download only leaves the list."""
        with self._lock:
            job = self._jobs[number]
            unfinished = job.shown.phase not in ("done", "gone")
            job.stop.set()
            self._show(job, phase="gone")
        if unfinished:
            threading.Thread(target=self._clear_away, args=(job,), name="download").start()

    def _restore(self, receipt: Receipt, progress: Progress) -> None:
        with self._lock:
            if not any(job.receipt and job.receipt.path == receipt.path for job in self._jobs):
                job = self._add(receipt.title, lambda settings, stop: receipt)
                job.receipt = receipt
                self._show(job, progress=progress)

    def _add(self, title: str, prepare: Prepare) -> _Job:
        self._jobs.append(_Job(Download(len(self._jobs), title), prepare))
        return self._jobs[-1]

    def _show(self, job: _Job, **changes: Any) -> None:
        job.shown = replace(job.shown, **changes)
        self._on_change(job.shown)

    def _run(self, job: _Job, stop: threading.Event) -> None:
        def show(**changes: Any) -> None:
            with self._lock:
                if not stop.is_set():
                    self._show(job, **changes)

        with job.turn:
            settings = self._settings.current
            try:
                # Until something has arrived, a retry follows a changed folder or a newer upload.
                if job.receipt is None or not job.receipt.bytes_on_disk():
                    self._take_over(job, job.prepare(settings, stop), stop)
                if job.receipt is not None and not stop.is_set():
                    path = fetch(job.receipt, settings, lambda progress: show(progress=progress), stop)
                    show(phase="done", path=path, can_chat=_can_chat(path))
            except Cancelled:
                pass
            except Exception as error:
                show(phase="failed", problem=_finding(error))

    def _take_over(self, job: _Job, receipt: Receipt, stop: threading.Event) -> None:
        """One row for one file, however it was asked for."""
        with self._lock:
            if stop.is_set():
                return
            others = [o for o in self._jobs if o is not job and o.receipt and o.receipt.path == receipt.path]
            if any(other.shown.phase == "running" for other in others):
                stop.set()
                self._show(job, phase="gone")
                return
            for other in others:
                self._show(other, phase="gone")
            job.receipt = receipt
        for other in others:
            with other.turn:  # one that was just stopped may still hold the files
                pass

    def _clear_away(self, job: _Job) -> None:
        if job.receipt is None:
            return
        with job.turn:
            try:
                abandon(job.receipt)
            except OSError as error:
                with self._lock:
                    self._show(job, phase="failed", problem=_finding(error))


def _can_chat(path: Path) -> bool:
    """A file that cannot be read counts, since opening it tells the user why."""
    try:
        read_model(path)
    except RadeonChatError as error:
        return error.finding.cause != "not_a_chat_model"
    return True


def _finding(error: Exception) -> Finding:
    if isinstance(error, RadeonChatError):
        return error.finding
    if isinstance(error, OSError):
        return describe_os_error(error)
    log.error("a download failed", exc_info=error)
    return Finding("unknown", "The download failed unexpectedly.", "Try again.", detail=repr(error))
