"""Reads the tensors of a safetensors file, one at a time."""

import math
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import failure
from radeonchat.base.text import MIB
from radeonchat.models.gguf.header import damaged

MAX_INDEX_BYTES = 16 * MIB
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _IndexEntry(msgspec.Struct):
    dtype: str
    shape: tuple[_Count, ...]
    data_offsets: tuple[_Count, _Count]


class StoredTensor(NamedTuple):
    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[np.float32]:
        values = np.fromfile(self.file, _STORED_AS[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":  # the upper half of a float32
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


def list_tensors(path: Path) -> dict[str, StoredTensor]:
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        index = file.read(min(length, MAX_INDEX_BYTES))
    try:
        raw = msgspec.json.decode(index, type=dict[str, object])
        raw.pop("__metadata__", None)
        entries = msgspec.convert(raw, dict[str, _IndexEntry])
    except (ValueError, RecursionError):
        raise damaged(path.name, "its list of tensors cannot be read") from None
    tensors, start, size = {}, 8 + length, path.stat().st_size
    for name, entry in entries.items():
        if entry.dtype not in _STORED_AS:
            title = f"{path.name} holds numbers of the type {entry.dtype[:20]}, which cannot be converted."
            raise failure("unsupported_architecture", title, "Search for a GGUF version of this model.")
        first, last = entry.data_offsets
        if (
            last - first != math.prod(entry.shape) * np.dtype(_STORED_AS[entry.dtype]).itemsize
            or start + last > size
        ):
            raise damaged(path.name, "a tensor lies outside the file")
        tensors[name] = StoredTensor(path, start + first, entry.dtype, entry.shape)
    return tensors
