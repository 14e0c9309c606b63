"""One worker process: starting it, calling it, and turning its death into a cause."""

import logging
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self, TypeVar, cast

import msgspec

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.program import WORKER_FLAG, is_frozen
from radeonchat.diagnosis import explain, explain_exit
from radeonchat.inference import ReplyEvent
from radeonchat.worker import protocol

# Time is counted in polls, so a computer that was suspended does not blame its worker on waking.
_POLL_SECONDS = 0.05
FROZEN_SECONDS = 20.0  # without a heartbeat
STARTING_SECONDS = 90.0  # the same, while loading libraries can hold the heartbeat up
SILENT_SECONDS = 900.0  # with heartbeats but no progress
STOP_SECONDS = 8.0  # from Stop to the kill
_KEPT_ERROR_LINES = 200

Answer = TypeVar("Answer")
log = logging.getLogger(__name__)


class WorkerProcess:
    """Use it from one thread, which must outlive it: on Linux the worker dies with that thread."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._process = _start(environment)
        self.pid = self._process.pid
        self._commands: queue.SimpleQueue[protocol.Command | None] = queue.SimpleQueue()
        self._events: queue.SimpleQueue[protocol.Event | None] = queue.SimpleQueue()
        self._errors: deque[str] = deque(maxlen=_KEPT_ERROR_LINES)
        self._errors_complete = threading.Event()
        self._has_answered = False
        for pump in (self._write_commands, self._read_events, self._read_errors):
            threading.Thread(target=pump, name="worker-pipe", daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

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
        """Raises RadeonChatError or Cancelled, after which the worker may or may not be `alive`."""
        if self._has_answered:
            self._errors.clear()
        self._errors_complete.clear()
        self._commands.put(command)
        frozen = silent = 0.0
        stopping: float | None = None
        while True:
            if stopping is None and cancel and cancel.is_set():
                self._commands.put(protocol.Cancel())
                stopping = 0.0
            try:
                event = self._events.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                frozen, silent = frozen + _POLL_SECONDS, silent + _POLL_SECONDS
                if stopping is not None and (stopping := stopping + _POLL_SECONDS) > stop_seconds:
                    self.close()
                    raise Cancelled from None
                if silent > patience or frozen > (FROZEN_SECONDS if self._has_answered else STARTING_SECONDS):
                    raise self._hung() from None
                continue
            frozen = 0.0
            if event is None:
                self._events.put(None)  # for the next call too
                raise RadeonChatError(self.cause_of_death())
            if isinstance(event, protocol.Heartbeat):
                continue
            silent = 0.0
            if isinstance(event, ReplyEvent):
                if on_event:
                    on_event(event)
                continue
            self._has_answered = True
            if isinstance(event, protocol.Failed):
                raise self._failure(event.finding)
            assert isinstance(event, answer)
            return event

    def cause_of_death(self) -> Finding:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        self.close()
        self._errors_complete.wait(2)
        finding = explain_exit(self._process.returncode or 0, self.errors)
        log.warning("worker ended with %s (%s):\n%s", self._process.returncode, finding.cause, self.errors)
        return finding

    @property
    def errors(self) -> str:
        """What the engine wrote to stderr during the last command."""
        return "".join(self._errors.copy())

    def close(self) -> None:
        # Nothing in a worker needs an orderly end, and a hung driver would not allow one.
        self._commands.put(None)
        self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(10)

    def _hung(self) -> RadeonChatError:
        self.close()
        log.warning("worker stopped answering:\n%s", self.errors)
        title, fix = "The engine stopped answering.", "Try again. If it repeats, update the graphics driver."
        return RadeonChatError(Finding("engine_hung", title, fix, detail=self.errors[-4000:]))

    def _failure(self, finding: Finding) -> Exception:
        if finding.cause == "cancelled":
            return Cancelled()
        if finding.cause == "engine_error":
            self._errors_complete.wait(2)
            log.warning("%s\n%s", finding.title, self.errors)
            explained = explain(self.errors)
            if explained.cause in ("none", "unknown"):
                fix = "The details have the engine's own words."
                finding = Finding("unknown", finding.title, fix, detail=self.errors[-4000:])
            else:
                finding = explained
        return RadeonChatError(finding)

    def _write_commands(self) -> None:
        with suppress(OSError), cast(BinaryIO, self._process.stdin) as pipe:
            while (command := self._commands.get()) is not None:
                protocol.send(pipe, command)

    def _read_events(self) -> None:
        with suppress(OSError, msgspec.DecodeError), cast(BinaryIO, self._process.stdout) as pipe:
            while (event := protocol.receive_event(pipe)) is not None:
                self._events.put(event)
        self._events.put(None)

    def _read_errors(self) -> None:
        with suppress(OSError), cast(BinaryIO, self._process.stderr) as pipe:
            while line := pipe.readline(4096):
                if line.strip() == protocol.END_OF_ERRORS.strip():
                    self._errors_complete.set()
                elif line.strip():
                    self._errors.append(line.decode(errors="replace"))
        self._errors_complete.set()


def _start(environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    environment = {**environment, "GGML_NO_BACKTRACE": "1", "OPENBLAS_NUM_THREADS": "1"}
    program = Path(sys.executable)
    if is_frozen():
        command = [str(program.with_name(f"radeonchat{program.suffix}")), WORKER_FLAG]
    else:
        if sys.platform == "win32":
            # A virtual environment's python.exe only launches the real one, which is the process to watch.
            environment["__PYVENV_LAUNCHER__"] = str(program)
            program = Path(getattr(sys, "_base_executable", program))
        command = [str(program), "-P", "-m", "radeonchat", WORKER_FLAG]
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,  # Ctrl+C is for the app, which then stops the worker
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    )
    if sys.platform == "win32":
        from radeonchat.runtime.process.job_object import end_with_this_process

        end_with_this_process(process.pid)
    return process
