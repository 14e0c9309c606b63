"""Follows a reply as it streams, so that what has arrived outlives the worker."""

import logging
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.inference import Delta, FinishReason, Progress, Reply, ReplyEvent, Started

_SPEED_INTERVAL = 0.5

log = logging.getLogger(__name__)


class ReplyRecorder:
    """Events come on the worker's pipe thread, and go to the listener from there."""

    def __init__(self, listener: Callable[[ReplyEvent], None] | None, cancel: Callable[[], None]) -> None:
        self._listener, self._cancel = listener, cancel
        self._lock = threading.Lock()
        self._ended = False
        self._deltas: list[Delta] = []
        self._first_at = self._shown_at = 0.0
        self.started: Started | None = None
        self.progress: float | None = None  # of reading the prompt
        self.tokens_per_second = 0.0

    @property
    def writing(self) -> bool:
        return bool(self._deltas)

    def add(self, event: ReplyEvent, backend: str) -> bool:
        """Returns whether the state has something new to show."""
        with self._lock:
            if self._ended:
                return False
            news = False
            if isinstance(event, Started):
                event = self.started = replace(event, backend=backend)
            elif isinstance(event, Progress):
                self.progress, news = round(event.fraction, 2), True
            else:
                news = self._add_delta(event)
        try:
            if self._listener:
                self._listener(event)
        except Exception:
            log.exception("a reply's listener failed")
            self._listener = None
            self._cancel()
        return news

    def _add_delta(self, delta: Delta) -> bool:
        now = time.perf_counter()
        self._deltas.append(delta)
        if len(self._deltas) == 1:
            self._first_at = now
        elif now - self._shown_at >= _SPEED_INTERVAL:
            self.tokens_per_second = (delta.tokens - self._deltas[0].tokens) / (now - self._first_at)
        else:
            return False
        self._shown_at = now
        return True

    def cut_short(self, reason: FinishReason, error: Finding | None = None) -> Reply:
        with self._lock:
            self._ended = True
        started = self.started or Started(0, 0, ())
        return Reply(
            text="".join(delta.text for delta in self._deltas),
            finish_reason=reason,
            reasoning="".join(delta.reasoning for delta in self._deltas),
            logprobs=tuple(logprob for delta in self._deltas for logprob in delta.logprobs),
            prompt_tokens=started.prompt_tokens,
            cached_tokens=started.cached_tokens,
            tokens=self._deltas[-1].tokens if self._deltas else 0,
            tokens_per_second=self.tokens_per_second,
            dropped=started.dropped,
            error=error,
        )
