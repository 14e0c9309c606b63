"""Parsed headers on disk, so that a scan opens only the files that have changed."""

import hashlib
import time
import zlib
from contextlib import suppress
from pathlib import Path

import msgspec

from radeonchat import __version__
from radeonchat.base import folders
from radeonchat.models.gguf.header import GgufHeader
from radeonchat.models.gguf.info import read_file_header

KEPT_SECONDS = 90 * 24 * 3600


def prune_header_cache() -> None:
    """Drops old records, which is how those of deleted models go."""
    with suppress(OSError):
        for record in _folder().iterdir():
            if time.time() - record.stat().st_mtime > KEPT_SECONDS:
                record.unlink()


def _folder() -> Path:
    return folders.cache_dir() / "headers"


def cached_header(path: Path, stamp: str) -> GgufHeader:
    record = _folder() / hashlib.sha256(bytes(path)).hexdigest()[:32]
    key = f"{__version__} {stamp} ".encode()
    with suppress(OSError, ValueError):
        stored = record.read_bytes()
        checksum, content = stored[:4], stored[4:]
        if checksum == _checksum(content) and content.startswith(key):
            header = msgspec.msgpack.decode(content[len(key) :], type=GgufHeader)
            metadata = {name: tuple(v) if isinstance(v, list) else v for name, v in header.metadata.items()}
            return msgspec.structs.replace(header, metadata=metadata)
    header = read_file_header(path)
    content = key + msgspec.msgpack.encode(header)
    with suppress(OSError):  # the checksum stands in for an atomic write
        record.parent.mkdir(parents=True, exist_ok=True)
        record.write_bytes(_checksum(content) + content)
    return header


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)
