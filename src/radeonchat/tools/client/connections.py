"""The event loop on which every server's connection lives."""

import asyncio
import logging
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from radeonchat.base.findings import Cancelled
from radeonchat.base.jobs import Job
from radeonchat.tools.client.connection import Connection
from radeonchat.tools.config import ServerConfig
from radeonchat.tools.values import Server, Tool, ToolResult

_CLOSE_SECONDS = 4.0

T = TypeVar("T")


class Connections:
    """Its methods are for other threads, and only `close` waits."""

    def __init__(self, on_change: Callable[[], None]) -> None:
        # The SDK logs whole messages and addresses, which hold the user's text and keys.
        for name in ("mcp", "client", "httpx2"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        self._on_change = on_change
        self._by_name: dict[str, Connection] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="mcp", daemon=True)
        self._thread.start()

    def server(self, config: ServerConfig) -> Server:
        connection = self._by_name.get(config.name)
        return connection.server if connection and connection.server.config == config else Server(config)

    def log(self, name: str) -> str:
        return connection.log.text if (connection := self._by_name.get(name)) else ""

    def start(self, configs: Sequence[ServerConfig], *, again: bool) -> Job[None]:
        async def start() -> None:
            await asyncio.gather(*(self._connection(config).start(again=again) for config in configs))

        return self._run(start())

    def call(self, config: ServerConfig, tool: Tool, arguments: dict[str, Any]) -> Job[ToolResult]:
        async def call() -> ToolResult:
            return await self._connection(config).call(tool, arguments)

        return self._run(call())

    def keep_only(self, configs: Sequence[ServerConfig]) -> Job[None]:
        async def stop_the_others() -> None:
            others = [each for each in self._by_name.values() if each.server.config not in configs]
            self._by_name = {name: each for name, each in self._by_name.items() if each not in others}
            await asyncio.gather(*(connection.stop() for connection in others))

        return self._run(stop_the_others())

    def close(self) -> None:
        async def drain() -> None:
            if others := asyncio.all_tasks() - {asyncio.current_task()}:
                await asyncio.wait(others)

        if self._loop.is_closed():
            return
        self.keep_only(())
        with suppress(TimeoutError):
            self._run(drain()).result(_CLOSE_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _connection(self, config: ServerConfig) -> Connection:
        if config.name not in self._by_name:
            self._by_name = self._by_name | {config.name: Connection(config, self._on_change)}
        return self._by_name[config.name]

    def _run(self, work: Coroutine[None, None, T]) -> Job[T]:
        def settle(future: Future[T]) -> None:
            try:
                job.finish(future.result())
            except Exception as error:
                job.fail(Cancelled() if future.cancelled() else error)

        job = Job[T]()
        job.begin()
        future = asyncio.run_coroutine_threadsafe(work, self._loop)
        future.add_done_callback(settle)
        job.on_cancel(future.cancel)
        return job
