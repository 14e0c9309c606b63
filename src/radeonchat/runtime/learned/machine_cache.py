"""What has been learned about this machine. Keys hold the versions involved, so an update starts afresh."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from radeonchat.base import folders
from radeonchat.base.files import describe_os_error, write_atomically
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.diagnosis import has_trait
from radeonchat.engines.launching.observations import forget_observations

FAILURES_TO_REMEMBER = 2
_MOST_STEPS_DOWN = 2

T = TypeVar("T")


class Failure(Struct, frozen=True):
    count: int
    finding: Finding


class Learned(Struct):
    passed: dict[str, dict[str, str]] = {}  # the switches with which an engine passed its self-test
    failures: dict[str, Failure] = {}
    warmed: set[str] = set()  # models whose shaders the driver has compiled, and keeps on disk
    device_losses: dict[str, int] = {}  # by model and GPU: how many steps to take its work down
    overheads: dict[str, int] = {}


class LearnedFile(Generic[T]):
    """A JSON file. One that is damaged or cannot be written costs only what it knew."""

    def __init__(self, path: Path, kind: type[T]) -> None:
        self._path, self._kind = path, kind
        self._lock = threading.RLock()
        self._learned, self._stamp = kind(), 0
        self.unsaved: Finding | None = None  # why the latest change is not on the disk

    def read(self) -> T:
        """Reads the file again if another process, such as `radeonchat bench`, has written it."""
        with self._lock, suppress(OSError, ValueError, msgspec.DecodeError):
            if (stamp := self._path.stat().st_mtime_ns) != self._stamp:
                self._stamp = stamp
                self._learned = msgspec.json.decode(self._path.read_bytes(), type=self._kind)
        return self._learned

    @contextmanager
    def editing(self) -> Iterator[T]:
        with self._lock:
            before = msgspec.json.encode(learned := self.read())
            yield learned
            if (after := msgspec.json.encode(learned)) != before or self.unsaved:
                try:
                    write_atomically(self._path, after)
                    self.unsaved = None
                except OSError as error:
                    self.unsaved = describe_os_error(error, self._path)


class MachineCache(LearnedFile[Learned]):
    def __init__(self) -> None:
        super().__init__(folders.cache_dir() / "machine.json", Learned)

    def forget_tests(self, backend: Backend | None = None) -> None:
        """Of one backend, whose keys start with its name, or of all."""
        forget_observations(backend)
        with self.editing() as learned:
            for results in (learned.passed, learned.failures):
                for key in [key for key in results if key.startswith(backend or "")]:
                    del results[key]

    def forget_tuning(self) -> None:
        with self.editing() as learned:
            learned.device_losses.clear()

    def note_device_loss(self, key: str) -> None:
        with self.editing() as learned:
            learned.device_losses[key] = min(learned.device_losses.get(key, 0) + 1, _MOST_STEPS_DOWN)

    @contextmanager
    def remembering_failures(self, key: str) -> Iterator[None]:
        """Refuses at once what has failed in the same way twice running."""
        earlier = self.read().failures.get(key)
        if earlier and earlier.count >= FAILURES_TO_REMEMBER:
            fix = f"{earlier.finding.fix} It is skipped until an update, or until you choose Retest.".strip()
            raise RadeonChatError(msgspec.structs.replace(earlier.finding, fix=fix, action="retest"))
        try:
            yield
        except RadeonChatError as error:
            if has_trait(error.finding.cause, "lasting"):  # anything else may pass by itself
                repeats = earlier.count if earlier and earlier.finding.cause == error.finding.cause else 0
                with self.editing() as learned:
                    learned.failures[key] = Failure(repeats + 1, error.finding)
            raise
        with self.editing() as learned:
            learned.failures.pop(key, None)
