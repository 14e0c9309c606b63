"""One worker process: giving it commands, and turning its death into a cause."""

import itertools
import logging
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO, Self, TypeVar, cast

import msgspec

from radeonchat.base.children import start_child
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError, failure
from radeonchat.base.jobs import Job
from radeonchat.base.program import WORKER_FLAG
from radeonchat.inference import ReplyEvent
from radeonchat.runtime.process.error_output import ErrorOutput
from radeonchat.worker import protocol

# Time is counted in polls, so a computer that was suspended does not blame its worker on waking.
_POLL_SECONDS = 0.1
FROZEN_SECONDS = 20.0  # without a heartbeat
STARTING_SECONDS = 90.0  # the same, while loading libraries can hold the heartbeat up
SILENT_SECONDS = 900.0  # with heartbeats but no progress
STOP_SECONDS = 8.0  # without progress after a cancel
PICTURE_SECONDS = 120.0  # the same, where a kill would cost others their replies

Answer = TypeVar("Answer")
log = logging.getLogger(__name__)


@dataclass
class _Pending:
    job: Job[Any]
    on_event: Callable[[ReplyEvent], None] | None
    patience: float
    stop_seconds: float
    has_pictures: bool
    silent: float = 0.0  # since the worker last got on with anything, or since the cancel
    stopping: bool = False


class WorkerProcess:
    """Make it on a thread that outlives it: on Linux the worker dies with that thread. Any thread may use it.

    Callbacks run on its own threads, and must not block.
    """

    def __init__(self, environment: Mapping[str, str]) -> None:
        environment = {**environment, "GGML_NO_BACKTRACE": "1"}
        self._process = start_child(WORKER_FLAG, environment, stderr=subprocess.PIPE)
        self.pid = self._process.pid
        if sys.platform == "win32":
            from radeonchat.runtime.process.job_object import end_with_this_process

            end_with_this_process(self.pid)
        self._ids = itertools.count(protocol.UNASKED + 1)
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._changed = threading.Condition()  # guards the next two
        self._pending: dict[int, _Pending] = {}
        self._end: Exception | None = None
        self._death: Future[Finding] = Future()
        self._on_projector: Callable[[protocol.ProjectorLoaded], object] | None = None
        self._errors = ErrorOutput()
        self._frozen = 0.0
        self._has_answered = False
        for pump in (self._write_commands, self._read_events, self._read_errors, self._watch):
            threading.Thread(target=pump, name="worker-pipe", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._end is None and self._process.poll() is None

    @property
    def errors(self) -> str:
        """What the engine wrote to stderr since it was last idle."""
        return self._errors.text

    def submit(
        self,
        command: protocol.Command,
        answer: type[Answer],
        on_event: Callable[[ReplyEvent], None] | None = None,
        *,
        patience: float = SILENT_SECONDS,
        stop_seconds: float = STOP_SECONDS,
    ) -> Job[Answer]:
        """Returns at once. The job ends exactly once, also when the worker dies."""
        job: Job[Answer] = Job()
        job.begin()
        messages = command.request.messages if isinstance(command, protocol.Complete) else ()
        has_pictures = any(message.images for message in messages)
        number, pending = next(self._ids), _Pending(job, on_event, patience, stop_seconds, has_pictures)
        try:
            frame = protocol.encode(number, command)
        except (UnicodeError, OverflowError, RecursionError):
            job.fail(
                failure("invalid_request", "The request holds broken text, or a value that is too large.")
            )
            return job
        with self._changed:
            if self._end:
                job.fail(self._end)
                return job
            if not self._pending:
                self._frozen = 0.0
                if self._has_answered:
                    self._errors.clear()
            self._pending[number] = pending
            self._outbox.put(frame)
            self._changed.notify()
        job.on_cancel(lambda: self._outbox.put(protocol.encode(number, protocol.Cancel())))
        return job

    def call(
        self,
        command: protocol.Command,
        answer: type[Answer],
        cancel: threading.Event | None = None,
        on_event: Callable[[ReplyEvent], None] | None = None,
        *,
        patience: float = SILENT_SECONDS,
        stop_seconds: float = STOP_SECONDS,
    ) -> Answer:
        """Waits for the answer, passing events on from the calling thread.

        Raises RadeonChatError or Cancelled, after which the worker may or may not be `alive`.
        """
        events: queue.SimpleQueue[ReplyEvent | None] = queue.SimpleQueue()
        job = self.submit(command, answer, events.put, patience=patience, stop_seconds=stop_seconds)
        job.add_done_callback(lambda _job: events.put(None))
        while True:
            if cancel and cancel.is_set():
                job.cancel()
            try:
                event = events.get(timeout=_POLL_SECONDS / 2)
            except queue.Empty:
                continue
            if event is None:
                return job.result()
            if on_event:
                on_event(event)

    def on_death(self, callback: Callable[[Finding], object]) -> None:
        """Called once if it dies or is killed for hanging, before its jobs fail. Not called for `close`."""
        self._death.add_done_callback(lambda death: callback(death.result()))

    def on_projector(self, callback: Callable[[protocol.ProjectorLoaded], object]) -> None:
        self._on_projector = callback

    def close(self) -> None:
        self._finish(None)

    def _finish(self, death: Finding | None) -> None:
        with self._changed:
            first, pending, self._pending = self._end is None, self._pending, {}
            end = self._end = self._end or (RadeonChatError(death) if death else Cancelled())
            self._changed.notify()
        # Nothing in a worker needs an orderly end, and a hung driver would not allow one.
        self._outbox.put(None)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        if first and death:
            log.warning("worker ended with %s (%s):\n%s", self._process.returncode, death.cause, self.errors)
            self._death.set_result(death)
        for each in pending.values():
            each.job.fail(Cancelled() if each.job.cancelling.is_set() else end)

    def _watch(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._pending or self._end)
            if self._end:
                return
            time.sleep(_POLL_SECONDS)
            self._frozen += _POLL_SECONDS
            hung = self._frozen > (FROZEN_SECONDS if self._has_answered else STARTING_SECONDS)
            pending = self._pending.copy().values()
            # A GPU encodes a picture in one step, which nothing can interrupt and a slow one takes long over.
            is_needed = any(not each.job.cancelling.is_set() for each in pending)
            least_patience = (
                PICTURE_SECONDS if is_needed and any(each.has_pictures for each in pending) else 0
            )
            for each in pending:
                if each.job.cancelling.is_set() and not each.stopping:
                    each.stopping, each.silent, each.patience = True, 0.0, each.stop_seconds
                each.silent += _POLL_SECONDS
                hung |= each.silent > max(each.patience, least_patience)
            if hung:
                fix = "Try again. If it repeats, update the graphics driver."
                self._finish(
                    Finding("engine_hung", "The engine stopped answering.", fix, detail=self.errors[-4000:])
                )

    def _receive(self, number: int, event: protocol.Event) -> None:
        self._frozen = 0.0
        if isinstance(event, protocol.Heartbeat):
            return
        for each in self._pending.copy().values():
            each.silent = 0.0
        if isinstance(event, protocol.ProjectorLoaded):
            if self._on_projector:
                self._on_projector(event)
        elif isinstance(event, ReplyEvent):
            if (pending := self._pending.get(number)) and pending.on_event:
                pending.on_event(event)
        else:
            error = self._failure(event.finding) if isinstance(event, protocol.Failed) else None
            with self._changed:
                self._has_answered, pending = True, self._pending.pop(number, None)
            if pending and error:
                pending.job.fail(error)
            elif pending:
                pending.job.finish(event)

    def _failure(self, finding: Finding) -> Exception:
        if finding.cause == "cancelled":
            return Cancelled()
        if finding.cause == "engine_error":
            finding = self._errors.explain_failure(finding.title)
        return RadeonChatError(finding)

    def _write_commands(self) -> None:
        with suppress(OSError), cast(BinaryIO, self._process.stdin) as pipe:
            while (frame := self._outbox.get()) is not None:
                pipe.write(frame)
                pipe.flush()

    def _read_events(self) -> None:
        with suppress(OSError, msgspec.DecodeError), cast(BinaryIO, self._process.stdout) as pipe:
            while (frame := protocol.receive_event(pipe)) is not None:
                try:
                    self._receive(frame.id, frame.body)
                except Exception:
                    log.exception("a listener failed")  # the other commands still need this thread
        if self._end is None:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self._finish(self._errors.explain_exit(self._process.returncode or 0))

    def _read_errors(self) -> None:
        self._errors.drain(cast(BinaryIO, self._process.stderr))
