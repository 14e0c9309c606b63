"""A loaded model with its context: answers requests, and the runtime's checks and measurements."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.inference import Progress, Reply, ReplyEvent, Request, Started
from radeonchat.worker import protocol
from radeonchat.worker.cache.disk import DiskStore
from radeonchat.worker.cache.keeper import CacheKeeper
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.generation import ReplyWriter, write_reply
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.model import Model
from radeonchat.worker.native.sampler import Sampler
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.prompts.builder import PromptBuilder
from radeonchat.worker.replies import ReplyParser
from radeonchat.worker.shortlist import require_sense
from radeonchat.worker.speculation import STEP_SIZES, StepCosts

# Drivers compile a shader on first use, and the engine picks shaders by the size of the batch.
_SMALL_BATCHES = (160, 48, 20, *reversed(STEP_SIZES))
_LONG_PROMPT = 1100  # attention changes shader at 1,024 tokens
_FIRST_TIMED_BATCH = 64


class RunningModel:
    def __init__(
        self,
        model: Model,
        context: Context,
        disk: protocol.DiskCache | None,
        send: Callable[[ReplyEvent], None],
        cancel: threading.Event,
    ) -> None:
        self._model, self._context, self._send, self._cancel = model, context, send, cancel
        self._vocabulary = Vocabulary(model.handle)
        self._sequence = TokenSequence(context, model.sliding_window, model.is_recurrent)
        store = DiskStore(Path(os.fsdecode(disk.folder)), disk.identity, disk.max_bytes) if disk else None
        self.caches = CacheKeeper(self._sequence, store)
        self._costs = StepCosts()
        self._prompts: PromptBuilder | None = None

    @property
    def prompts(self) -> PromptBuilder:
        # Made on first use: the self-test's model has no tokenizer.
        if self._prompts is None:
            self._prompts = PromptBuilder(self._vocabulary, self._model.chat_template, self._context.size)
        return self._prompts

    def complete(self, request: Request) -> Reply:
        prompt = self.prompts.build(request)
        request, tokens = prompt.request, prompt.tokens
        parser = ReplyParser(request, prompt.text, prompt.template_source)
        room = self._context.size - len(tokens)
        writer = ReplyWriter(self._vocabulary, parser, self._send, min(request.max_tokens or room, room))
        # Recurrent state cannot take back a wrong guess.
        costs = self._costs if request.speculation and not self._sequence.is_recurrent else None
        reading_speed = 0.0
        with closing(
            Sampler(request.sampling, self._context, self._vocabulary, parser.grammar, tokens)
        ) as sampler:
            self.caches.hand_to(request.cache_key, tokens)
            cached = self._sequence.rewind_for(tokens)
            self._send(Started(len(tokens), cached, prompt.dropped))
            try:
                reading_speed = (len(tokens) - cached) / self._timed_read(tokens)
                reason = write_reply(self._context, self._sequence, sampler, writer, costs, self._cancel)
            except Cancelled:
                reason = "cancelled"
            except RadeonChatError:
                self._sequence.clear(wipe=True)
                raise
        writer.finish()
        if reason == "length" and writer.tokens != request.max_tokens:
            reason = "context_full"
        return Reply(
            text="".join(writer.text),
            finish_reason="tool_calls" if reason == "stop" and parser.tool_calls else reason,
            reasoning="".join(writer.reasoning),
            tool_calls=tuple(parser.tool_calls),
            prompt_tokens=len(tokens),
            cached_tokens=cached,
            tokens=writer.tokens,
            tokens_per_second=writer.tokens_per_second,
            prompt_tokens_per_second=reading_speed,
            drafted_tokens=writer.guessed,
            accepted_tokens=writer.guessed,
            dropped=prompt.dropped,
        )

    def _timed_read(self, tokens: Sequence[int]) -> float:
        began = time.perf_counter()
        self._sequence.read(tokens, lambda fraction: self._send(Progress(fraction)), self._cancel)
        self._context.logits()
        return time.perf_counter() - began

    def warm_up(self, shaders: str) -> None:
        self.prompts.count("Finding the special tokens takes a moment, better spent now.")
        whole = self._context.batch_size
        long = (*[whole] * -(-_LONG_PROMPT // whole), 300, 100, *_SMALL_BATCHES)
        batches = {"none": (2, 1), "short": _SMALL_BATCHES, "long": long}[shaders]
        for step, size in enumerate(batches):
            if self._cancel.is_set():
                raise Cancelled
            if size <= min(whole, self._context.size - len(self._sequence.tokens)):
                self._sequence.append(self._filler(size), outputs=size if size in STEP_SIZES else 1)
                require_sense(self._context.logits())
                self._send(Progress((step + 1) / len(batches)))
        self._sequence.clear()

    def probe(self, batch: Sequence[int], singles: Sequence[int]) -> protocol.Logits:
        self._start_afresh()
        self._context.shortlist_on_gpu(0)
        self._timed_read(batch)
        rows = [self._context.logits().tobytes()]
        for token in singles:
            self._sequence.append([token], outputs=1)
            rows.append(self._context.logits().tobytes())
        return protocol.Logits(tuple(rows))

    def measure(self, command: protocol.Measure) -> protocol.Speed:
        tokens = min(command.tokens, self._context.size // 2)
        longest = min(command.prompt_tokens, self._context.size - tokens)
        # Short batches understate a split model, whose weights are copied to the GPU once for each batch.
        length = min(longest, _FIRST_TIMED_BATCH) if command.seconds else longest
        while True:
            self._start_afresh()
            reading = self._timed_read(self._filler(length))
            if length == longest or reading > (command.seconds or 0):
                break
            length = min(4 * length, longest)
        began, written = time.perf_counter(), 0
        for token in self._filler(tokens):
            if self._cancel.is_set():
                raise Cancelled
            self._sequence.append([token], outputs=1)
            self._context.logits()
            written += 1
            if command.seconds is not None and time.perf_counter() - began > command.seconds:
                break
        return protocol.Speed(length / reading, written / (time.perf_counter() - began))

    def _start_afresh(self) -> None:
        self.caches.put_away()
        self._sequence.clear()

    def _filler(self, count: int) -> list[int]:
        return [(100 + index * 7919) % self._vocabulary.size for index in range(count)]
