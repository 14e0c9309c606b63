"""Prints rows in columns."""

from collections.abc import Sequence

from radeonchat.cli.output import inert, say


def print_table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    lines = [[" ".join(inert(cell).split()) for cell in line] for line in (heading, *rows)]
    widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
