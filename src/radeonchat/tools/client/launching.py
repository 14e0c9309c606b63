"""Starting a server's process so that it, and whatever it starts, ends with the app."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

import anyio
from anyio.abc import Process
from mcp.client.stdio import get_default_environment

from radeonchat.base.findings import RadeonChatError
from radeonchat.tools.config import ServerConfig
from radeonchat.tools.values import server_fault

_GRACE_SECONDS = 1.0
# Its input closes however the app ends. It then ends the server's whole process group.
_WATCHDOG = 'read _; kill -s TERM -- "-$1" || exit; sleep 1; kill -s KILL -- "-$1"'
_NODE, _UV = "Install Node.js from nodejs.org", "Install uv from docs.astral.sh/uv"
_HOW_TO_GET = {"npx": _NODE, "node": _NODE, "uvx": _UV, "uv": _UV, "docker": "Install Docker from docker.com"}


def expanded(text: str) -> str:
    """With this computer's variables in place of ${env:NAME}, and of ${NAME} where there is one."""
    editors = {"userHome": str(Path.home()), "pathSeparator": os.sep, "/": os.sep}

    def value(found: re.Match[str]) -> str:
        prefix, name, default = found.groups()
        if default is not None:
            return os.environ.get(name) or default
        return os.environ.get(name, "" if prefix else editors.get(name, found[0]))

    return re.sub(r"\$\{(env:)?(\w+|/)(?::-([^{}]*))?\}", value, text)


@asynccontextmanager
async def launched(config: ServerConfig) -> AsyncIterator[Process]:
    """Raises RadeonChatError if it cannot start. It gets few of the app's variables, and no shell."""
    spelled = str.upper if sys.platform == "win32" else str  # there, Path is PATH
    environment = get_default_environment() | {spelled(k): expanded(v) for k, v in config.env.items()}
    folder = _as_path(config.cwd) or None
    if folder and not Path(folder).is_dir():
        what = f"cannot start, because its folder {folder} does not exist"
        raise RadeonChatError(server_fault("tool_server_missing", config.name, what, "Correct its cwd."))
    command = _command_line(config, environment, folder)
    try:
        with anyio.CancelScope(shield=True):
            process, watchdog = await _spawn(command, environment, folder)
    except (OSError, ValueError) as error:
        what = f"cannot start: {getattr(error, 'strerror', None) or error}"
        raise RadeonChatError(
            server_fault("tool_server_missing", config.name, what, "Check its command.")
        ) from error
    try:
        yield process
    finally:
        with anyio.CancelScope(shield=True):
            await _end(process, watchdog)


def for_batch_file(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments for a .cmd launcher, and the variables that they need.

    cmd.exe would read & | < > ^ and % in them as its own. It leaves a variable's quoted value as it is.
    """
    passed, variables = [], {}
    for number, argument in enumerate(arguments):
        if re.search(r'[&|<>^%"()]', argument):
            quoted = re.sub(r'(\\+)(?="|$)', r"\1\1", argument).replace('"', '""')
            variables[f"MCP_ARGUMENT_{number}"] = f'"{quoted}"'
            argument = f"%MCP_ARGUMENT_{number}%"
        passed.append(argument)
    return passed, variables


def _as_path(text: str) -> str:
    return os.path.expanduser(expanded(text))  # noqa: PTH111 (a Path would drop a leading ./)


def _command_line(config: ServerConfig, environment: dict[str, str], folder: str | None) -> list[str]:
    def find(name: str) -> str | None:
        relative = folder and re.search(r"[/\\]", name)
        found = shutil.which(Path(folder or "", name) if relative else name, path=environment.get("PATH"))
        return str(Path(found).absolute()) if found else None

    name, arguments = _as_path(config.command), [expanded(argument) for argument in config.args]
    if not find(name) and " " in name:
        # Some apps take a whole command line here.
        with suppress(ValueError):
            first, *rest = (word.strip('"') for word in shlex.split(name, posix=sys.platform != "win32"))
            if find(first) or first in _HOW_TO_GET:
                name, arguments = first, rest + arguments
    if program := find(name):
        return [program, *arguments]
    how = _HOW_TO_GET.get(Path(name).stem.lower(), "Install it")
    fix = f"{how} and start RadeonChat again, or give the program's whole path in mcp.json."
    raise RadeonChatError(
        server_fault("tool_server_missing", config.name, f"needs {name}, which was not found", fix)
    )


if sys.platform == "win32":
    from mcp.os.win32.utilities import create_windows_process, terminate_windows_process_tree

    async def _spawn(
        command: list[str], env: dict[str, str], folder: str | None
    ) -> tuple[Process, Process | None]:
        """The SDK hides its console, and puts it in a job that Windows ends with this process."""
        program, *arguments = command
        if program.lower().endswith((".cmd", ".bat")):
            arguments, variables = for_batch_file(arguments)
            env = env | variables
        process = await create_windows_process(program, arguments, env, cast(Any, subprocess.PIPE), folder)
        return cast(Process, process), None

    async def _end_tree(process: Process, watchdog: Process | None) -> None:
        await terminate_windows_process_tree(process)

else:

    async def _spawn(
        command: list[str], env: dict[str, str], folder: str | None
    ) -> tuple[Process, Process | None]:
        process = await anyio.open_process(command, env=env, cwd=folder, start_new_session=True)
        watch = ["/bin/sh", "-c", _WATCHDOG, "radeonchat-tool-watchdog", str(process.pid)]
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        try:
            return process, await anyio.open_process(
                watch, env={"PATH": os.defpath}, start_new_session=True, **quiet
            )
        except OSError:
            process.kill()
            raise

    async def _end_tree(process: Process, watchdog: Process | None) -> None:
        await cast(Process, watchdog).aclose()


async def _end(process: Process, watchdog: Process | None) -> None:
    """A closed input asks it to end. One that does not is made to."""
    assert process.stdin is not None
    with anyio.move_on_after(_GRACE_SECONDS):
        with suppress(OSError, anyio.BrokenResourceError):
            await process.stdin.aclose()
        while process.returncode is None:  # `wait` would also wait for children that hold its pipes
            await anyio.sleep(0.02)
    await _end_tree(process, watchdog)
    with anyio.move_on_after(_GRACE_SECONDS), suppress(OSError, anyio.BrokenResourceError):
        await process.aclose()
