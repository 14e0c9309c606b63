"""Follows a reply as it streams, so that what has arrived outlives the worker."""

import logging
import threading
import time
from collections.abc import Callable

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.inference import Delta, FinishReason, Progress, Reply, ReplyEvent, Started
from radeonchat.runtime.publisher import StatePublisher

_SPEED_INTERVAL = 0.5

log = logging.getLogger(__name__)


class ReplyRecorder:
    def __init__(
        self,
        publisher: StatePublisher,
        on_event: Callable[[ReplyEvent], None] | None,
        cancel: threading.Event,
        backend: str,
    ) -> None:
        self._backend = backend
        self._publisher, self._on_event, self._cancel = publisher, on_event, cancel
        self.started: Started | None = None
        self._deltas: list[Delta] = []
        self._first_at = self._shown_at = self._speed = 0.0

    def add(self, event: ReplyEvent) -> None:
        if isinstance(event, Started):
            event = self.started = replace(event, backend=self._backend)
        elif isinstance(event, Progress):
            self._publisher.change(progress=round(event.fraction, 2))
        else:
            self._add_delta(event)
        try:
            if self._on_event:
                self._on_event(event)
        except Exception:
            # Leaving now would take the rest of this reply for the answer to the next request.
            log.exception("a reply's listener failed")
            self._on_event = None
            self._cancel.set()

    def _add_delta(self, delta: Delta) -> None:
        now = time.perf_counter()
        if not self._deltas:
            self._first_at = self._shown_at = now
            self._publisher.change(phase="writing", progress=None)
        elif now - self._shown_at >= _SPEED_INTERVAL and delta.tokens > 1:
            self._shown_at, self._speed = now, (delta.tokens - 1) / (now - self._first_at)
            self._publisher.change(tokens_per_second=self._speed)
        self._deltas.append(delta)

    def cut_short(self, reason: FinishReason, error: Finding | None = None) -> Reply:
        started = self.started or Started(0, 0, ())
        return Reply(
            text="".join(delta.text for delta in self._deltas),
            finish_reason=reason,
            reasoning="".join(delta.reasoning for delta in self._deltas),
            prompt_tokens=started.prompt_tokens,
            cached_tokens=started.cached_tokens,
            tokens=self._deltas[-1].tokens if self._deltas else 0,
            tokens_per_second=self._speed,
            dropped=started.dropped,
            error=error,
        )
