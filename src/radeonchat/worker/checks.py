"""The runtime's warm-up, probes and measurements, each with the context to itself."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from radeonchat.base.findings import Cancelled
from radeonchat.inference import Progress
from radeonchat.worker import protocol
from radeonchat.worker.cache.keeper import CacheKeeper
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.calls import Call
from radeonchat.worker.drafting.costs import STEP_SIZES
from radeonchat.worker.drafting.interface import LearnedDrafter
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.shortlist import require_sense

# Drivers compile a shader on first use, and the engine picks shaders by the size of the batch.
_SMALL_BATCHES = (160, 48, 20, *reversed(STEP_SIZES))
_LONG_PROMPT = 1100  # attention changes shader at 1,024 tokens
_FIRST_TIMED_BATCH = 64
_GUESSES = 2  # the first is made along with the text before it, and the others alone


class Checks:
    def __init__(
        self, context: Context, caches: CacheKeeper, drafter: LearnedDrafter | None, vocabulary_size: int
    ) -> None:
        self._context, self._caches, self._drafter = context, caches, drafter
        self._vocabulary_size = vocabulary_size

    def warm_up(self, call: Call, shaders: str, go_on: Callable[[], bool]) -> None:
        """It takes only a slot and cells that nobody's cache is in."""
        whole = self._context.batch_size
        long = (*[whole] * -(-_LONG_PROMPT // whole), 300, 100, *_SMALL_BATCHES)
        batches = {"none": (2, 1), "short": _SMALL_BATCHES, "long": long}[shaders]
        sequence = next((slot.sequence for slot in self._caches.slots if not slot.sequence.tokens), None)
        if sequence is None:
            return
        try:
            for step, size in enumerate(batches):
                if call.cancelling.is_set():
                    raise Cancelled
                if go_on() and size <= min(whole, self._caches.free_cells):
                    is_step = size in STEP_SIZES and size <= self._context.longest_step
                    self._append(sequence, self._filler(size), outputs=size if is_step else 1)
                    require_sense(self._context.logits())
                    if shaders != "none":
                        self._draft_after(sequence, size)
                    call.send(Progress((step + 1) / len(batches)))
        finally:
            sequence.clear()

    def probe(self, call: Call, batch: Sequence[int], singles: Sequence[int]) -> protocol.Logits:
        with self._emptied() as sequence:
            self._context.shortlist_on_gpu(sequence.number, 0)
            self._timed_read(call, sequence, batch)
            rows = [self._context.logits().tobytes()]
            for token in singles:
                self._append(sequence, [token], outputs=1)
                rows.append(self._context.logits().tobytes())
        return protocol.Logits(tuple(rows))

    def measure(self, call: Call, command: protocol.Measure) -> protocol.Speed:
        tokens = min(command.tokens, self._context.size // 2)
        longest = min(command.prompt_tokens, self._context.size - tokens)
        # Short batches understate a split model, whose weights are copied to the GPU once for each batch.
        length = min(longest, _FIRST_TIMED_BATCH) if command.seconds else longest
        with self._emptied() as sequence:
            while True:
                sequence.clear()
                reading = self._timed_read(call, sequence, self._filler(length))
                if length == longest or reading > (command.seconds or 0):
                    break
                length = min(4 * length, longest)
            began, written = time.perf_counter(), 0
            for token in self._filler(tokens):
                if call.cancelling.is_set():
                    raise Cancelled
                self._append(sequence, [token], outputs=1)
                self._context.logits()
                written += 1
                if command.seconds is not None and time.perf_counter() - began > command.seconds:
                    break
            return protocol.Speed(length / reading, written / (time.perf_counter() - began))

    def _draft_after(self, sequence: TokenSequence, batch_size: int) -> None:
        """A drafter has shaders of its own, which would otherwise be compiled in mid-reply."""
        # A head may be a token ahead of the model in every slot.
        if self._drafter and self._caches.free_cells >= _GUESSES + len(self._caches.slots):
            self._drafter.observe(sequence, sequence.tokens.ids[-batch_size:], 0, True)
            while not self._drafter.catch_up(sequence):
                pass
            self._drafter.propose(sequence, self._filler(1)[0], _GUESSES)

    @contextmanager
    def _emptied(self) -> Iterator[TokenSequence]:
        self._caches.save_all()
        self._caches.empty_all()
        try:
            yield self._caches.slots[0].sequence
        finally:
            self._caches.empty_all()

    def _timed_read(self, call: Call, sequence: TokenSequence, tokens: Sequence[int]) -> float:
        began, size = time.perf_counter(), self._context.batch_size
        with self._context.interruptible(call.cancelling):
            for start in range(0, len(tokens), size):
                self._append(sequence, tokens[start : start + size], int(start + size >= len(tokens)))
                call.send(Progress(start / len(tokens)))
        self._context.logits()
        return time.perf_counter() - began

    def _append(self, sequence: TokenSequence, tokens: Sequence[int], outputs: int) -> None:
        self._context.decode([sequence.piece(tokens, outputs)])
        sequence.tokens.ids += tokens

    def _filler(self, count: int) -> list[int]:
        return [(100 + index * 7919) % self._vocabulary_size for index in range(count)]
