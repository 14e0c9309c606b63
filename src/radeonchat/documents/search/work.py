"""What each step of a search shares: the models, progress, cancelling, and what the user should know."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct

from radeonchat.base.findings import Cancelled, Finding
from radeonchat.base.jobs import Job
from radeonchat.inference import Inference

T = TypeVar("T")


class Indexing(Struct, frozen=True):
    label: str
    fraction: float


class Work:
    def __init__(
        self,
        inference: Inference,
        cancelling: threading.Event,
        on_progress: Callable[[Indexing], None] | None,
    ) -> None:
        self.inference, self.cancelling, self._on_progress = inference, cancelling, on_progress
        self.findings: list[Finding] = []

    def report(self, label: str, fraction: float) -> None:
        """Raises Cancelled once the user has stopped it."""
        if self.cancelling.is_set():
            raise Cancelled
        if self._on_progress:
            self._on_progress(Indexing(label, fraction))

    def wait(self, job: Job[T]) -> T:
        while True:
            with suppress(TimeoutError):
                return job.result(0.1)
            if self.cancelling.is_set():
                job.cancel()
                raise Cancelled
