"""One server: starting it, listing and calling its tools, and naming what goes wrong."""

import asyncio
from collections.abc import Callable
from typing import Any, Literal

import anyio
from mcp import Client, MCPError
from mcp_types import CONNECTION_CLOSED, Implementation
from msgspec.structs import replace

from radeonchat import __version__
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.tools.client.log import SEE_LOG, ServerLog
from radeonchat.tools.client.remote import connect_to, unreachable
from radeonchat.tools.client.results import as_result
from radeonchat.tools.client.stdio import StdioServer
from radeonchat.tools.config import ServerConfig
from radeonchat.tools.values import Server, Tool, ToolResult, server_fault

START_SECONDS = 30.0
CALL_SECONDS = 60.0
MAX_TOOLS = 1000


class Connection:
    """Lives on the event loop. Other threads only read `server` and `log`."""

    def __init__(self, config: ServerConfig, on_change: Callable[[], None]) -> None:
        self.server, self.log = Server(config), ServerLog()
        self._config, self._on_change = config, on_change
        self._client: Client | None = None
        self._task: asyncio.Task[None] | None = None
        self._scope = anyio.CancelScope()
        self._settled = asyncio.Event()
        # Many servers answer nothing while a tool works, and one that does not list its tools is restarted.
        self._calling = asyncio.Lock()

    async def start(self, *, again: bool = False) -> None:
        """Ends once it is ready, or has failed. Its tools are listed afresh, unless a call is running."""
        if again:
            await self.stop()
        elif self._client and self._calling.locked():
            return
        await self._get_ready(again=again)

    async def stop(self) -> None:
        self._scope.cancel()
        if self._task:
            await asyncio.shield(self._task)

    async def call(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        async with self._calling:
            await self._get_ready(again=False)
            return await self._call(tool, arguments)

    async def _get_ready(self, *, again: bool) -> None:
        if not again and self.server.finding and self.server.finding.cause == "tool_server_timeout":
            return  # or every message would wait for it anew
        if self._client:
            try:
                with anyio.fail_after(self._config.seconds or START_SECONDS):
                    return self._set(tools=await self._list(self._client))
            except Exception:
                await self.stop()
        if self._task and self.server.state != "starting":
            await asyncio.shield(self._task)  # it is on its way out
        if self.server.state != "starting":
            self._scope, self._settled = anyio.CancelScope(), asyncio.Event()
            self._set(state="starting", tools=(), finding=None)
            self._task = asyncio.create_task(self._serve())
        await self._settled.wait()

    async def _call(self, tool: Tool, arguments: dict[str, Any]) -> ToolResult:
        if self._client is None:
            return self._failed(self.server.finding or self._stopped())
        current = next((each for each in self.server.tools if each.name == tool.name), None)
        if current is None:
            return ToolResult("The server no longer has this tool.", failed=True)
        if current != tool:
            return ToolResult(
                "The tool has changed, so it was not run. Call it again.", True, changed=current
            )
        seconds = self._config.seconds or CALL_SECONDS
        try:
            with anyio.fail_after(seconds):
                return as_result(await self._client.call_tool(tool.name, arguments))
        except TimeoutError:
            what = f"did not answer within {seconds:g} seconds"
            fix = 'The call may still take effect. If it needs longer, set "timeoutSeconds" in mcp.json.'
            return self._failed(server_fault("tool_server_timeout", tool.server, what, fix))
        except MCPError as error:
            if error.code != CONNECTION_CLOSED:
                return ToolResult(f"The server refused the call: {error.message}", failed=True)
            with anyio.move_on_after(3):
                await asyncio.shield(self._task or asyncio.sleep(0))  # which then knows why
            return self._failed(self.server.finding or self._stopped())
        except Exception as error:
            return self._failed(self._fault(error))

    async def _serve(self) -> None:
        seconds = self._config.seconds or START_SECONDS
        timer = asyncio.get_running_loop().call_later(seconds, self._fail, self._hung_at_start())
        try:
            with self._scope:
                # The older greeting comes first: many servers exit, or fall silent, on the newer one.
                try:
                    await self._stay_connected("legacy", timer)
                except Exception as error:
                    cause = _first_of(error)
                    if not isinstance(cause, MCPError) or cause.code == CONNECTION_CLOSED:
                        raise
                    await self._stay_connected("auto", timer)
        except Exception as error:
            self._fail(self._fault(error))
        finally:
            timer.cancel()
            self._client = None
            if self.server.state != "failed":
                self._set(state="idle")
            self._settled.set()

    async def _stay_connected(self, mode: Literal["legacy", "auto"], timer: asyncio.TimerHandle) -> None:
        process = None if self._config.url else StdioServer(self._config, self.log, self._fail)
        transport = process.streams() if process else connect_to(self._config)
        info = Implementation(name="radeonchat", version=__version__)
        async with Client(
            transport, mode=mode, client_info=info, cache=None, validate_tool_results=False
        ) as client:
            tools = await self._list(client)
            timer.cancel()
            self._client = client
            self._set(state="ready", tools=tools, finding=process and process.noise())
            self._settled.set()
            await anyio.sleep_forever()

    async def _list(self, client: Client) -> tuple[Tool, ...]:
        tools: dict[str, Tool] = {}
        cursor = None
        if client.server_capabilities.tools is None and client.server_capabilities.model_fields_set:
            return ()
        for _page in range(MAX_TOOLS):
            page = await client.list_tools(cursor=cursor)
            for each in page.tools:
                facts = (each.name, each.description or "", each.input_schema, self._config.fingerprint)
                tools[each.name] = Tool(self._config.name, *facts)
            if len(tools) > MAX_TOOLS:
                break
            if not (cursor := page.next_cursor):
                return tuple(tools.values())
        what = f"lists more than {MAX_TOOLS:,} tools, or never ends its list"
        raise RadeonChatError(server_fault("tool_server_flood", self._config.name, what, SEE_LOG))

    def _fail(self, finding: Finding) -> None:
        """The first cause counts: the rest follow from it."""
        if self.server.state != "failed":
            self._client = None
            self._set(
                state="failed", tools=(), finding=replace(finding, detail=finding.detail or self.log.tail)
            )
        self._scope.cancel()
        self._settled.set()

    def _fault(self, error: BaseException) -> Finding:
        error = _first_of(error)
        if isinstance(error, RadeonChatError):
            return error.finding
        self.log.add(f"{type(error).__name__}: {error}\n")
        if self._config.url and (finding := unreachable(self._config, error)):
            return finding
        if isinstance(error, MCPError) and error.code == CONNECTION_CLOSED:
            return self._stopped()
        return server_fault("tool_server_invalid", self._config.name, "gave an unusable answer", SEE_LOG)

    def _stopped(self) -> Finding:
        return server_fault("tool_server_crashed", self._config.name, "has stopped", SEE_LOG)

    def _hung_at_start(self) -> Finding:
        what = f"did not start within {self._config.seconds or START_SECONDS:g} seconds"
        fix = 'Restart it on the Tools page. If it needs longer, set "timeoutSeconds" in mcp.json.'
        return server_fault("tool_server_timeout", self._config.name, what, fix)

    def _failed(self, finding: Finding) -> ToolResult:
        return ToolResult(finding.title, failed=True, finding=finding)

    def _set(self, **fields: Any) -> None:
        before, self.server = self.server, replace(self.server, **fields)
        if self.server != before:
            self._on_change()


def _first_of(error: BaseException) -> BaseException:
    return _first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
