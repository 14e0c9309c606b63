"""One window for each data folder. A second launch raises the first, and hands it the model to open."""

import logging
import os
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QLockFile, QObject, Signal

from radeonchat.base import folders
from radeonchat.base.findings import failure
from radeonchat.base.program import APP_NAME

if TYPE_CHECKING:
    from PySide6.QtNetwork import QLocalServer, QLocalSocket

PATIENCE_SECONDS = 20  # for a first window that is still opening, or just closing
_MAX_MESSAGE_BYTES = 2**17

log = logging.getLogger(__name__)


class SingleInstance(QObject):
    summoned = Signal(object)  # the model that the second launch was given, or ""

    def __init__(self) -> None:
        super().__init__()
        self._folder = folders.data_dir().resolve()
        self._name = f"radeonchat-{zlib.crc32(os.fsencode(self._folder)):08x}"
        self._lock = QLockFile(str(self._folder / "window.lock"))
        # After a restart, a dead window's process id may be in use again, even by this one. So Qt may
        # try to remove any lock older than a second, which the system refuses while its owner lives.
        self._lock.setStaleLockTime(1000)
        self._server: QLocalServer | None = None

    def claim(self, model: str) -> bool:
        """False means that another window has taken over."""
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
        deadline = time.monotonic() + PATIENCE_SECONDS
        # A folder that cannot hold the lock, being full or read-only, does not keep the window shut.
        while not self._lock.tryLock(0) and self._lock.error() == QLockFile.LockError.LockFailedError:
            if self._summon(model):
                return False
            if time.monotonic() > deadline:
                title = f"{APP_NAME} is already running, but does not answer."
                raise failure(
                    "already_running", title, "Close it, or end it in the task manager, and try again."
                )
            time.sleep(0.1)
        return True

    def listen(self) -> None:
        from PySide6.QtNetwork import QLocalServer

        QLocalServer.removeServer(self._name)
        server = self._server = QLocalServer(self)
        server.setSocketOptions(QLocalServer.SocketOption.UserAccessOption)
        server.newConnection.connect(lambda: self._serve(server.nextPendingConnection()))
        if not server.listen(self._name):
            log.warning("a second launch cannot reach this window: %s", server.errorString())

    def release(self) -> None:
        if self._server:
            self._server.close()
        self._lock.unlock()

    def _summon(self, model: str) -> bool:
        from PySide6.QtNetwork import QLocalSocket

        if sys.platform == "win32":
            import ctypes

            ctypes.windll.user32.AllowSetForegroundWindow(-1)  # or the first window may only blink
        # The first window has another working directory.
        with suppress(OSError):
            model = str(Path(model).absolute()) if model and Path(model).exists() else model
        socket = QLocalSocket()
        socket.connectToServer(self._name)
        if not socket.waitForConnected(1000):
            return False
        socket.write(os.fsencode(model) + b"\0")
        return socket.waitForReadyRead(PATIENCE_SECONDS * 1000)

    def _serve(self, socket: "QLocalSocket") -> None:
        received = bytearray()

        def read() -> None:
            received.extend(socket.readAll().data())
            if received.endswith(b"\0"):
                socket.write(b"\0")
                socket.disconnectFromServer()
                self.summoned.emit(os.fsdecode(bytes(received[:-1])))
            elif len(received) > _MAX_MESSAGE_BYTES:
                socket.abort()

        socket.readyRead.connect(read)
        socket.disconnected.connect(socket.deleteLater)
