"""Guesses the next tokens from earlier text, when checking the guess is measured to pay.

A guess is kept only where the sampler chose that very token, so the distribution is unchanged.
"""

from collections import deque
from collections.abc import Sequence
from statistics import median_low

# Tokens in one step: the last one sampled, then the guesses. Each size is a shader of its own.
STEP_SIZES = (1, 2, 4, 8, 16)
_KEY_LENGTH = 3
_LONGEST_MATCH = 16
_REQUIRED_GAIN = 1.15
_MEMORY = 0.97
_HOPED_COST_PER_GUESS = 0.1


class StepCosts:
    """Seconds that a step of each size took lately. Outlives a reply."""

    def __init__(self) -> None:
        self._seconds: dict[int, deque[float]] = {size: deque(maxlen=5) for size in STEP_SIZES}
        # The engine rebuilds its graph when the size changes, which on a fast GPU costs more than a token.
        self._first_singles: deque[float] = deque(maxlen=5)
        self._last_size = 1

    def record(self, size: int, seconds: float) -> None:
        changed_back, self._last_size = size == 1 != self._last_size, size
        (self._first_singles if changed_back else self._seconds[size]).append(seconds)

    def best_size(self, chances: Sequence[float]) -> int:
        """`chances[i]` is how likely guess i is right, given that those before it are."""
        if not self._seconds[1]:
            return 1
        single = median_low(self._seconds[1])
        rebuild = max(0.0, median_low(self._first_singles or [single]) / single - 1)
        best, best_gain = 1, _REQUIRED_GAIN
        expected = reached = 1.0
        for size, chance in enumerate(chances, start=2):
            reached *= chance
            expected += reached
            if size in self._seconds:
                # After a miss the graph has been rebuilt twice for nothing; after a hit it serves again.
                gain = expected / (self._cost(size, single) + 2 * rebuild * (1 - reached))
                if gain > best_gain:
                    best, best_gain = size, gain
        return best

    def _cost(self, size: int, single: float) -> float:
        # One timing may include compiling a shader, so a size gets two chances.
        if len(self._seconds[size]) < 2:
            return 1 + _HOPED_COST_PER_GUESS * (size - 1)
        return max(1.0, median_low(self._seconds[size]) / single)


class Speculator:
    def __init__(self, prompt: Sequence[int], costs: StepCosts) -> None:
        self._tokens = list(prompt)
        self._costs = costs
        # Where the text went on after each run of tokens, the last time that it was seen.
        keys = zip(*(self._tokens[offset:-1] for offset in range(_KEY_LENGTH)), strict=False)
        self._continuations = {key: position for position, key in enumerate(keys, start=_KEY_LENGTH)}
        self._source: int | None = None  # the position that the text seems to be copying
        self._matched = 0
        # Right and total guesses by length of match. They are scored even when not used, which is free.
        self._scores = [[0.3 + 0.6 * length / _LONGEST_MATCH, 1.0] for length in range(_LONGEST_MATCH + 1)]
        self._find_source()

    def append(self, token: int) -> None:
        right = self._source is not None and self._tokens[self._source] == token
        if self._source is not None:
            score = self._scores[self._matched]
            score[:] = score[0] * _MEMORY + right, score[1] * _MEMORY + 1
        self._continuations[tuple(self._tokens[-_KEY_LENGTH:])] = len(self._tokens)
        self._tokens.append(token)
        if self._source is not None and right:
            self._source, self._matched = self._source + 1, min(self._matched + 1, _LONGEST_MATCH)
        else:
            self._find_source()

    def _find_source(self) -> None:
        source = self._source = self._continuations.get(tuple(self._tokens[-_KEY_LENGTH:]))
        self._matched = 0
        while (
            source is not None
            and self._matched < min(source, _LONGEST_MATCH)
            and self._tokens[source - 1 - self._matched] == self._tokens[-1 - self._matched]
        ):
            self._matched += 1

    def guess(self, at_most: int) -> list[int]:
        if self._source is None:
            return []
        guesses = self._tokens[self._source : self._source + min(at_most, STEP_SIZES[-1] - 1)]
        scores = (self._scores[min(self._matched + i, _LONGEST_MATCH)] for i in range(len(guesses)))
        return guesses[: self._costs.best_size([right / total for right, total in scores]) - 1]
