"""Multi-token prediction: a small head guesses from the model's own hidden state."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from radeonchat.inference import DrafterKind
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.cache.tokens import Tokens
from radeonchat.worker.native.batch import Piece, Rows
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.memory import State

# These heads give a hidden state for every token of a batch. The others are safe only with one token.
_STATE_FOR_EVERY_TOKEN = ("qwen35", "qwen35moe")


@dataclass
class _Track:
    """The head reads only the text of a sequence, each token with the hidden state of the one before."""

    carried: Rows  # the state that goes with the next token
    seen: int = 0  # tokens of the sequence
    held: int = 0  # tokens in the head's cache; one more than `seen` after a proposal
    tokens: list[int] = field(default_factory=list)  # seen but not held
    states: list[Rows] = field(default_factory=list)


class _Head:
    kind: DrafterKind = "mtp"

    def __init__(self, target: Context, head: Context, *, outputs_only: bool) -> None:
        self._target, self._head = target, head
        target.keep_hidden_states(outputs_only=outputs_only)
        self._takes_several = head.model.architecture in _STATE_FOR_EVERY_TOKEN
        head.keep_hidden_states(outputs_only=not self._takes_several)
        self._blank = np.zeros((1, target.model.output_width), np.float32)
        self._tracks = [_Track(self._blank) for _ in target.memories]

    def catch_up(self, sequence: TokenSequence) -> bool:
        return True

    def close(self) -> None:
        self._head.close()

    def _go_on(self, sequence: int, index: int, positions: Sequence[int]) -> list[int]:
        """The guess after that token of the last batch, and one more at each position."""
        guesses = [self._head.best_token()]
        for position in positions:
            self._head.decode([Piece(sequence, position, guesses[-1:], 1)], self._head.hidden_states(index))
            index = 0
            guesses.append(self._head.best_token())
        return guesses


class SharedCacheHead(_Head):
    """Gemma 4's, which looks into the model's cache and keeps none of its own."""

    follower = None

    def __init__(self, target: Context, head: Context) -> None:
        super().__init__(target, head, outputs_only=True)

    def observe(self, sequence: TokenSequence, kept: Sequence[int], index: int, has_outputs: bool) -> None:
        if has_outputs:
            self._tracks[sequence.number].carried = self._target.hidden_states(index + len(kept) - 1).copy()

    def propose(self, sequence: TokenSequence, token: int, limit: int) -> list[int]:
        piece = sequence.piece([token], 1)
        self._head.decode([piece], self._tracks[sequence.number].carried)
        return self._go_on(sequence.number, 0, [piece.position] * (limit - 1))


class OwnCacheHead(_Head):
    """It must read what the model has read. That is put off, and done along with the next first guess."""

    def __init__(self, target: Context, head: Context) -> None:
        super().__init__(target, head, outputs_only=False)
        self.follower = self

    def observe(self, sequence: TokenSequence, kept: Sequence[int], index: int, has_outputs: bool) -> None:
        track = self._tracks[sequence.number]
        states = self._target.hidden_states(index, len(kept)).copy()
        if track.held > track.seen:
            track.tokens += kept[1:]
        else:
            track.tokens += kept
            track.states.append(track.carried)
        track.states.append(states[:-1])
        track.carried, track.seen = states[-1:], track.seen + len(kept)
        if len(track.tokens) >= self._head.batch_size:
            self._read(sequence.number)

    def propose(self, sequence: TokenSequence, token: int, limit: int) -> list[int]:
        number, track = sequence.number, self._tracks[sequence.number]
        if track.held > track.seen:
            self._cut(number, track.seen)
        if not self._takes_several:
            self._read(number)
        index = len(track.tokens) % self._head.batch_size
        track.tokens.append(token)
        track.states.append(track.carried)
        self._read(number, outputs=1)
        guesses = self._go_on(number, index, range(track.held, track.held + limit - 1))
        self._cut(number, track.held)
        return guesses

    def _read(self, sequence: int, outputs: int = 0) -> None:
        track, size = self._tracks[sequence], self._head.batch_size
        tokens, states = track.tokens, np.concatenate(track.states) if track.tokens else self._blank
        track.tokens, track.states = [], []
        for start in range(0, len(tokens), size):
            part = tokens[start : start + size]
            piece = Piece(sequence, track.held, part, outputs if start + size >= len(tokens) else 0)
            self._head.decode([piece], states[start : start + size])
            track.held += len(part)

    def _cut(self, sequence: int, length: int) -> None:
        """With an emptied cache it starts again at any position, and merely guesses worse."""
        track, memory = self._tracks[sequence], self._head.memories[sequence]
        if length > track.held or not memory.remove_from(length):
            memory.remove_from(0)
        track.held = length

    # ---- Following a sequence ----

    def rewind(self, sequence: int, tokens: Tokens) -> None:
        track, length = self._tracks[sequence], len(tokens.text())
        if length > track.held:
            self._read(sequence)
        self._cut(sequence, length)
        self._tracks[sequence] = _Track(
            track.carried if length == track.seen else self._blank, length, length
        )

    def share(self, source: int, sequence: int) -> None:
        self._read(source)
        self._head.memories[sequence].share(source)
        track = self._tracks[source]
        self._tracks[sequence] = _Track(track.carried, track.seen, track.held)

    def save(self, sequence: int) -> State:
        self._read(sequence)
        self._cut(sequence, self._tracks[sequence].seen)
        carried = self._tracks[sequence].carried.view(np.uint8).ravel()
        return np.concatenate([carried, self._head.memories[sequence].save()])

    def restore(self, sequence: int, tokens: Tokens, state: State) -> None:
        length, split = len(tokens.text()), self._blank.nbytes
        memory, carried = self._head.memories[sequence], self._blank
        if state.size > split and memory.restore(state[split:]):
            carried = state[:split].view(np.float32).reshape(1, -1).copy()
        else:
            memory.remove_from(0)
        self._tracks[sequence] = _Track(carried, length, length)
