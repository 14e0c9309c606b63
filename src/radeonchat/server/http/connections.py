"""Runs uvicorn on a socket that already listens, and closes the connections that do nothing."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 256
_CLOSING_SECONDS = 2
# Longer than clients keep an idle connection, or one may send into it just as it closes.
_IDLE_SECONDS = 120
HEADER_SECONDS = 15.0
UNREAD_SECONDS = 120.0


class _Connection(H11Protocol):
    """Uvicorn times only the pause after an answer. This also times headers, and an unread answer."""

    _header_timer: asyncio.TimerHandle | None = None
    _unread_timer: asyncio.TimerHandle | None = None

    @property
    def is_idle(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        others = [other for other in self.connections if isinstance(other, _Connection)]
        others = [other for other in others if not other.transport.is_closing()]
        if len(others) >= MAX_CONNECTIONS and (idle := [other for other in others if other.is_idle]):
            min(idle, key=lambda other: other.heard_at).transport.abort()
        super().connection_made(transport)
        self._heard()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._heard()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._unread_timer = self.loop.call_later(UNREAD_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        _cancel(self._unread_timer)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        _cancel(self._header_timer)
        _cancel(self._unread_timer)

    def _heard(self) -> None:
        self.heard_at = time.monotonic()
        if not self.is_idle:
            _cancel(self._header_timer)
            self._header_timer = None
        elif self._header_timer is None:  # a trickle of bytes does not start it afresh
            self._header_timer = self.loop.call_later(HEADER_SECONDS, self.transport.close)


def _cancel(timer: asyncio.TimerHandle | None) -> None:
    if timer:
        timer.cancel()


class HttpServer:
    def __init__(self, app: ASGIApp, listener: socket.socket, on_closing: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            http=_Connection,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        self._server = uvicorn.Server(config)
        self._on_closing = on_closing
        self._thread = threading.Thread(target=self._serve, args=(listener,), name="api", daemon=True)
        self._thread.start()

    def _serve(self, listener: socket.socket) -> None:
        with listener:
            asyncio.run(self._server.serve([listener]))

    def close(self) -> None:
        self._server.should_exit = True
        self._on_closing()
        self._thread.join(2 * _CLOSING_SECONDS)  # the port is free by then, even if a document is being read
