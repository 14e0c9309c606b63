"""Snapshots on disk, one file for each chat and model. Any fault here only costs reading the prompt again.

A file is a header, an index with the tokens, and then the states. The engine accepts damaged values and
another model's state without complaint, hence the checksum and the identity in the name.
"""

import hashlib
import os
import shutil
import struct
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np

from radeonchat.base.files import replacing
from radeonchat.base.text import GIB
from radeonchat.worker.cache.snapshot import Checkpoint, Snapshot
from radeonchat.worker.cache.tokens import Tokens, shared_length
from radeonchat.worker.native.memory import State
from radeonchat.worker.protocol import cache_file_prefix

_MAGIC = b"RCPC0002"
_HEADER = struct.Struct("<8sQI")  # magic, the index's bytes, CRC-32 of all the rest
_LEFT_FREE = 2 * GIB


class _Index(msgspec.Struct):
    tokens: Tokens
    checkpoint_lengths: list[int]
    sizes: list[int]  # of the state, the head's state and each checkpoint


class DiskStore:
    def __init__(self, folder: Path, identity: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._identity = hashlib.sha256(identity.encode()).hexdigest()[:16]

    def _path(self, key: str) -> Path:
        return self._folder / f"{cache_file_prefix(key)}-{self._identity}.cache"

    def can_hold(self, size: int) -> bool:
        return size <= self._max_bytes

    def save(self, key: str, snapshot: Snapshot) -> bool:
        states = [snapshot.state, snapshot.head_state, *(saved.state for saved in snapshot.checkpoints)]
        lengths = [saved.length for saved in snapshot.checkpoints]
        index = msgspec.msgpack.encode(_Index(snapshot.tokens, lengths, [state.size for state in states]))
        size = _HEADER.size + len(index) + sum(state.size for state in states)
        if not self.can_hold(size):
            return False
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(key).unlink(missing_ok=True)
            self._evict_to(self._max_bytes - size)
            if shutil.disk_usage(self._folder).free < size + _LEFT_FREE:
                return False
            with replacing(self._path(key), durable=False) as file:
                file.write(_HEADER.pack(_MAGIC, len(index), _checksum(index, states)) + index)
                for state in states:
                    file.write(state.data)
        except OSError:
            return False
        return True

    def load(self, key: str, prompt: Tokens, longer_than: int) -> Snapshot | None:
        """The chat's snapshot, if it shares more than `longer_than` cells with `prompt`."""
        path = self._path(key)
        try:
            with path.open("rb") as file:
                magic, index_size, checksum = _HEADER.unpack(file.read(_HEADER.size))
                states_size = os.fstat(file.fileno()).st_size - _HEADER.size - index_size
                if magic != _MAGIC or states_size < 0:
                    raise ValueError("not a cache file of this format")
                raw_index = file.read(index_size)
                index = msgspec.msgpack.decode(raw_index, type=_Index)
                if sum(map(abs, index.sizes)) != states_size:
                    raise ValueError("not whole")
                if shared_length(index.tokens.ids, prompt.ids) <= longer_than:
                    return None
                states = [np.fromfile(file, np.uint8, size) for size in index.sizes]
            if checksum != _checksum(raw_index, states):
                raise ValueError("damaged")
            path.touch()
        except (OSError, MemoryError):
            return None
        except (ValueError, struct.error, msgspec.DecodeError):
            with suppress(OSError):
                path.unlink()
            return None
        checkpoints = tuple(map(Checkpoint, index.checkpoint_lengths, states[2:]))
        return Snapshot(index.tokens, states[0], states[1], checkpoints)

    def _evict_to(self, allowed: int) -> None:
        newest_first = sorted(self._folder.iterdir(), key=lambda path: -path.stat().st_mtime)
        for path in newest_first:
            allowed -= path.stat().st_size
            if allowed < 0:
                path.unlink()


def _checksum(index: bytes, states: Sequence[State]) -> int:
    checksum = zlib.crc32(index)
    for state in states:
        checksum = zlib.crc32(state.data, checksum)
    return checksum
