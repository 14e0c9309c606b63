"""What a context remembers of one sequence."""

import ctypes
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from radeonchat.worker.native.library import llama

State = NDArray[np.uint8]


class SequenceMemory:
    def __init__(self, context: int, sequence: int) -> None:
        self._context, self._sequence = context, sequence
        self._memory = llama.llama_get_memory(context)

    def first_position(self) -> int:
        return int(llama.llama_memory_seq_pos_min(self._memory, self._sequence))

    def remove_from(self, position: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, self._sequence, position, -1))

    def share(self, source: int, until: int = -1) -> None:
        """Becomes a copy of another sequence. The two share their cells, so nothing is moved."""
        self.remove_from(0)
        llama.llama_memory_seq_cp(self._memory, source, self._sequence, 0, until)

    def swap(self, other: int, spare: int) -> None:
        """Trades cells with another sequence. Only for attention caches, which know any `spare` number."""
        for source, target in ((self._sequence, spare), (other, self._sequence), (spare, other)):
            llama.llama_memory_seq_cp(self._memory, source, target, 0, -1)
            llama.llama_memory_seq_rm(self._memory, source, 0, -1)

    def state_size(self, *, partial: bool = False) -> int:
        return int(llama.llama_state_seq_get_size_ext(self._context, self._sequence, int(partial)))

    def save(self, *, partial: bool = False) -> State:
        """A partial state holds only what cannot be rewound: sliding windows and recurrent layers."""
        state = np.empty(self.state_size(partial=partial), np.uint8)
        return state[: self._transfer(llama.llama_state_seq_get_data_ext, state, partial)]

    def restore(self, state: State, *, partial: bool = False) -> bool:
        return bool(self._transfer(llama.llama_state_seq_set_data_ext, state, partial))

    def _transfer(self, function: Callable[..., int], state: State, partial: bool) -> int:
        pointer = state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
        return function(self._context, pointer, state.size, self._sequence, int(partial))
