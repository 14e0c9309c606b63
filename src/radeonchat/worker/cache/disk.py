"""Snapshots on disk, one file for each chat and model. Any fault here only costs reading the prompt again.

A file is a header, then the tokens, the state and the checkpoint. The engine accepts damaged values and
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

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.files import replacing
from radeonchat.base.text import GIB
from radeonchat.worker.cache.snapshot import Checkpoint, Snapshot, shared_length
from radeonchat.worker.protocol import cache_file_prefix

_MAGIC = b"RCPC0001"
# Magic; numbers of tokens, state bytes, checkpoint tokens and checkpoint bytes; CRC-32 of all the rest.
_HEADER = struct.Struct("<8s4QI")
_LEFT_FREE = 2 * GIB


class DiskStore:
    def __init__(self, folder: Path, identity: str, max_bytes: int) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        self._identity = hashlib.sha256(identity.encode()).hexdigest()[:16]

    def _path(self, key: str) -> Path:
        return self._folder / f"{cache_file_prefix(key)}-{self._identity}.cache"

    def can_hold(self, size: int) -> bool:
        return size <= self._max_bytes

    def save(self, key: str, snapshot: Snapshot) -> bool:
        length, checkpoint = snapshot.checkpoint or (0, np.empty(0, np.uint8))
        parts = (np.array(snapshot.tokens, "<i4").view(np.uint8), snapshot.state, checkpoint)
        size = _HEADER.size + sum(part.size for part in parts)
        if not self.can_hold(size):
            return False
        counts = (len(snapshot.tokens), snapshot.state.size, length, checkpoint.size)
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._path(key).unlink(missing_ok=True)
            self._evict_to(self._max_bytes - size)
            if shutil.disk_usage(self._folder).free < size + _LEFT_FREE:
                return False
            with replacing(self._path(key), durable=False) as file:
                file.write(_HEADER.pack(_MAGIC, *counts, _checksum(counts, parts)))
                for part in parts:
                    file.write(part.data)
        except OSError:
            return False
        return True

    def load(self, key: str, prompt: Sequence[int], longer_than: int) -> Snapshot | None:
        """The chat's snapshot, if it shares more than `longer_than` tokens with `prompt`."""
        path = self._path(key)
        try:
            with path.open("rb") as file:
                magic, *counts, checksum = _HEADER.unpack(file.read(_HEADER.size))
                token_count, state_size, length, checkpoint_size = counts
                size = _HEADER.size + 4 * token_count + state_size + checkpoint_size
                if magic != _MAGIC or size != os.fstat(file.fileno()).st_size:
                    raise ValueError("not a whole cache file")
                raw_tokens = np.fromfile(file, np.uint8, 4 * token_count)
                tokens = raw_tokens.view("<i4").tolist()
                if shared_length(tokens, prompt) <= longer_than:
                    return None
                state, checkpoint = (np.fromfile(file, np.uint8, n) for n in (state_size, checkpoint_size))
            if checksum != _checksum(counts, (raw_tokens, state, checkpoint)):
                raise ValueError("damaged")
            path.touch()
        except (OSError, MemoryError):
            return None
        except (ValueError, struct.error):
            with suppress(OSError):
                path.unlink()
            return None
        return Snapshot(tokens, state, Checkpoint(length, checkpoint) if length else None)

    def _evict_to(self, allowed: int) -> None:
        newest_first = sorted(self._folder.iterdir(), key=lambda path: -path.stat().st_mtime)
        for path in newest_first:
            allowed -= path.stat().st_size
            if allowed < 0:
                path.unlink()


def _checksum(counts: Sequence[int], parts: Sequence[NDArray[np.uint8]]) -> int:
    checksum = zlib.crc32(struct.pack("<4Q", *counts))
    for part in parts:
        checksum = zlib.crc32(part.data, checksum)
    return checksum
