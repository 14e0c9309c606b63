"""Reads a GGUF header from any source of bytes, stepping over the vocabulary, in bounded memory."""

import math
import struct
from collections.abc import Callable
from typing import Any

from msgspec import Struct

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import KIB, MIB, format_bytes
from radeonchat.models.gguf.quantisation import TENSOR_TYPES

MAX_HEADER_BYTES = 256 * MIB
MAX_KEYS = 2**14
MAX_TENSORS = 2**17
MAX_LIST_STRINGS = 2**22  # in all lists together; Gemma 4 has 777,000
MAX_NAME_BYTES = 1024
# Longer values are stepped over.
MAX_KEPT_STRING_BYTES = MIB
MAX_KEPT_ITEMS = 1024
MAX_KEPT_BYTES = 4 * MIB  # all values together

FIRST_READ, LARGEST_READ = 128 * KIB, 4 * MIB

_STRING, _ARRAY = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_LENGTH = struct.Struct("<Q")

Fetch = Callable[[int, int], bytes]  # offset, count
ListSpans = dict[tuple[str, int], int]  # a list of strings, by key and count: its length in bytes


class Tensor(Struct, frozen=True, array_like=True, gc=False):
    name: str
    shape: tuple[int, ...]  # in ggml's order: the length of a row first
    ggml_type: int
    bytes: int


class GgufHeader(Struct, frozen=True):
    metadata: dict[str, Any]  # numbers, strings, and tuples of numbers
    list_lengths: dict[str, int]
    tensors: tuple[Tensor, ...]
    file_bytes: int  # how long the file must be to hold every tensor


def damaged(name: str, reason: str) -> RadeonChatError:
    return failure("corrupt_model", f"{name} is not a usable model: {reason}.", "Download it again.")


def read_header(fetch: Fetch, size: int, name: str, spans: ListSpans | None = None) -> GgufHeader:
    """Parses the file `name`, of `size` bytes.

    `spans` is filled with the lengths of the vocabulary's lists. Passing it again, for another
    quantisation of the same model, jumps over those lists without fetching them.
    """
    if spans:
        try:
            return _Parser(fetch, size, name, dict(spans)).header()
        except RadeonChatError as error:
            if error.finding.cause not in ("corrupt_model", "unsupported_architecture"):
                raise
            spans.clear()
    return _Parser(fetch, size, name, {} if spans is None else spans).header()


class _Parser:
    def __init__(self, fetch: Fetch, size: int, name: str, spans: ListSpans) -> None:
        self._fetch, self._size, self._name, self._spans = fetch, size, name, spans
        self._window, self._window_start, self._at = b"", 0, 0  # `_at` counts from the window's start
        self._step = FIRST_READ
        self._strings, self._kept_left = 0, MAX_KEPT_BYTES

    def header(self) -> GgufHeader:
        self._check_magic()
        version, tensor_count, key_count = self._unpack("<IQQ")
        if version not in (2, 3):
            raise damaged(self._name, f"it claims GGUF version {version}, and only 2 and 3 can be read")
        self._check_count(tensor_count, MAX_TENSORS, "tensors")
        self._check_count(key_count, MAX_KEYS, "properties")
        metadata: dict[str, Any] = {}
        lengths: dict[str, int] = {}
        for _ in range(key_count):
            key = self._key()
            if key in metadata:
                raise damaged(self._name, "a property appears twice")
            metadata[key] = self._value(key, lengths)
        alignment = metadata.get("general.alignment", 32)
        if not isinstance(alignment, int) or alignment <= 0 or alignment.bit_count() != 1:
            raise damaged(self._name, "its alignment is impossible")
        tensors, data_bytes = self._tensors(tensor_count, alignment)
        end = self._position + (-self._position % alignment + data_bytes if tensors else 0)
        kept = {key: value for key, value in metadata.items() if value is not None}
        return GgufHeader(kept, lengths, tensors, end)

    def _check_magic(self) -> None:
        if self._size == 0:
            raise damaged(self._name, "the file is empty")
        self._fill(min(self._size, 64))
        if self._window.startswith(b"GGUF"):
            self._at = 4
        elif self._window.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
            raise damaged(self._name, "it is a web page, saved in place of the model")
        elif self._window.startswith(b"version https://git-lfs"):
            raise damaged(self._name, "it is a Git LFS pointer, saved in place of the model")
        else:
            raise failure("corrupt_model", f"{self._name} is not a GGUF model.", "Choose a .gguf file.")

    def _value(self, key: str, lengths: dict[str, int]) -> Any:
        """None for what is stepped over."""
        (kind,) = self._unpack("<I")
        if kind == _STRING:
            (length,) = self._unpack("<Q")
            if length > MAX_KEPT_STRING_BYTES:
                self._skip(length)
                return None
            self._keep(length)
            return self._take(length).decode("utf-8", "replace")
        if kind != _ARRAY:
            return self._unpack(f"<{self._number_format(kind)}")[0]
        kind, count = self._unpack("<IQ")
        lengths[key] = count
        if kind == _STRING:
            self._skip_strings(key, count)
            return None
        item = self._number_format(kind)
        if count > MAX_KEPT_ITEMS or key.startswith("tokenizer."):
            self._skip(count * struct.calcsize(f"<{item}"))
            return None
        self._keep(count * 8)
        return self._unpack(f"<{count}{item}")

    def _skip_strings(self, key: str, count: int) -> None:
        self._strings += count
        self._check_count(self._strings, MAX_LIST_STRINGS, "tokens and merges")
        if (span := self._spans.get((key, count))) is not None:
            self._skip(span)
            self._step = FIRST_READ
            return
        self._require(count * _LENGTH.size)
        start, left, length_at = self._position, count, _LENGTH.unpack_from
        while left:
            self._fill(_LENGTH.size)
            window, at, passed = self._window, self._at, 0
            # This loop is nearly all of the reader's time, so running off the window is its only check.
            try:
                for passed in range(left):  # noqa: B007
                    at += length_at(window, at)[0] + 8
                left = 0
            except (struct.error, OverflowError):
                left -= passed
            self._skip(at - self._at)
        self._spans[key, count] = self._position - start

    def _tensors(self, count: int, alignment: int) -> tuple[tuple[Tensor, ...], int]:
        tensors, end = [], 0
        for _ in range(count):
            name = self._key()
            self._keep(max(0, len(name) - 64))
            (rank,) = self._unpack("<I")
            self._check_count(rank, 4, "dimensions")
            *shape, kind, offset = self._unpack(f"<{rank}QIQ")
            if kind not in TENSOR_TYPES:
                title = f"{self._name} is stored in a format (number {kind}) that this version cannot read."
                raise failure("unsupported_architecture", title, "Choose a common one, such as Q4_K_M.")
            _, block, block_bytes = TENSOR_TYPES[kind]
            size = math.prod(shape) // block * block_bytes
            if math.prod(shape[:1]) % block or offset != end + -end % alignment or offset + size >= 2**62:
                raise damaged(self._name, "its table of tensors does not add up")
            tensors.append(Tensor(name, tuple(shape), kind, size))
            end = offset + size
        return tuple(tensors), end

    def _number_format(self, kind: int) -> str:
        if kind not in _NUMBERS:
            raise damaged(self._name, f"a property has the unknown type {kind}")
        return _NUMBERS[kind]

    def _key(self) -> str:
        (length,) = self._unpack("<Q")
        if not 0 < length <= MAX_NAME_BYTES:
            raise damaged(self._name, f"it claims a name of {length:,} bytes")
        return self._take(length).decode("utf-8", "replace")

    def _check_count(self, count: int, limit: int, what: str) -> None:
        if count > limit:
            raise damaged(self._name, f"it claims {count:,} {what}, and the limit is {limit:,}")

    def _keep(self, count: int) -> None:
        self._kept_left -= count
        if self._kept_left < 0:
            raise damaged(self._name, f"its properties take more than {format_bytes(MAX_KEPT_BYTES)}")

    @property
    def _position(self) -> int:
        return self._window_start + self._at

    def _require(self, count: int) -> None:
        end = self._position + count
        if end > MAX_HEADER_BYTES:
            raise damaged(self._name, f"it claims a header of more than {format_bytes(MAX_HEADER_BYTES)}")
        if end > self._size:
            raise damaged(self._name, "the file is cut short in its header")

    def _skip(self, count: int) -> None:
        self._require(count)
        self._at += count

    def _fill(self, count: int) -> None:
        """Makes the window hold the next `count` bytes."""
        if self._at + count <= len(self._window):
            return
        self._require(count)
        rest, position = self._window[self._at :], self._position
        wanted = min(max(count, self._step), min(self._size, MAX_HEADER_BYTES) - position - len(rest))
        self._window = rest + self._fetch(position + len(rest), wanted)
        self._window_start, self._at, self._step = position, 0, min(2 * self._step, LARGEST_READ)
        if len(self._window) < count:
            raise damaged(self._name, "the file is cut short in its header")

    def _take(self, count: int) -> bytes:
        self._fill(count)
        self._at += count
        return self._window[self._at - count : self._at]

    def _unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout)))
