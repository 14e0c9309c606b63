"""Turns a reply's tokens into text, passes it on, and knows when the reply is over."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from radeonchat.inference import Delta, FinishReason, Logprob
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.replies import ReplyParser

# Waking the app for every token costs 5% of a fast GPU's speed, and the window repaints no faster than this.
_SEND_INTERVAL = 0.04


class Sampled(NamedTuple):
    token: int
    at: float
    logprob: Logprob | None


class ReplyWriter:
    def __init__(
        self, vocabulary: Vocabulary, parser: ReplyParser, send: Callable[[Delta], None], max_tokens: int
    ) -> None:
        self._vocabulary, self.parser, self._send, self._max_tokens = vocabulary, parser, send, max_tokens
        self.tokens = 0
        self.first_at = self._last_at = self._sent_at = 0.0
        self._deltas: list[Delta] = []
        self._sent = 0

    @property
    def room(self) -> int:
        return self._max_tokens - self.tokens

    @property
    def seconds(self) -> float:
        """From the first token, which comes with the prompt, to the last."""
        return self._last_at - self.first_at

    def ends_with(self, token: int) -> bool:
        return self._vocabulary.ends_reply(token)

    def write(self, sampled: Sampled) -> FinishReason | None:
        self.first_at = self.first_at or sampled.at
        self._last_at = self._last_at or sampled.at
        if self.ends_with(sampled.token):
            return "stop"
        self.tokens += 1
        self._last_at = sampled.at
        piece, is_control = self._vocabulary.piece(sampled.token)
        delta = self.parser.feed(piece, is_control)
        self._deltas.append(delta)
        if sampled.logprob and (delta.text or not (delta.reasoning or delta.calls or is_control)):
            self._deltas.append(Delta(logprobs=(sampled.logprob,)))
        if sampled.at - self._sent_at >= _SEND_INTERVAL:
            self.pass_on()
        if self.parser.stopped:
            return "stop"
        return None if self.room else "length"

    def pass_on(self) -> None:
        self._send(self._joined(self._deltas[self._sent :]))
        self._sent, self._sent_at = len(self._deltas), self._last_at

    def finish(self, *, cut: bool) -> Delta:
        """Returns all that was written."""
        self._deltas.append(self.parser.finish(cut=cut))
        self.pass_on()
        return self._joined(self._deltas)

    def _joined(self, deltas: Sequence[Delta]) -> Delta:
        return Delta(
            "".join(delta.text for delta in deltas),
            "".join(delta.reasoning for delta in deltas),
            self.tokens,
            tuple(call for delta in deltas for call in delta.calls),
            tuple(logprob for delta in deltas for logprob in delta.logprobs),
        )
