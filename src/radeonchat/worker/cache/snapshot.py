"""A sequence's state, copied out of the engine."""

from typing import NamedTuple

from radeonchat.worker.cache.tokens import Tokens
from radeonchat.worker.native.memory import State


class Checkpoint(NamedTuple):
    """The part of the state that cannot be rewound, as it was after `length` cells."""

    length: int
    state: State


class Snapshot(NamedTuple):
    tokens: Tokens
    state: State
    head_state: State  # a drafting head's; may be empty
    checkpoints: tuple[Checkpoint, ...]
