"""Runs one command, and turns every failure into a plain message."""

import importlib
import io
import logging
import sys
from contextlib import suppress

import click

from radeonchat import __version__
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.logs import start_logging
from radeonchat.base.program import COMMANDS
from radeonchat.cli.output import note, print_json

log = logging.getLogger(__name__)


class _LazyCommands(click.Group):
    """Imports only the command that runs: `radeonchat.cli.commands.NAME.command`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"radeonchat.cli.commands.{cmd_name}").command
        return command


@click.group(cls=_LazyCommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="radeonchat")
def radeonchat() -> None:
    """Chat with local language models on AMD GPUs.

    With no command, `radeonchat [MODEL]` opens the window.
    """


def run(arguments: list[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    sys.stdin = sys.stdin or io.TextIOWrapper(io.BytesIO())  # a closed input is an empty one
    start_logging("command-line")
    try:
        status = radeonchat.main(arguments, "radeonchat", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except click.ClickException as error:
        finding, status = Finding("usage", error.format_message(), "See --help."), 2
    except (click.Abort, KeyboardInterrupt, Cancelled):
        finding, status = Finding("cancelled", "Stopped."), 130
    except RadeonChatError as error:
        finding, status = error.finding, 1
    except OSError as error:
        finding, status = describe_os_error(error), 1
    except MemoryError:
        finding, status = Finding("out_of_ram", "The computer ran out of memory.", "Close other programs."), 1
    except Exception as error:
        log.exception("command failed")
        finding, status = Finding("unknown", f"Unexpected error: {error!r}.", "Details are in the log."), 1
    if "--json" in arguments:
        with suppress(RadeonChatError):
            print_json({"error": {"cause": finding.cause, "message": finding.message}})
    note(f"radeonchat: {finding.message}")
    return int(status)
