"""Guesses that the text goes on as it did the last time that it read like this."""

from collections.abc import Sequence
from itertools import takewhile

from radeonchat.worker.cache.sequence import TokenSequence

_KEY_LENGTH = 3
_LONGEST_MATCH = 16
_MEMORY = 0.97


class NgramDrafter:
    """One reply's."""

    def __init__(self, prompt: Sequence[int]) -> None:
        self._tokens = list(prompt)
        # Where the text went on after each run of tokens, the last time that it was seen.
        keys = zip(*(self._tokens[offset:-1] for offset in range(_KEY_LENGTH)), strict=False)
        self._continuations = {key: position for position, key in enumerate(keys, start=_KEY_LENGTH)}
        self._source: int | None = None  # the position that the text seems to be copying
        self._matched = 0
        # Right and total guesses by length of match. They are scored even when not used, which is free.
        self._scores = [[0.2 + 0.7 * length / _LONGEST_MATCH, 1.0] for length in range(_LONGEST_MATCH + 1)]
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

    def chances(self, limit: int) -> list[float]:
        """How likely each guess is right, given that those before it are."""
        if self._source is None:
            return []
        lengths = range(self._matched, self._matched + len(self._guesses(limit)))
        return [right / total for right, total in (self._scores[min(n, _LONGEST_MATCH)] for n in lengths)]

    def propose(self, sequence: TokenSequence, token: int, limit: int) -> list[int]:
        return self._guesses(limit)

    def _guesses(self, limit: int) -> list[int]:
        if self._source is None:
            return []
        # Text that repeats with a short period goes on repeating.
        guesses = self._tokens[self._source : self._source + limit]
        guesses = (guesses * limit)[:limit] if len(guesses) < limit else guesses
        return list(takewhile(lambda token: token >= 0, guesses))  # the others are a picture's cells

    def _find_source(self) -> None:
        source = self._source = self._continuations.get(tuple(self._tokens[-_KEY_LENGTH:]))
        self._matched = 0
        while (
            source is not None
            and self._matched < min(source, _LONGEST_MATCH)
            and self._tokens[source - 1 - self._matched] == self._tokens[-1 - self._matched]
        ):
            self._matched += 1
