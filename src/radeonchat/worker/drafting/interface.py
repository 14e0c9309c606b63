"""What the step loop asks of whatever guesses tokens."""

from collections.abc import Sequence
from typing import Protocol

from radeonchat.inference import DrafterKind
from radeonchat.worker.cache.sequence import Follower, TokenSequence


class Drafter(Protocol):
    def propose(self, sequence: TokenSequence, token: int, limit: int) -> list[int]:
        """Up to `limit` guesses at what follows `token`, which was sampled but is not in `sequence` yet."""


class LearnedDrafter(Drafter, Protocol):
    """One with weights and a context of its own. It serves every slot, and outlives replies."""

    kind: DrafterKind

    @property
    def follower(self) -> Follower | None: ...

    def catch_up(self, sequence: TokenSequence) -> bool:
        """Reads for a moment what it has not seen of `sequence`. True once it can propose."""

    def observe(self, sequence: TokenSequence, kept: Sequence[int], index: int, has_outputs: bool) -> None:
        """Told after each batch what stayed of it. The first of `kept` was at `index` in the batch."""

    def close(self) -> None: ...
