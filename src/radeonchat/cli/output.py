"""Printing: results on stdout, everything else on stderr, and no control characters on either."""

import json
import re
import sys
from collections.abc import Iterable

import click

from radeonchat.base.findings import Finding

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON value on stdout.")


def inert(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("", text)


def say(text: str = "", end: str = "\n") -> None:
    print(inert(text), end=end, flush=True)


def note(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def show_progress(text: str) -> None:
    """Rewrites one line of a terminal; an empty text clears it. Logs and pipes get nothing."""
    if sys.stderr.isatty():
        print(f"\r{inert(text)[:79]:<79}\r", end="", file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value), flush=True)


def findings_json(findings: Iterable[Finding]) -> list[dict[str, str]]:
    return [{"cause": f.cause, "title": f.title, "fix": f.fix, "severity": f.severity} for f in findings]
