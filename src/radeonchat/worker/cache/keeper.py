"""Keeps a chat's state while another chat, or an API request, has the context."""

from collections.abc import Sequence

import psutil

from radeonchat.worker.cache.disk import DiskStore
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.cache.snapshot import Snapshot, shared_length

# A shorter prompt is read again faster than it is worth a file.
MIN_TOKENS_ON_DISK = 256


class CacheKeeper:
    def __init__(self, sequence: TokenSequence, disk: DiskStore | None) -> None:
        self._sequence, self._disk = sequence, disk
        self._owner = ""
        self._parked: tuple[str, Snapshot] | None = None  # the last one that the disk did not take

    def hand_to(self, key: str, prompt: Sequence[int]) -> None:
        if key == self._owner:
            return
        parked = self._parked[1] if self._parked and self._parked[0] == key else None
        if parked:
            self._parked = None
        self.put_away(may_park=True)
        self._owner = key
        if not key:
            return
        held = shared_length(self._sequence.tokens, prompt)
        if parked and shared_length(parked.tokens, prompt) > held:
            self._sequence.restore(parked)
        elif self._disk and (stored := self._disk.load(key, prompt, longer_than=held)):
            self._sequence.restore(stored)

    def put_away(self, *, may_park: bool = False) -> None:
        key, self._owner = self._owner, ""
        if not key or not self._sequence.tokens:
            return
        size = self._sequence.snapshot_size()
        long_enough = len(self._sequence.tokens) >= MIN_TOKENS_ON_DISK
        disk = self._disk if self._disk and long_enough and self._disk.can_hold(size) else None
        if not (disk or may_park) or size > psutil.virtual_memory().available / 2:
            return
        snapshot = self._sequence.snapshot()
        if not (disk and disk.save(key, snapshot)) and may_park:
            self._parked = key, snapshot

    def forget(self, key: str) -> None:
        if self._owner == key:
            self._owner = ""
            self._sequence.clear()
        if self._parked and self._parked[0] == key:
            self._parked = None
