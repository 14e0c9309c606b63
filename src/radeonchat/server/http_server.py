"""Runs uvicorn on a socket that already listens."""

import asyncio
import socket
import threading
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

MAX_CONNECTIONS = 256
_CLOSING_SECONDS = 2
# Longer than clients keep an idle connection, or one may send into it just as it closes.
_IDLE_SECONDS = 120


class HttpServer:
    def __init__(self, app: ASGIApp, listener: socket.socket, on_closing: Callable[[], None]) -> None:
        config = uvicorn.Config(
            app,
            http=H11Protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            limit_concurrency=MAX_CONNECTIONS,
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
        self._thread.join()
