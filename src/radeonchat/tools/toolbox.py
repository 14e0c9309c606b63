"""The user's tool servers: their settings, their states, and calls to them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding
from radeonchat.base.jobs import Job
from radeonchat.tools import config_file
from radeonchat.tools.config import ServerConfig
from radeonchat.tools.consent import Consent, read_consent, write_consent
from radeonchat.tools.values import Server, Tool, ToolResult, server_fault

if TYPE_CHECKING:
    from radeonchat.tools.client.connections import Connections

T = TypeVar("T")


class Toolbox:
    """Safe to use from any thread, and only `close` waits. A server starts when it is first needed."""

    def __init__(self, on_change: Callable[[], None] = lambda: None, *, ask_first: bool = True) -> None:
        """With `ask_first`, a server runs only once `add` or `approve` has been called for its command."""
        self._on_change, self._ask_first = on_change, ask_first
        self._thread = ThreadPoolExecutor(1, "tools")
        self._configs: dict[str, ServerConfig] = {}
        self._consent = Consent()
        self._connections: Connections | None = None
        self._closed = threading.Event()
        self.config_findings: tuple[Finding, ...] = ()

    @property
    def servers(self) -> list[Server]:
        return [self._server(config) for config in self._configs.values()]

    @property
    def tools(self) -> list[Tool]:
        """Those of the servers that have been started."""
        return [tool for server in self.servers for tool in server.tools]

    def log(self, name: str) -> str:
        return self._connections.log(name) if self._connections else ""

    def close(self) -> None:
        """Waits, a few seconds at most, for every server to end."""
        self._closed.set()
        self._thread.shutdown()
        if self._connections:
            self._connections.close()

    # ---- Settings ----

    def reload(self) -> Job[None]:
        """Reads mcp.json again, and stops the servers that have changed or gone."""
        return self._change(lambda: None)

    def add(self, configs: Sequence[ServerConfig]) -> Job[None]:
        """For servers whose commands the user has just seen. Each replaces any of its name."""

        def add() -> None:
            for config in configs:
                config_file.put_server(config)
                self._approve(config)

        return self._change(add)

    def approve(self, config: ServerConfig) -> Job[None]:
        return self._change(lambda: self._approve(config))

    def remove(self, name: str) -> Job[None]:
        def remove() -> None:
            config_file.remove_server(name)
            servers = {key: seen for key, seen in self._consent.servers.items() if key != name}
            tools = {key: seen for key, seen in self._consent.tools.items() if not key.startswith(f"{name}/")}
            write_consent(Consent(servers, tools))

        return self._change(remove)

    def switch(self, name: str, *, on: bool) -> Job[None]:
        return self._change(lambda: config_file.switch_server(name, on=on))

    def always_allows(self, tool: Tool) -> bool:
        return self._consent.tools.get(tool.id) == tool.fingerprint

    def has_changed(self, tool: Tool) -> bool:
        """It was always allowed, in an earlier form."""
        return self._consent.tools.get(tool.id, tool.fingerprint) != tool.fingerprint

    def allow_always(self, tool: Tool, allowed: bool = True) -> Job[None]:
        def decide() -> None:
            others = {key: seen for key, seen in self._consent.tools.items() if key != tool.id}
            write_consent(
                replace(self._consent, tools=others | ({tool.id: tool.fingerprint} if allowed else {}))
            )

        return self._change(decide)

    # ---- Running ----

    def start(self, names: Collection[str] | None = None, *, again: bool = False) -> Job[list[Server]]:
        """Starts these servers, or all, and lists their tools afresh. `again` restarts those that run."""

        def start() -> Job[None] | None:
            self._read()
            chosen = [config for config in self._runnable() if names is None or config.name in names]
            return self._connected().start(chosen, again=again) if chosen else None

        def started(_: None) -> list[Server]:
            return [server for server in self.servers if names is None or server.name in names]

        return self._chain(start, started)

    def call(self, tool: Tool, arguments: dict[str, Any]) -> Job[ToolResult]:
        """The caller has the user's consent. A fault of the server gives a failed result."""

        def call() -> Job[ToolResult] | None:
            config = next((each for each in self._runnable() if each.name == tool.server), None)
            return self._connected().call(config, tool, arguments) if config else None

        def called(result: ToolResult | None) -> ToolResult:
            gone = server_fault("tool_server_off", tool.server, "was turned off or removed", "")
            return result or ToolResult(gone.title, failed=True, finding=gone)

        return self._chain(call, called)

    def _server(self, config: ServerConfig) -> Server:
        if config.disabled:
            return Server(config, "off")
        if self._ask_first and self._consent.servers.get(config.name) != config.fingerprint:
            return Server(config, "new")
        return self._connections.server(config) if self._connections else Server(config)

    def _runnable(self) -> Iterable[ServerConfig]:
        return [server.config for server in self.servers if server.state not in ("new", "off")]

    def _connected(self) -> Connections:
        from radeonchat.tools.client.connections import Connections

        self._connections = self._connections or Connections(self._on_change)
        return self._connections

    def _approve(self, config: ServerConfig) -> None:
        self._consent = replace(
            self._consent, servers=self._consent.servers | {config.name: config.fingerprint}
        )
        write_consent(self._consent)

    def _read(self) -> None:
        configs, findings = config_file.read_servers(config_file.config_path())
        before = (self._configs, self.config_findings, self._consent)
        after = ({config.name: config for config in configs}, tuple(findings), read_consent())
        self._configs, self.config_findings, self._consent = after
        if self._connections:
            self._connections.keep_only(list(self._runnable()))
        if after != before:
            self._on_change()

    def _change(self, write: Callable[[], None]) -> Job[None]:
        def change(_cancel: threading.Event) -> None:
            self._consent = read_consent()
            try:
                write()
            finally:
                self._read()
                self._on_change()

        job = Job[None]()
        self._submit(job, lambda: job.run(change))
        return job

    def _chain(self, begin: Callable[[], Job[Any] | None], finish: Callable[[Any], T]) -> Job[T]:
        """Runs `begin` on the toolbox's thread, and ends with the job that it gives, if it gives one."""
        job = Job[T]()

        def settle(inner: Job[Any] | None) -> None:
            try:
                job.finish(finish(inner.result() if inner else None))
            except Exception as error:
                job.fail(error)

        def run() -> None:
            if not job.begin():
                return
            try:
                if inner := begin():
                    job.on_cancel(inner.cancel)
                    inner.add_done_callback(settle)
                else:
                    settle(None)
            except Exception as error:
                job.fail(error)

        self._submit(job, run)
        return job

    def _submit(self, job: Job[Any], work: Callable[[], object]) -> None:
        if self._closed.is_set():
            job.fail(Cancelled())
        else:
            self._thread.submit(work)
