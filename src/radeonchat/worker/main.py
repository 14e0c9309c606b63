"""The worker process: its pipes, its lifetime, and its command loop."""

import ctypes
import os
import queue
import signal
import sys
import threading
import time
import traceback
from typing import TYPE_CHECKING, BinaryIO

import msgspec

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.worker import protocol

if TYPE_CHECKING:
    from radeonchat.worker.handler import CommandHandler

_PR_SET_PDEATHSIG = 1


class _Worker:
    def __init__(self, commands: BinaryIO, events: BinaryIO) -> None:
        self._commands, self._events = commands, events
        self._sending = threading.Lock()
        self._waiting: queue.SimpleQueue[protocol.Frame[protocol.Command]] = queue.SimpleQueue()
        self._cancel = threading.Event()
        self._busy = threading.Event()
        self._current = protocol.UNASKED
        self._cancelled: set[int] = set()
        self._handler: CommandHandler | None = None

    def run(self) -> None:
        threading.Thread(target=self._read, daemon=True).start()
        threading.Thread(target=self._beat, daemon=True).start()
        while True:
            frame = self._waiting.get()
            self._current = frame.id
            self._cancel.clear()
            if frame.id in self._cancelled:
                self._cancel.set()
            self._busy.set()
            answer = self._answer(frame.body)
            self._busy.clear()
            if isinstance(answer, protocol.Failed) and answer.finding.cause == "engine_error":
                os.write(2, b"\n" + protocol.END_OF_ERRORS)
            self._send(answer)

    def _answer(self, command: protocol.Command) -> protocol.Event:
        try:
            if self._handler is None:
                self._handler = self._open_handler()
            return self._handler.handle(command)
        except RadeonChatError as error:
            return protocol.Failed(error.finding)
        except Cancelled:
            return protocol.Failed(Finding("cancelled", "Stopped."))
        except Exception as error:
            # The exception's own text might quote the chat, and stderr ends up in the log.
            os.write(2, "".join([*traceback.format_tb(error.__traceback__), type(error).__name__]).encode())
            return protocol.Failed(Finding("engine_error", f"The engine failed ({type(error).__name__})."))

    def _open_handler(self) -> "CommandHandler":
        try:
            from radeonchat.worker.handler import CommandHandler
        except (OSError, RuntimeError, AttributeError) as error:
            os.write(2, f"{error}\n".encode(errors="replace"))
            raise RadeonChatError(Finding("engine_error", "The engine could not be loaded.")) from error
        return CommandHandler(self._send, self._cancel)

    def _send(self, event: protocol.Event) -> None:
        with self._sending:
            try:
                self._events.write(protocol.encode(self._current, event))
                self._events.flush()
            except OSError:
                os._exit(0)

    def _read(self) -> None:
        try:
            while (frame := protocol.receive_command(self._commands)) is not None:
                if isinstance(frame.body, protocol.Cancel):
                    self._cancelled.add(frame.id)
                    if frame.id == self._current:
                        self._cancel.set()
                else:
                    self._waiting.put(frame)
        except msgspec.DecodeError:
            os.write(2, b"The app and its worker are of different versions. Start the app again.\n")
            os._exit(1)
        finally:
            os._exit(0)  # the app has gone; the main thread may be deep inside the engine

    def _beat(self) -> None:
        while self._busy.wait():
            time.sleep(1)
            self._send(protocol.Heartbeat())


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
    _Worker(*_take_private_pipes()).run()
    return 0
