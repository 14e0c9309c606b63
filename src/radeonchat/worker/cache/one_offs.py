"""Tells a run of unrelated prompts, such as a batch job's, from clients who take turns."""

from collections import deque

from radeonchat.worker.cache.tokens import Tokens


class OneOffs:
    def __init__(self, slots: int) -> None:
        self._in_a_row, self._slots = 0, slots
        # Enough of the latest prompts to know one that goes on from them, whether or not they are cached.
        self._latest: deque[tuple[int, int]] = deque(maxlen=slots)

    @property
    def is_a_run(self) -> bool:
        """More than the slots could hold have come, and nobody has been back."""
        return self._in_a_row > self._slots

    def note(self, prompt: Tokens, settled: int, *, is_known: bool) -> bool:
        """True if it goes on with an earlier conversation."""
        is_known = is_known or any(hash(tuple(prompt.ids[:length])) == seen for length, seen in self._latest)
        self._latest.append((settled, hash(tuple(prompt.ids[:settled]))))
        self._in_a_row = 0 if is_known else self._in_a_row + 1
        return is_known
