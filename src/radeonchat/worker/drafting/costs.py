"""What steps and guesses were measured to cost, and so how many guesses pay."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from statistics import median_low

# Tokens in one step: the last one sampled, then the guesses. Each size is a shader of its own.
STEP_SIZES = (1, 2, 3, 4, 8, 16)
_HOPED_COST_PER_GUESS = 0.1
_STAYING_BONUS = 1.05
# Timings taken while shaders were compiled, or another program had the machine, must not stand for ever.
# So the sizes not in use are forgotten; sooner at first with a drafter, which has many more shaders.
_FIRST_DOUBT, _LONGEST_TRUST = 24, 2000
_PLAIN_STEP_TRUST = 300  # timing it again interrupts the drafter, which the early doubts would do too often


class _Timings:
    """The usual of the last few. One may include compiling a shader, so there is none until the second."""

    def __init__(self) -> None:
        self._seconds: deque[float] = deque(maxlen=5)
        self.usual = 0.0

    def add(self, seconds: float) -> None:
        self._seconds.append(seconds)
        self.usual = median_low(self._seconds) if len(self._seconds) > 1 else 0.0


class StepCosts:
    """For one slot writing alone, at about one length of context. Outlives a reply."""

    def __init__(self, *, has_drafter: bool) -> None:
        self._steps: defaultdict[int, _Timings] = defaultdict(_Timings)
        self._drafts: defaultdict[int, _Timings] = defaultdict(_Timings)
        # The engine rebuilds its graph when the size changes, which on a fast GPU costs more than a token.
        self._first_singles = _Timings()
        self._count, self._next_doubt = 0, _FIRST_DOUBT if has_drafter else _LONGEST_TRUST

    @property
    def single(self) -> float:
        """Seconds for a plain step; 0 until that is known."""
        return self._steps[1].usual

    def knows(self, size: int) -> bool:
        return bool(self._steps[size].usual)

    def record_step(self, size: int, last_size: int, seconds: float) -> None:
        if size == 1 != last_size:
            self._first_singles.add(seconds)
        elif size == last_size or not self.knows(size):  # the first of a run includes a rebuild
            self._steps[size].add(seconds)
        self._count += 1
        if self._count == self._next_doubt:
            self._next_doubt += min(3 * self._count, _LONGEST_TRUST)
            trusted = (1, size) if self._count < _PLAIN_STEP_TRUST else (size,)
            self._steps = defaultdict(_Timings, {kept: self._steps[kept] for kept in trusted})
            self._drafts = defaultdict(_Timings, {size - 1: self._drafts[size - 1]})

    def record_draft(self, guesses: int, seconds: float) -> None:
        self._drafts[guesses].add(seconds)

    def best_drafted(self, chances: Sequence[float], last_size: int) -> tuple[int, float]:
        """The best size for a drafter that takes time but can guess at every step, and its gain."""
        best, best_gain, best_merit = 1, 1.0, _STAYING_BONUS if last_size == 1 else 1.0
        for size, expected, _ in _outlook(chances):
            gain = expected / (self._step_cost(size) + self._draft_cost(size - 1))
            merit = gain * _STAYING_BONUS if size == last_size and gain > 1 else gain
            if merit > best_merit:
                best, best_gain, best_merit = size, gain, merit
        return best, best_gain

    def best_copied(self, chances: Sequence[float], usual_size: int, to_beat: float) -> int:
        """The best size for guesses that cost nothing, but end at their first miss; 1 if none is better."""
        rebuild = max(0.0, (self._first_singles.usual or 2 * self.single) / self.single - 1)
        best = 1
        for size, expected, all_right in _outlook(chances):
            # After a miss the graph has been rebuilt twice for nothing; after a hit it serves again.
            wasted = 0 if size == usual_size else 2 * rebuild * (1 - all_right)
            if (gain := expected / (self._step_cost(size) + wasted)) > to_beat:
                best, to_beat = size, gain
        return best

    def _step_cost(self, size: int) -> float:
        seconds = self._steps[size].usual
        return max(1.0, seconds / self.single) if seconds else 1 + _HOPED_COST_PER_GUESS * (size - 1)

    def _draft_cost(self, guesses: int) -> float:
        if seconds := self._drafts[guesses].usual:
            return seconds / self.single
        each = [timings.usual / count for count, timings in self._drafts.items() if timings.usual]
        return guesses * (min(each) / self.single if each else _HOPED_COST_PER_GUESS)


def _outlook(chances: Sequence[float]) -> Iterator[tuple[int, float, float]]:
    """For each size of step: the tokens to expect from it, and the chance that all its guesses are right."""
    expected = reached = 1.0
    for size, chance in enumerate(chances, start=2):
        reached *= chance
        expected += reached
        if size in STEP_SIZES:
            yield size, expected, reached
