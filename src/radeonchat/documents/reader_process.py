"""Has documents parsed by a child process, which is ended if one takes too much time or memory.

A parser can crash or run away on a bad file, and nothing can stop it from inside.
"""

import os
import queue
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

import msgspec

from radeonchat.base.children import start_child
from radeonchat.base.findings import Cancelled, RadeonChatError, failure
from radeonchat.base.program import READER_FLAG
from radeonchat.base.text import MIB, format_bytes
from radeonchat.documents import limits
from radeonchat.documents.attachment import Reading
from radeonchat.documents.formats.protocol import Answer, Order, Task

_POLL_SECONDS = 0.02
_OUT_OF_MEMORY_BYTES = 200 * MIB  # a reader that dies above this size met the system's own limit
_STALLED_SECONDS = 600  # on the clock, for a drive that has stopped answering


class ReaderProcess:
    """Starts at the first order, and serves further ones until it is closed."""

    def __init__(self, cancelling: threading.Event | None = None) -> None:
        self._cancelling = cancelling or threading.Event()
        self._child: subprocess.Popen[bytes] | None = None
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def read(
        self,
        path: Path,
        name: str,
        task: Task,
        encoding: str | None = None,
        pages: tuple[int, int] | None = None,
    ) -> Reading:
        order, file_size = Order(os.fsencode(path), name, task, encoding, pages), path.stat().st_size
        child = self._child = self._child or self._start()
        try:
            answer = self._watch(child, order, file_size)
        except BaseException:
            self.close()
            raise
        if answer.refusal:
            raise RadeonChatError(answer.refusal)
        return cast(Reading, answer.reading)

    def close(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.wait()
            with suppress(OSError):
                cast(IO[bytes], child.stdin).close()

    def _start(self) -> "subprocess.Popen[bytes]":
        child = start_child(READER_FLAG, os.environ, stderr=subprocess.DEVNULL)
        lines = self._lines = queue.SimpleQueue()

        def listen() -> None:
            with cast(IO[bytes], child.stdout) as pipe:
                for line in pipe:
                    lines.put(line)
            lines.put(b"")

        threading.Thread(target=listen, name="reader", daemon=True).start()
        return child

    def _watch(self, child: "subprocess.Popen[bytes]", order: Order, file_size: int) -> Answer:
        import psutil

        allowed, deadline = limits.seconds_to_read(file_size), time.monotonic() + _STALLED_SECONDS
        peak = 0
        with suppress(psutil.Error, OSError):
            process = psutil.Process(child.pid)
            before = sum(process.cpu_times()[:2])  # processor time, so that a busy computer refuses nothing
            pipe = cast(IO[bytes], child.stdin)
            pipe.write(msgspec.json.encode(order) + b"\n")
            pipe.flush()
            while not self._cancelling.is_set():
                with suppress(queue.Empty):
                    if not (line := self._lines.get(timeout=_POLL_SECONDS)).endswith(b"\n"):
                        break
                    if (answer := msgspec.json.decode(line, type=Answer)) != Answer():
                        return answer
                    allowed = limits.MAX_READING_SECONDS
                if (peak := max(peak, process.memory_info().rss)) > limits.MAX_READING_BYTES:
                    break
                if sum(process.cpu_times()[:2]) - before > allowed or time.monotonic() > deadline:
                    raise limits.too_large(order.name, f"it takes over {allowed:.0f} seconds to read")
        if self._cancelling.is_set():
            raise Cancelled
        if peak > _OUT_OF_MEMORY_BYTES:
            raise limits.too_large(
                order.name, f"it needs over {format_bytes(limits.MAX_READING_BYTES)} to unpack"
            )
        title = f"{order.name} is damaged: its reader crashed."
        raise failure("attachment_unreadable", title, "Download or export it again.")
