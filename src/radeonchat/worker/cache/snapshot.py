"""A context's state, copied out of the engine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Checkpoint(NamedTuple):
    """The part of the state that cannot be rewound, as it was after `length` tokens."""

    length: int
    state: NDArray[np.uint8]


class Snapshot(NamedTuple):
    tokens: list[int]
    state: NDArray[np.uint8]
    checkpoint: Checkpoint | None


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    different = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(different, min(len(first), len(second)))
