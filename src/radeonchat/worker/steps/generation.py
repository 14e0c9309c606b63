"""One request, from its prompt to its reply."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter

from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.inference import FinishReason, Progress, Reply, Started
from radeonchat.worker.cache.keeper import Slot
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.cache.tokens import Tokens
from radeonchat.worker.calls import Call
from radeonchat.worker.drafting.speculation import Speculation
from radeonchat.worker.native.sampler import Sampler
from radeonchat.worker.prompts.builder import Prompt
from radeonchat.worker.steps.writer import ReplyWriter, Sampled


@dataclass(eq=False)
class Generation:
    call: Call
    prompt: Prompt
    to_read: Tokens  # the prompt; after a pause, the reply so far too
    sampler: Sampler
    writer: ReplyWriter
    speculation: Speculation | None
    asked_at: float
    cache_key: str
    slot: Slot = field(init=False)  # these two while it is active
    sequence: TokenSequence = field(init=False)
    checkpoints: list[int] = field(default_factory=list)  # the lengths at which to take one
    token: int | None = None  # sampled but not decoded; None while it reads
    outcome: FinishReason | Exception | None = None
    _cached: int | None = None
    _started_at = 0.0

    @property
    def has_started(self) -> bool:
        return self._cached is not None

    @property
    def cells(self) -> int:
        """What it holds of the context, or will once it has read its prompt."""
        return len(self.to_read) if self.token is None else len(self.sequence.tokens) + 1

    def start(self, slot: Slot, parted: int) -> None:
        self.slot, self.sequence = slot, slot.sequence
        self.checkpoints = self.sequence.plan_checkpoints(self.to_read, self.prompt.checkpoints, parted)
        if self._cached is None:
            self._cached, self._started_at = len(self.sequence.tokens), perf_counter()
            self.call.send(Started(self.prompt.size, self._cached, self.prompt.dropped))

    def pause(self) -> None:
        """It loses its cells, and reads them again later."""
        self.pass_on()
        self.sampler.leave()
        if self.token is not None:
            self.to_read = self.sequence.tokens.prefix(len(self.sequence.tokens))
            self.to_read.ids.append(self.token)
            self.token = None

    def report_reading(self, length: int) -> None:
        if not self.writer.first_at:
            cached = self._cached or 0
            self.call.send(Progress(max(0, length - cached) / (self.prompt.size - cached)))

    def guess(self) -> list[int]:
        if self.speculation is None or self.token is None:
            return []
        return self.speculation.guess(self.sequence, self.token, self.writer.room - 1)

    def pass_on(self) -> None:
        try:
            self.writer.pass_on()
        except Exception as error:
            self.outcome = error
        if not isinstance(self.outcome, Exception):
            self.outcome = self.writer.reason or self.outcome

    def sample(self, index: int, guesses: Sequence[int] = ()) -> int:
        """From that token of the last batch on, for as long as the guesses are right. Says how many were."""
        tokens: list[int] = []
        while not (self.outcome or self.writer.reason):
            row = index + len(tokens)
            try:
                token = self.token = self.sampler.sample(row)
            except RadeonChatError as error:
                if error.finding.cause != "invalid_request":
                    raise
                self.outcome = error  # its schema's fault, so the others go on
                break
            self.writer.add(Sampled(token, perf_counter(), self.sampler.logprob(row, token)))
            tokens.append(token)
            if len(tokens) > len(guesses) or token != guesses[len(tokens) - 1] or not self.sampler.can_go_on:
                break
        if tokens and self.speculation:
            self.speculation.observe(tokens)
        if self.writer.reason or not self.writer.tokens:  # the last and the first token wait for nothing
            self.pass_on()
        return max(0, len(tokens) - 1)

    def finish(self) -> None:
        """Answers its call, by its outcome, or else as cancelled."""
        self.pass_on()
        try:
            if isinstance(self.outcome, Exception):
                raise self.outcome
            self.call.finish(self._reply(self.outcome or "cancelled"))
        except Exception as error:
            self.call.fail(error)

    def _reply(self, reason: FinishReason) -> Reply:
        writer, parser, speculation = self.writer, self.writer.parser, self.speculation
        written, cached = writer.finish(cut=reason != "stop"), self._cached or 0
        if reason == "length" and writer.tokens != self.prompt.request.max_tokens:
            reason = "context_full"
        reply = Reply(
            text=written.text,
            finish_reason="tool_calls" if reason == "stop" and parser.tool_calls else reason,
            reasoning=written.reasoning,
            tool_calls=tuple(parser.tool_calls),
            stop_text=parser.stop_text,
            logprobs=written.logprobs,
            prompt_tokens=self.prompt.size,
            cached_tokens=cached,
            tokens=writer.tokens,
            tokens_per_second=_rate(writer.tokens - 1, writer.seconds),
            prompt_tokens_per_second=_rate(self.prompt.size - cached, writer.first_at - self._started_at),
            seconds_to_first_token=max(0.0, writer.first_at - self.asked_at),
            dropped=self.prompt.dropped,
        )
        if speculation is None:
            return reply
        return replace(
            reply,
            drafter=speculation.kind,
            drafted_tokens=speculation.drafted,
            accepted_tokens=speculation.accepted,
            speedup=max(0.01, 1 + _rate(speculation.seconds_saved, writer.seconds)),
        )


def _rate(amount: float, seconds: float) -> float:
    return amount / seconds if seconds > 0 else 0.0
