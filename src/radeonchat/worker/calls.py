"""A command under way, as the worker sees it."""

import os
import traceback
from collections.abc import Callable

from radeonchat.base.findings import Cancelled, RadeonChatError, failure
from radeonchat.base.jobs import Job
from radeonchat.worker.protocol import Event

# Hands work to the thread that runs the engine, and wakes it.
Post = Callable[[Callable[[], object]], None]


class Call(Job[Event]):
    """Its outcome is its one answer. Until it has begun, a cancel ends it without waiting for the engine."""

    def __init__(self, send: Callable[[Event], None]) -> None:
        super().__init__()
        self.send = send

    def fail(self, error: Exception) -> None:
        if not isinstance(error, RadeonChatError | Cancelled):
            # The exception's own text might quote the chat, and stderr ends up in the log.
            os.write(2, "".join([*traceback.format_tb(error.__traceback__), type(error).__name__]).encode())
            error = failure("engine_error", f"The engine failed ({type(error).__name__}).")
        super().fail(error)
