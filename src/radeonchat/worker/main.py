"""The worker process: its pipes, its lifetime, and the loop of the one thread that runs the engine."""

import ctypes
import os
import queue
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError, failure
from radeonchat.worker import protocol
from radeonchat.worker.calls import Call

if TYPE_CHECKING:
    from radeonchat.worker.handler import CommandHandler

_PR_SET_PDEATHSIG = 1
# After each call into the engine, a step may wait this long for a thread that is building a prompt.
_SWITCH_SECONDS = 0.0003
_QUIET_SECONDS = 0.5


class _Worker:
    def __init__(self, commands: BinaryIO, events: BinaryIO) -> None:
        self._commands, self._events = commands, events
        self._sending = threading.Lock()
        self._inbox: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._calls: dict[int, Call] = {}
        self._asked = threading.Event()
        self._handler: CommandHandler | None = None

    def run(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()
        while True:
            if not (self._handler and self._handler.step()):
                self._wait()
            while not self._inbox.empty():
                self._inbox.get()()

    def _wait(self) -> None:
        if self._handler and self._handler.has_idle_work:
            with suppress(queue.Empty):
                self._inbox.get(timeout=_QUIET_SECONDS)()
                return
            self._handler.work_while(self._inbox.empty)
        else:
            self._inbox.get()()

    def _handle(self, call: Call, command: protocol.Command) -> None:
        try:
            self._handler = self._handler or self._open_handler()
            self._handler.handle(call, command)
        except Exception as error:
            call.fail(error)

    def _open_handler(self) -> "CommandHandler":
        try:
            from radeonchat.worker.handler import CommandHandler
        except (OSError, RuntimeError, AttributeError) as error:
            os.write(2, f"{error}\n".encode(errors="replace"))
            raise failure("engine_error", "The engine could not be loaded.") from error
        return CommandHandler(self._inbox.put, partial(self._send, protocol.UNASKED))

    def _answer(self, number: int) -> None:
        try:
            answer = self._calls.pop(number).result()
        except RadeonChatError as error:
            answer = protocol.Failed(error.finding)
            if error.finding.cause == "engine_error":
                os.write(2, b"\n" + protocol.END_OF_ERRORS)
        except Cancelled:
            answer = protocol.Failed(Finding("cancelled", "Stopped."))
        self._send(number, answer)

    def _send(self, number: int, event: protocol.Event) -> None:
        frame = protocol.encode(number, event)
        with self._sending:
            try:
                self._events.write(frame)
                self._events.flush()
            except OSError:
                os._exit(0)

    def _receive(self, number: int, command: protocol.Command) -> None:
        if not isinstance(command, protocol.Cancel):
            call = self._calls[number] = Call(partial(self._send, number))
            call.add_done_callback(lambda _call: self._answer(number))
            self._asked.set()
            self._inbox.put(partial(self._handle, call, command))
        elif running := self._calls.get(number):
            running.cancel()
            self._inbox.put(lambda: None)

    def _read(self) -> None:
        try:
            while (frame := protocol.receive_command(self._commands)) is not None:
                self._receive(frame.id, frame.body)
        except msgspec.DecodeError:
            os.write(2, b"The app and its worker are of different versions. Start the app again.\n")
            os._exit(1)
        finally:
            os._exit(0)  # the app has gone; the main thread may be deep inside the engine

    def _beat(self) -> None:
        while self._asked.wait():
            self._asked.clear()
            while self._calls:
                time.sleep(1)
                self._send(protocol.UNASKED, protocol.Heartbeat())


def _take_private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Moves the protocol off descriptors 0 and 1, where a driver's printf would corrupt it."""
    commands, events = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return commands, events


def serve() -> int:
    if sys.platform == "linux":
        import resource

        # Closing the pipe cannot end a worker that is itself stopped.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        # A core dump of a loaded model is many gigabytes, and holds the chat.
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.setswitchinterval(_SWITCH_SECONDS)
    _Worker(*_take_private_pipes()).run()
    return 0
