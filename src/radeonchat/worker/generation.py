"""The loop that writes a reply."""

import threading
import time
from collections.abc import Callable

from radeonchat.inference import Delta, FinishReason
from radeonchat.worker.cache.sequence import TokenSequence
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.sampler import Sampler
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.replies import ReplyParser
from radeonchat.worker.speculation import Speculator, StepCosts

# Waking the app for every token costs 5% of a fast GPU's speed, and the window repaints no faster than this.
_SEND_INTERVAL = 0.04


class ReplyWriter:
    """Turns tokens into text, passes it on, and knows when the reply is over."""

    def __init__(
        self, vocabulary: Vocabulary, parser: ReplyParser, send: Callable[[Delta], None], max_tokens: int
    ) -> None:
        self._vocabulary, self._parser, self._send, self._max_tokens = vocabulary, parser, send, max_tokens
        self.tokens = 0
        self.guessed = 0
        self.text: list[str] = []
        self.reasoning: list[str] = []
        self._first_at = self._last_at = self._sent_at = 0.0
        self._sent = 0  # pieces of `text` and `reasoning`

    @property
    def room(self) -> int:
        return self._max_tokens - self.tokens

    @property
    def tokens_per_second(self) -> float:
        # The first token comes with the prompt, so it is not counted.
        seconds = self._last_at - self._first_at
        return (self.tokens - 1) / seconds if seconds > 0 else 0.0

    def ends_with(self, token: int) -> bool:
        return self._vocabulary.ends_reply(token)

    def write(self, token: int, sampled_at: float) -> FinishReason | None:
        if self.ends_with(token):
            return "stop"
        self.tokens += 1
        self._first_at, self._last_at = self._first_at or sampled_at, sampled_at
        self._keep(self._parser.feed(*self._vocabulary.piece(token)))
        if sampled_at - self._sent_at >= _SEND_INTERVAL:
            self._pass_on()
        if self._parser.stopped:
            return "stop"
        return None if self.room else "length"

    def finish(self) -> None:
        self._keep(self._parser.finish())
        self._pass_on()

    def _keep(self, delta: Delta) -> None:
        self.text.append(delta.text)
        self.reasoning.append(delta.reasoning)

    def _pass_on(self) -> None:
        self._send(
            Delta("".join(self.text[self._sent :]), "".join(self.reasoning[self._sent :]), self.tokens)
        )
        self._sent, self._sent_at = len(self.text), self._last_at


def write_reply(
    context: Context,
    sequence: TokenSequence,
    sampler: Sampler,
    writer: ReplyWriter,
    costs: StepCosts | None,
    cancel: threading.Event,
) -> FinishReason:
    """Goes on from the logits that the prompt left. Without `costs` there is no speculation."""
    token, now = sampler.sample(-1), time.perf_counter()
    if reason := writer.write(token, now):
        return reason
    speculator = Speculator([*sequence.tokens, token], costs) if costs else None
    unwritten = False
    while not cancel.is_set():
        room = min(writer.room - unwritten - 1, context.batch_size - 1)
        guesses = speculator.guess(room) if speculator else []
        began = time.perf_counter()
        sequence.append([token, *guesses], outputs=1 + len(guesses))
        # Text and the pipe are dealt with here, while the GPU works on the step just sent.
        reason = writer.write(token, now) if unwritten else None
        accepted = 0
        while not reason:
            token, now = sampler.sample(accepted), time.perf_counter()
            if speculator and costs:
                speculator.append(token)
                if not accepted:
                    costs.record(1 + len(guesses), now - began)
            if accepted == len(guesses) or token != guesses[accepted]:
                break
            accepted += 1
            reason = writer.write(token, now)
        writer.guessed += accepted
        sequence.drop_last(len(guesses) - accepted)
        if reason:
            return reason
        if writer.room == 1 or writer.ends_with(token):
            return writer.write(token, now) or "length"
        unwritten = True
    return "cancelled"
