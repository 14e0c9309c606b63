"""The list of recent requests. It holds figures and outcomes, never their text."""

import threading
import time
from collections import deque

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.server.errors import code_of, status_of

KEPT = 100
_MAX_NOTES = 16
_CLIENT_LEFT = 499


class Exchange(Struct, frozen=True):
    started: float  # seconds since the epoch
    route: str
    outcome: str = "waiting"  # then "working", and at last "done", "disconnected" or an error's code
    status: int | None = None  # as in HTTP; None until the request is over
    model: str = ""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    tokens: int = 0
    seconds: float = 0.0
    notes: tuple[str, ...] = ()  # why it failed, and what in it was not acted on
    times: int = 1  # polls in a row are listed once


class Record:
    """One request while it is answered. Its figures are plain attributes, as they change with every token."""

    def __init__(self, route: str) -> None:
        self.route, self.model, self.outcome = route, "", "waiting"
        self.prompt_tokens = self.cached_tokens = self.tokens = 0
        self.times = 1
        self.status: int | None = None
        self._notes: tuple[str, ...] = ()
        self._started, self._ended = time.time(), 0.0

    def note(self, text: str) -> None:
        if text not in self._notes and len(self._notes) < _MAX_NOTES:
            self._notes += (text,)

    def end(self, outcome: str = "done", status: int = 200) -> None:
        """The first outcome counts."""
        if self.status is None:
            self.outcome, self.status, self._ended = outcome, status, time.time()

    def fail(self, finding: Finding) -> None:
        self._notes = (finding.message[:500], *self._notes)
        self.end(code_of(finding), status_of(finding))

    def abandon(self) -> None:
        self.end("disconnected", _CLIENT_LEFT)

    def snapshot(self) -> Exchange:
        return Exchange(
            started=self._started,
            route=self.route,
            outcome=self.outcome,
            status=self.status,
            model=self.model,
            prompt_tokens=self.prompt_tokens,
            cached_tokens=self.cached_tokens,
            tokens=self.tokens,
            seconds=(self._ended or time.time()) - self._started,
            notes=self._notes,
            times=self.times,
        )


class Activity:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._records: deque[Record] = deque(maxlen=KEPT)

    def begin(self, route: str) -> Record:
        record = Record(route[:60])
        with self._lock:
            self._records.append(record)
        return record

    def fold(self, poll: Record) -> None:
        """Joins an ended request with its like just before it, so that polling does not fill the list."""
        with self._lock:
            if len(self._records) > 1 and self._records[-1] is poll:
                last = self._records[-2]
                if (last.route, last.outcome) == (poll.route, poll.outcome):
                    poll.times += last.times
                    del self._records[-2]

    def newest_first(self) -> tuple[Exchange, ...]:
        with self._lock:
            return tuple(record.snapshot() for record in reversed(self._records))
