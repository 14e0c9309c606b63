"""Chooses, step by step, who guesses and how far, or that nobody does.

A guess is kept only where the sampler chose that very token, so the distribution is unchanged.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from time import perf_counter

from radeonchat.inference import DrafterKind
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.drafting.costs import StepCosts
from radeonchat.worker.drafting.interface import LearnedDrafter
from radeonchat.worker.drafting.ngram import NgramDrafter
from radeonchat.worker.native.context import Context

_LONGEST_DRAFT = 7
_MEMORY = 0.98
_HOPED_CHANCE, _BEST_CHANCE = 0.7, 0.9
_WEIGHT_OF_HOPE, _WEIGHT_OF_OLD_REPLIES = 2, 8
# The share of the writing time that may go on guesses that come to nothing.
_ALLOWANCE = 0.01
# In plain steps. A debt outlives its reply, or every short reply would pay for a probe of its own.
_PROBE_CREDIT, _LARGEST_OLD_DEBT = 0.25, 10
_FIRST_USE_CHARGE = 3
_REQUIRED_GAIN, _REQUIRED_GAIN_IN_DEBT = 1.2, 2.5
_COSTS_LENGTH = 2048  # costs are kept apart for each doubling of this


class Hits:
    """How often a learned drafter's first guess is right, its second, and so on."""

    def __init__(self) -> None:
        self._scores = [[0.0, 0.0] for _ in range(_LONGEST_DRAFT)]

    def chances(self, limit: int) -> list[float]:
        chances, chance = [], _HOPED_CHANCE
        for right, total in self._scores[:limit]:
            # A depth that was seldom reached is taken to be like the one before it.
            chances.append(chance := (right + _WEIGHT_OF_HOPE * chance) / (total + _WEIGHT_OF_HOPE))
        return chances

    def record(self, guesses: Sequence[int], sampled: Sequence[int]) -> None:
        for score, guess, token in zip(self._scores, guesses, sampled, strict=False):
            score[:] = score[0] * _MEMORY + (guess == token), score[1] * _MEMORY + 1

    def fade(self) -> None:
        """The next reply may be of another kind."""
        for score in self._scores:
            scale = _WEIGHT_OF_OLD_REPLIES / max(score[1], _WEIGHT_OF_OLD_REPLIES)
            score[:] = score[0] * scale, score[1] * scale


class Speculator:
    """What a loaded model has learned about guessing."""

    def __init__(self, context: Context, drafter: LearnedDrafter | None) -> None:
        self.drafter, self.hits = drafter, Hits()
        self.credit = 0.0  # what failed guesses may still cost, in plain steps
        self.most_guesses = min(context.longest_step, context.batch_size) - 1
        self._costs: defaultdict[int, StepCosts] = defaultdict(partial(StepCosts, has_drafter=bool(drafter)))

    def costs_at(self, length: int) -> StepCosts:
        return self._costs[(length // _COSTS_LENGTH).bit_length()]

    def begin_reply(self) -> None:
        self.hits.fade()
        self.credit = min(0.0, max(self.credit, -_LARGEST_OLD_DEBT))


class Speculation:
    """One reply's guessing."""

    def __init__(self, speculator: Speculator, prompt: Sequence[int]) -> None:
        self._speculator, self._drafter, self._hits = speculator, speculator.drafter, speculator.hits
        self.kind: DrafterKind = self._drafter.kind if self._drafter else "ngram"
        self.drafted = self.accepted = 0
        self.seconds_saved = 0.0
        self._ngram = NgramDrafter(prompt)
        self._costs = speculator.costs_at(len(prompt))
        self._size = self._last_size = 0  # 0 while it does not write alone
        self._drafts: list[int] = []  # the learned drafter's last, whether they are being checked or not
        self._probe_hit = self._is_plain = False
        self._may_pay = self._drafter is not None
        self._began = self._drafted_at = 0.0
        speculator.begin_reply()

    def guess(self, sequence: TokenSequence, token: int, room: int) -> list[int]:
        """For a step that this reply has to itself. `observe` must follow."""
        self._began = perf_counter()
        self._drafts, self._is_plain = [], True
        guesses = self._choose(sequence, token, min(room, self._speculator.most_guesses))
        self._size, self._drafted_at = 1 + len(guesses), perf_counter()
        return guesses

    def observe(self, sampled: Sequence[int]) -> None:
        """Every step's tokens: the guesses that were right, and one more."""
        size, last_size = self._size, self._last_size
        self._size, self._last_size = 0, size
        if size:
            self._account(size, last_size, sampled)
        for token in sampled:
            self._ngram.append(token)

    def _choose(self, sequence: TokenSequence, token: int, limit: int) -> list[int]:
        costs, credit = self._costs, self._speculator.credit
        if limit < 1 or not costs.single:
            return []
        size, gain, is_free = 1, 1.0, credit >= 0 or self._last_size > 1
        if self._may_pay:
            size, gain = costs.best_drafted(self._hits.chances(limit), self._last_size)
            # After a few misses hope alone still promises a little, but starting again has costs of its own.
            if not (is_free or self._probe_hit) and gain < _REQUIRED_GAIN:
                size, gain = 1, 1.0
            self._may_pay = size > 1  # the GPU waits for this sum, so only a new guess has it made again
        if chances := self._ngram.chances(limit):
            to_beat = max(gain, _REQUIRED_GAIN if is_free else _REQUIRED_GAIN_IN_DEBT)
            if (copied := costs.best_copied(chances, size, to_beat)) > 1:
                return self._ngram.propose(sequence, token, copied - 1)
        if size > 1:
            return self._draft(sequence, token, size - 1)
        # A single guess that is only compared with the next token tells when drafting would pay again.
        # A hit earns the next one, until the drafter has shown all that could be hoped of it.
        is_rising = self._probe_hit and self._hits.chances(1)[0] < _BEST_CHANCE
        may_probe = self._drafter and (is_rising or credit >= _PROBE_CREDIT)
        if may_probe and costs.best_drafted([_BEST_CHANCE] * min(limit, _LONGEST_DRAFT), 1)[0] > 1:
            self._draft(sequence, token, 1)
        return []

    def _draft(self, sequence: TokenSequence, token: int, count: int) -> list[int]:
        self._is_plain = False
        if self._drafter and self._drafter.catch_up(sequence):
            began = perf_counter()
            self._drafts = self._drafter.propose(sequence, token, count)
            self._costs.record_draft(count, perf_counter() - began)
        return self._drafts

    def _account(self, size: int, last_size: int, sampled: Sequence[int]) -> None:
        now, costs, speculator = perf_counter(), self._costs, self._speculator
        was_known, single = costs.knows(size), costs.single
        costs.record_step(size, last_size, now - self._drafted_at)
        self.drafted += size - 1
        self.accepted += len(sampled) - 1
        speculator.credit += _ALLOWANCE * len(sampled)
        self._probe_hit = size == 1 and self._drafts == sampled
        if self._drafts:
            self._hits.record(self._drafts, sampled)
            self._may_pay = True
        if single and (size > 1 or last_size > 1 or not self._is_plain):
            saved = len(sampled) * single - (now - self._began)
            self.seconds_saved += saved
            # A size's first steps may include compiling its shaders, which says nothing of the guesses.
            speculator.credit += saved / single if was_known else max(saved / single, -_FIRST_USE_CHARGE)
