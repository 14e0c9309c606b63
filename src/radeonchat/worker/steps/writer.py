"""Turns a reply's tokens into text, passes it on, and knows when the reply is over."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from radeonchat.inference import Delta, FinishReason, Logprob
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.replies import ReplyParser, joined_calls

# Waking the app for every token costs 5% of a fast GPU's speed, and the window repaints no faster than this.
_SEND_INTERVAL = 0.04


class Sampled(NamedTuple):
    token: int
    at: float
    logprob: Logprob | None


class ReplyWriter:
    """It parses several tokens at once: a step on the CPU leaves the parser's code out of the caches."""

    def __init__(
        self, vocabulary: Vocabulary, parser: ReplyParser, send: Callable[[Delta], None], max_tokens: int
    ) -> None:
        self._vocabulary, self.parser, self._send = vocabulary, parser, send
        self.room = max_tokens
        self.tokens = 0  # parsed ones
        self.reason: FinishReason | None = None
        self.first_at = self._last_at = self._sent_at = 0.0
        self._waiting: list[Sampled] = []
        self._deltas: list[Delta] = []

    @property
    def seconds(self) -> float:
        """From the first token, which comes with the prompt, to the last."""
        return max(0.0, self._last_at - self.first_at)

    @property
    def is_due(self) -> bool:
        return bool(self._waiting) and self._waiting[-1].at - self._sent_at >= _SEND_INTERVAL

    def add(self, sampled: Sampled) -> None:
        self.first_at = self.first_at or sampled.at
        if self._vocabulary.ends_reply(sampled.token):
            self.reason = "stop"
            return
        self._waiting.append(sampled)
        self.room -= 1
        if not self.room:
            self.reason = "length"

    def pass_on(self) -> None:
        """Parses what is waiting. Whatever was sampled after a stop string is dropped."""
        waiting, self._waiting, first = self._waiting, [], len(self._deltas)
        for token, at, logprob in waiting:
            self.tokens, self._last_at, self._sent_at = self.tokens + 1, at, at
            piece, is_control = self._vocabulary.piece(token)
            self._deltas.append(delta := self.parser.feed(piece, is_control))
            if logprob and (delta.text or not (delta.reasoning or delta.calls or is_control)):
                self._deltas.append(Delta(logprobs=(logprob,)))
            if self.parser.stopped:
                self.reason = "stop"
                break
        if waiting:
            self._send(self._joined(self._deltas[first:]))

    def finish(self, *, cut: bool) -> Delta:
        """Returns all that was written."""
        self._deltas.append(self.parser.finish(cut=cut))
        self._send(self._joined(self._deltas[-1:]))
        return self._joined(self._deltas)

    def _joined(self, deltas: Sequence[Delta]) -> Delta:
        return Delta(
            "".join(delta.text for delta in deltas),
            "".join(delta.reasoning for delta in deltas),
            self.tokens,
            joined_calls(call for delta in deltas for call in delta.calls),
            tuple(logprob for delta in deltas for logprob in delta.logprobs),
        )
