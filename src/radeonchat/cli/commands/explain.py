"""radeonchat explain"""

import sys
from pathlib import Path

import click

from radeonchat.cli.output import json_option, print_json, say
from radeonchat.diagnosis import explain_any_log, read_log


@click.command("explain")
@click.argument("log")
@json_option
def command(log: str, as_json: bool) -> None:
    """Name the cause of a failure in LOG.

    LOG is a file from RadeonChat, llama.cpp, Ollama, LM Studio, KoboldCpp or the kernel; - reads stdin.
    """
    if log == "-":
        text = read_log(sys.stdin.buffer)
    else:
        with Path(log).open("rb") as file:
            text = read_log(file)
    finding = explain_any_log(text)
    if as_json:
        print_json(
            {"cause": finding.cause, "title": finding.title, "fix": finding.fix, "line": finding.detail}
        )
        return
    say(f"{finding.title}\n{finding.fix}")
    if finding.detail:
        say(f"\nThe log says: {finding.detail}")
