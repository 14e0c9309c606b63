"""Work queued fairly between those who ask."""

import threading
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVar

from radeonchat.base.findings import failure
from radeonchat.base.jobs import Job

MAX_QUEUED = 32
CONTROL = "control"  # loading and unloading, which go before every client

T = TypeVar("T")


class Task(Job[T]):
    def __init__(self, work: Callable[[threading.Event], T]) -> None:
        super().__init__()
        self._work = work

    def perform(self) -> None:
        self.run(self._work)


class JobQueue:
    """Clients take turns, so that a busy script cannot starve the window."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: dict[str, deque[Task[Any]]] = {CONTROL: deque()}
        self.closed = False

    def put(self, client: str, job: Task[T]) -> Job[T]:
        with self._changed:
            jobs = self._waiting[client] = deque(j for j in self._waiting.get(client, ()) if not j.done())
            if self.closed:
                job.cancel()
            elif client != CONTROL and len(jobs) >= MAX_QUEUED:
                job.fail(failure("busy", f"{MAX_QUEUED} requests are already waiting.", "Try again shortly."))
            else:
                jobs.append(job)
                self._changed.notify()
        return job

    def take(self, timeout: float | None) -> Task[Any] | None:
        with self._changed:
            self._changed.wait_for(lambda: self.closed or any(self._waiting.values()), timeout)
            client = next((name for name, jobs in self._waiting.items() if jobs), None)
            if client is None:
                return None
            if client != CONTROL:
                self._waiting[client] = self._waiting.pop(client)  # to the back of the line
            return self._waiting[client].popleft()

    def close(self) -> None:
        with self._changed:
            self.closed = True
            waiting = [job for jobs in self._waiting.values() for job in jobs]
            self._changed.notify_all()
        for job in waiting:
            job.cancel()
