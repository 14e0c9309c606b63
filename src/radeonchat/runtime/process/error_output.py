"""A worker's stderr, where the engine says why it failed."""

import logging
import threading
from collections import deque
from contextlib import suppress
from typing import BinaryIO

from radeonchat.base.findings import Finding
from radeonchat.diagnosis import explain, explain_exit
from radeonchat.worker.protocol import END_OF_ERRORS

_KEPT_LINES = 200
_LATE_SECONDS = 2  # stderr is another pipe, so it may arrive after the answer

log = logging.getLogger(__name__)


class ErrorOutput:
    def __init__(self) -> None:
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self._complete = threading.Semaphore(0)

    @property
    def text(self) -> str:
        return "".join(self._lines.copy())

    def clear(self) -> None:
        self._lines.clear()

    def drain(self, pipe: BinaryIO) -> None:
        with suppress(OSError), pipe:
            while line := pipe.readline(4096):
                if line.strip() == END_OF_ERRORS.strip():
                    self._complete.release()
                elif line.strip():
                    self._lines.append(line.decode(errors="replace"))
        self._complete.release()

    def explain_failure(self, title: str) -> Finding:
        """Call it once for each "engine_error"."""
        self._complete.acquire(timeout=_LATE_SECONDS)
        log.warning("%s\n%s", title, self.text)
        finding = explain(self.text)
        if finding.cause in ("none", "unknown"):
            return Finding(
                "unknown", title, "The details have the engine's own words.", detail=self.text[-4000:]
            )
        return finding

    def explain_exit(self, code: int) -> Finding:
        self._complete.acquire(timeout=_LATE_SECONDS)
        return explain_exit(code, self.text)
