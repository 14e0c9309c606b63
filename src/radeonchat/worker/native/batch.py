"""The arrays of one decode. They are filled in place, so that a step takes a single call into the engine."""

import ctypes
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from radeonchat.worker.native.library import llama

Rows = NDArray[np.float32]


class Piece(NamedTuple):
    """Tokens that go on one sequence, with logits for the last `outputs`."""

    sequence: int
    position: int
    tokens: Sequence[int]
    outputs: int


class Batch:
    def __init__(self, size: int, sequences: int) -> None:
        self._tokens = (llama.llama_token * size)()
        self._positions: Any = (ctypes.c_int32 * size)()
        self._wanted: Any = (ctypes.c_int8 * size)()
        self._sequences = (ctypes.c_void_p * size)()
        self._ones = (ctypes.c_int32 * size)(*[1] * size)
        self._numbers = (ctypes.c_int32 * sequences)(*range(sequences))
        self._addresses = [ctypes.addressof(self._numbers) + 4 * number for number in range(sequences)]
        self._of_tokens = self._describe(token=self._tokens, pos=self._positions)

    def of_tokens(self, pieces: Iterable[Piece], states: Rows | None = None) -> Any:
        """`states` has a row for each token. Only a drafting head takes them."""
        end = 0
        for sequence, position, tokens, outputs in pieces:
            start, end = end, end + len(tokens)
            self._tokens[start:end] = tokens
            self._positions[start:end] = range(position, position + len(tokens))
            self._assign(start, end, sequence, outputs)
        if states is not None:
            self._of_tokens.embd = _pointer(states, ctypes.c_float)
        self._of_tokens.n_tokens = end
        return self._of_tokens

    def of_rows(self, sequence: int, rows: Rows, positions: NDArray[np.int32], outputs: int) -> Any:
        """For a picture. `positions` has a line for each of the model's dimensions of position."""
        self._assign(0, len(rows), sequence, outputs)
        return self._describe(
            n_tokens=len(rows), embd=_pointer(rows, ctypes.c_float), pos=_pointer(positions, ctypes.c_int32)
        )

    def _assign(self, start: int, end: int, sequence: int, outputs: int) -> None:
        self._sequences[start:end] = [self._addresses[sequence]] * (end - start)
        self._wanted[start:end] = [0] * (end - start - outputs) + [1] * outputs

    def _describe(self, **fields: Any) -> Any:
        sequences = ctypes.cast(self._sequences, ctypes.POINTER(ctypes.POINTER(ctypes.c_int32)))
        return llama.llama_batch(n_seq_id=self._ones, seq_id=sequences, logits=self._wanted, **fields)


def _pointer(array: NDArray[Any], kind: Any) -> Any:
    # Unlike a bare pointer, this keeps the array alive for as long as the batch refers to it.
    return (kind * array.size).from_buffer(np.ascontiguousarray(array))


def floats_at(pointer: Any, count: int) -> Rows:
    """A view of the engine's own memory."""
    memory = (ctypes.c_float * count).from_address(ctypes.addressof(pointer.contents))
    return np.frombuffer(memoryview(memory), np.float32)
