"""The library as requests look names up in it: scanned again only when its files have changed."""

import threading
import time
from collections.abc import Hashable
from contextlib import suppress

from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.models import LibraryEntry, scan_library
from radeonchat.models.stores.locations import find_stores
from radeonchat.models.stores.walking import candidates_in

_RESCAN_SECONDS = 300
_QUICK_SECONDS = 0.1  # a look at the folders that takes longer is not made for every request
_REST_FACTOR = 20


class Library:
    def __init__(self, settings: SettingsStore) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._entries: tuple[LibraryEntry, ...] = ()
        self._files: set[Hashable] = set()
        self._look_at = self._rescan_at = 0.0

    def entries(self) -> tuple[LibraryEntry, ...]:
        """Waits for the disk."""
        with self._lock:
            if (began := time.monotonic()) >= self._look_at:
                settings = self._settings.current
                files, took = _files(settings), time.monotonic() - began
                self._look_at = began + took * _REST_FACTOR if took > _QUICK_SECONDS else 0.0
                if files != self._files or began >= self._rescan_at:
                    self._entries = scan_library(settings, embedders=True)
                    self._files, self._rescan_at = files, began + _RESCAN_SECONDS
            return self._entries

    def find(self, name: str, *, loosely: bool) -> LibraryEntry | None:
        """In any case, and with Ollama's ":latest". `loosely` also takes a title or a file's name."""
        wanted, entries = plain_name(name), self.entries()
        found = [entry for entry in entries if entry.name.casefold() in (name.casefold(), wanted)]
        if loosely and not found:
            found = [entry for entry in entries if wanted in _all_names(entry)]
        return found[0] if found else None


def plain_name(name: str) -> str:
    return name.casefold().removesuffix(":latest")


def _all_names(entry: LibraryEntry) -> set[str]:
    return set(map(plain_name, (entry.name, entry.title, entry.path.name, *entry.other_names)))


def _files(settings: Settings) -> set[Hashable]:
    files: set[Hashable] = set()
    for store in find_stores(settings):
        for candidate in candidates_in(store):
            with suppress(OSError):
                status = candidate.path.stat()
                files.add((candidate.path, candidate.name, status.st_size, status.st_mtime_ns))
    return files
