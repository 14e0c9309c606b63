"""Requests that wait for a slot. Clients take turns, so that a busy script cannot starve the window."""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from radeonchat.base.findings import failure
from radeonchat.base.jobs import Job
from radeonchat.runtime.pool.recorder import ReplyRecorder
from radeonchat.worker.protocol import Complete, Embed

MAX_QUEUED = 32  # for each client and model


class Ticket(NamedTuple):
    job: Job[Any]
    command: Complete | Embed
    recorder: ReplyRecorder

    @property
    def cache_key(self) -> str:
        return self.command.request.cache_key if isinstance(self.command, Complete) else ""


class Turns:
    def __init__(self) -> None:
        self._lines: dict[str, deque[Ticket]] = {}

    def __iter__(self) -> Iterator[Ticket]:
        return (ticket for line in self._lines.values() for ticket in line if not ticket.job.done())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def put(self, client: str, ticket: Ticket) -> None:
        line = deque(other for other in self._lines.get(client, ()) if not other.job.done())
        if len(line) >= MAX_QUEUED:
            raise failure("busy", f"{MAX_QUEUED} requests are already waiting.", "Try again shortly.")
        line.append(ticket)
        self._lines[client] = line

    def take(self) -> Ticket | None:
        """The next one that was not cancelled. Its job has begun."""
        while self._lines:
            client = next(iter(self._lines))
            line = self._lines.pop(client)
            while line:
                if (ticket := line.popleft()).job.begin():
                    if line:
                        self._lines[client] = line  # at the back
                    return ticket
        return None
