"""Servers that are reached over HTTP."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, cast
from urllib.parse import urlsplit

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.network import CONNECT_SECONDS
from radeonchat.base.text import MIB
from radeonchat.tools.client.launching import expanded
from radeonchat.tools.client.stdio import MAX_MESSAGE_BYTES
from radeonchat.tools.config import ServerConfig
from radeonchat.tools.values import server_fault


@asynccontextmanager
async def connect_to(config: ServerConfig) -> AsyncIterator[tuple[Any, Any]]:
    url = expanded(config.url)

    async def check(response: httpx2.Response) -> None:
        if response.status_code in (401, 403) and (config.sse or response.request.method == "POST"):
            fix = 'Give it a key under "headers" in mcp.json. Signing in through a browser is not supported.'
            raise RadeonChatError(server_fault("tool_server_unreachable", config.name, "refused access", fix))
        if not response.headers.get("Content-Type", "").startswith("text/event-stream"):
            response.stream = _Bounded(cast(httpx2.AsyncByteStream, response.stream), config.name)

    def client(*_: object, **__: object) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers={"Accept-Encoding": "identity"} | {k: expanded(v) for k, v in config.headers.items()},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),  # starts and calls have their own limits
            event_hooks={"response": [check]},
            trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    if config.sse:
        async with sse_client(url, httpx_client_factory=client) as streams:
            yield streams
    else:
        async with (
            client() as http,
            streamable_http_client(url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES) as streams,
        ):
            yield streams


def unreachable(config: ServerConfig, error: BaseException) -> Finding | None:
    if not isinstance(error.__cause__ or error, httpx2.HTTPError) and not isinstance(error, httpx2.HTTPError):
        return None
    what = f"cannot be reached at {urlsplit(expanded(config.url)).hostname or config.url}"
    return server_fault("tool_server_unreachable", config.name, what, "Check its address, and that it runs.")


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, server: str) -> None:
        self._stream, self._server = stream, server

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._stream:
            if (size := size + len(piece)) > MAX_MESSAGE_BYTES:
                what = f"sent over {MAX_MESSAGE_BYTES // MIB} MiB at once"
                raise RadeonChatError(server_fault("tool_server_flood", self._server, what, ""))
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
