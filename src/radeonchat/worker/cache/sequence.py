"""The tokens that one slot holds, and how to get back to a prefix of them on every kind of model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from radeonchat.base.findings import failure
from radeonchat.worker.cache.checkpoints import plan_checkpoints, thinned
from radeonchat.worker.cache.snapshot import Checkpoint, Snapshot
from radeonchat.worker.cache.tokens import Tokens, shared_length
from radeonchat.worker.native.batch import Piece
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.memory import State

# Saving a checkpoint takes about as long as reading this many tokens.
_GAP_ON_GPU, _GAP_ON_CPU = 64, 8
_CHECKPOINTS_IN_SNAPSHOT = 2


class Follower(Protocol):
    """A drafting head, whose own cache goes wherever a sequence's goes."""

    def rewind(self, sequence: int, tokens: Tokens) -> None: ...
    def share(self, source: int, sequence: int) -> None: ...
    def save(self, sequence: int) -> State: ...
    def restore(self, sequence: int, tokens: Tokens, state: State) -> None: ...


class TokenSequence:
    def __init__(self, context: Context, number: int, follower: Follower | None = None) -> None:
        self.number, self._memory, self._follower = number, context.memories[number], follower
        self._window, self._is_recurrent = context.model.sliding_window, context.model.is_recurrent
        self._gap = _GAP_ON_GPU if context.wholly_on_gpu else _GAP_ON_CPU
        self.tokens = Tokens()
        self._checkpoints: list[Checkpoint] = []

    def piece(self, tokens: Sequence[int], outputs: int) -> Piece:
        """For a batch that appends `tokens`. Add them to `self.tokens` once it has been taken."""
        return Piece(self.number, self.tokens.position(len(self.tokens.ids)), tokens, outputs)

    def drop_last(self, count: int) -> None:
        """For wrong guesses in the last batch, which never push anything needed out of a sliding window."""
        if count:
            del self.tokens.ids[-count:]
            if not self._memory.remove_from(self.tokens.position(len(self.tokens))):
                raise failure("engine_error", "The engine could not take back a wrong guess.")

    def clear(self) -> None:
        self._memory.remove_from(0)
        self._cut_to(0)

    # ---- Going back ----

    def reusable(self, shared: int) -> int:
        """How many of its first `shared` cells it can go on from."""
        shared = self.tokens.whole(shared)
        return shared if self._reaches(shared) else self._checkpoint_within(shared).length

    def rewind(self, shared: int) -> int:
        """Keeps what it can of its first `shared` cells, and says how many that is."""
        shared = self.tokens.whole(shared)
        if shared == len(self.tokens):
            return shared
        if shared and self._reaches(shared) and self._memory.remove_from(self.tokens.position(shared)):
            self._cut_to(shared)
        else:
            self._fall_back(shared)
        return len(self.tokens)

    def recover_from_abort(self) -> None:
        # An abort in mid-batch leaves some recurrent layers a batch ahead of the others.
        length = self.tokens.whole(len(self.tokens))
        if self._is_recurrent or not self._reaches(length):
            self._fall_back(length)
        elif self._memory.remove_from(self.tokens.position(length)):
            self._cut_to(length)
        else:
            self.clear()

    def fork(self, source: "TokenSequence", shared: int) -> None:
        """Takes over what it can of another sequence's first `shared` cells, and leaves that one as it is."""
        self.clear()
        self.tokens, self._checkpoints = source.tokens.prefix(len(source.tokens)), list(source._checkpoints)
        self._memory.share(source.number)
        if self._follower:
            self._follower.share(source.number, self.number)
        if self._needs_checkpoints:
            self._fall_back(shared)  # which also gives it a window or a recurrent state of its own
        else:
            self.rewind(shared)

    def trade_numbers(self, other: "TokenSequence", spare: int) -> None:
        """Each keeps its cells. Not done where recurrent state or a head is tied to the number."""
        if other is not self and not (self._is_recurrent or self._follower):
            self._memory.swap(other.number, spare)
            self.number, other.number = other.number, self.number
            self._memory, other._memory = other._memory, self._memory

    def forkable(self, shared: int) -> int:
        return self._checkpoint_within(shared).length if self._needs_checkpoints else self.reusable(shared)

    @property
    def _needs_checkpoints(self) -> bool:
        return self._is_recurrent or bool(self._window)

    def _reaches(self, length: int) -> bool:
        if length == len(self.tokens) or not self._needs_checkpoints:
            return True
        # A sliding window accepts a rewind that goes too far, and then gives wrong logits.
        needed = max(0, self.tokens.position(length) - self._window)
        return not self._is_recurrent and self._memory.first_position() <= needed

    def _checkpoint_within(self, length: int) -> Checkpoint:
        within = (saved for saved in reversed(self._checkpoints) if saved.length <= length)
        return next(within, Checkpoint(0, np.empty(0, np.uint8)))

    def _fall_back(self, shared: int) -> None:
        length, state = self._checkpoint_within(shared)
        position = self.tokens.position(length)
        if length and self._memory.restore(state, partial=True) and self._memory.remove_from(position):
            self._cut_to(length)
        else:
            self.clear()

    def _cut_to(self, length: int) -> None:
        self.tokens = self.tokens.prefix(length)
        self._checkpoints = [saved for saved in self._checkpoints if saved.length <= length]
        if self._follower:
            self._follower.rewind(self.number, self.tokens)

    # ---- Checkpoints and snapshots ----

    def plan_checkpoints(self, prompt: Tokens, turns: Sequence[int], parted: int) -> list[int]:
        """The lengths at which to `take_checkpoint` while reading the rest of `prompt`."""
        if not self._needs_checkpoints:
            return []
        planned = plan_checkpoints(
            prompt, turns, parted, self._checkpoint_within(len(prompt)).length, self._gap
        )
        # Within its first window, a short prompt is quickly read again.
        shortest = max(len(self.tokens), 0 if self._is_recurrent else min(self._window, 256))
        return [length for length in planned if length >= shortest]

    def take_checkpoint(self, turns: Sequence[int]) -> None:
        saved = Checkpoint(len(self.tokens), self._memory.save(partial=True))
        if saved.state.size:
            self._checkpoints = thinned([*self._checkpoints, saved], turns)

    def snapshot_size(self) -> int:
        checkpoints = self._checkpoints[-_CHECKPOINTS_IN_SNAPSHOT:]
        return self._memory.state_size() + sum(saved.state.size for saved in checkpoints)

    def snapshot(self) -> Snapshot:
        head = self._follower.save(self.number) if self._follower else np.empty(0, np.uint8)
        checkpoints = tuple(self._checkpoints[-_CHECKPOINTS_IN_SNAPSHOT:])
        return Snapshot(self.tokens.prefix(len(self.tokens)), self._memory.save(), head, checkpoints)

    def restore(self, snapshot: Snapshot) -> None:
        self.clear()
        if not self._memory.restore(snapshot.state):
            self.clear()
            return
        self.tokens, self._checkpoints = snapshot.tokens, list(snapshot.checkpoints)
        if self._follower:
            self._follower.restore(self.number, self.tokens, snapshot.head_state)


def shared_with(held: Tokens, prompt: Tokens) -> int:
    """The last token of a prompt is always read again, for its logits."""
    return prompt.whole(min(shared_length(held.ids, prompt.ids), len(prompt) - 1))
