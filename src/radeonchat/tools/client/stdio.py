"""Messages over a server's pipes. Unlike the SDK's own transport, it bounds what a server may print."""

import json
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, ObjectReceiveStream, ObjectSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.text import TextReceiveStream
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter

from radeonchat.base.findings import Finding
from radeonchat.base.text import MIB, without_surrogates
from radeonchat.tools.client.launching import launched
from radeonchat.tools.client.log import SEE_LOG, ServerLog
from radeonchat.tools.config import ServerConfig
from radeonchat.tools.values import server_fault

MAX_MESSAGE_BYTES = 32 * MIB
MAX_LINES, LINE_SECONDS = 5000, 10.0
_CLOSED = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class StdioServer:
    def __init__(self, config: ServerConfig, log: ServerLog, on_fault: Callable[[Finding], None]) -> None:
        self._config, self._log, self._on_fault = config, log, on_fault
        self._stray_lines = 0

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[tuple[Any, Any]]:
        """What the SDK's client reads from and writes to."""
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        with to_client, incoming, outgoing, from_client:
            async with launched(self._config) as process, anyio.create_task_group() as tasks:
                assert process.stdin and process.stdout and process.stderr
                tasks.start_soon(self._read, process, process.stdout, to_client)
                tasks.start_soon(_write, from_client, process.stdin)
                tasks.start_soon(self._keep_log, process.stderr)
                yield incoming, outgoing
                tasks.cancel_scope.cancel()

    def noise(self) -> Finding | None:
        if not self._stray_lines:
            return None
        what, fix = "prints text that is not MCP", f"That text is ignored. {SEE_LOG}"
        return server_fault("tool_server_invalid", self._config.name, what, fix, self._log.tail, "warning")

    async def _read(
        self, process: Process, pipe: ByteReceiveStream, client: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        lines, count, since = BufferedByteReceiveStream(pipe), 0, time.monotonic()
        try:
            while count < MAX_LINES:
                line = await lines.receive_until(b"\n", MAX_MESSAGE_BYTES)
                if time.monotonic() - since > LINE_SECONDS:
                    count, since = 0, time.monotonic()
                count += 1
                if message := self._parse(line):
                    await client.send(message)
            self._fault("tool_server_flood", "prints without end, and was stopped")
        except anyio.DelimiterNotFound:
            self._fault(
                "tool_server_flood", f"sent over {MAX_MESSAGE_BYTES // MIB} MiB at once, and was stopped"
            )
        except anyio.IncompleteRead:
            await anyio.sleep(0.2)  # for its last words and its exit status
            status = "" if process.returncode is None else f" with status {process.returncode}"
            self._fault("tool_server_crashed", f"has stopped{status}")
        except _CLOSED:
            pass

    def _parse(self, line: bytes) -> SessionMessage | None:
        text = line.decode("utf-8-sig", "replace").strip()
        if not text:
            return None
        try:
            # JavaScript cuts text inside an emoji and sends the half, which the SDK's own reader refuses.
            whole = without_surrogates(json.dumps(json.loads(text), ensure_ascii=False))
            return SessionMessage(jsonrpc_message_adapter.validate_json(whole, by_name=False))
        except (ValueError, RecursionError):
            self._stray_lines += 1
            self._log.add(f"{text[:500]}\n")
            return None

    async def _keep_log(self, pipe: ByteReceiveStream) -> None:
        with suppress(*_CLOSED):
            async for text in TextReceiveStream(pipe, errors="replace"):
                self._log.add(text)
                await anyio.sleep(0.01)  # a server that never stops printing waits, and not the app

    def _fault(self, cause: str, what: str) -> None:
        self._on_fault(server_fault(cause, self._config.name, what, SEE_LOG))


async def _write(client: ObjectReceiveStream[SessionMessage], pipe: ByteSendStream) -> None:
    async for outgoing in client:
        with suppress(*_CLOSED):  # the reader names the cause
            await pipe.send(
                outgoing.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n"
            )
