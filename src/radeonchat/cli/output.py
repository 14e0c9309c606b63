"""Printing: results on stdout, everything else on stderr, and no control characters on either."""

import json
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path

import click

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Finding, RadeonChatError

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout.")


def inert(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("", text)


def say(text: str = "", end: str = "\n") -> None:
    _print_result(inert(text) + end)


def _print_result(text: str) -> None:
    try:
        print(text, end="", flush=True)
    except OSError as error:
        # What is left in the buffer would fail again at exit, with a traceback.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise RadeonChatError(describe_os_error(error, Path("standard output"))) from error


def note(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def show_progress(text: str) -> None:
    """Rewrites one line of a terminal; an empty text clears it. Logs and pipes get nothing."""
    if sys.stderr.isatty():
        print(f"\r{inert(text)[:79]:<79}\r", end="", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    _print_result(json.dumps(value) + "\n")


def findings_json(findings: Iterable[Finding]) -> list[dict[str, str]]:
    return [{"cause": f.cause, "title": f.title, "fix": f.fix, "severity": f.severity} for f in findings]
