"""From a log as it was saved or pasted to the lines worth matching."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from radeonchat.base.findings import failure
from radeonchat.base.text import MIB, format_bytes

MAX_LOG_BYTES = 128 * MIB
# Matching takes about a second for this many characters, so longer logs are thinned first.
_ROOM = 1_000_000
_MAX_LINE = 4000
_BLOCK = 4 * _ROOM

_COLOUR_CODES = re.compile(r"(?:\x1b|\\x1[bB]|\\u001[bB]|\\033|\^\[|←|␛|#033)\[[0-9;?]{0,24}[A-Za-z]")
_WITHOUT_DIGITS = str.maketrans("", "", "0123456789abcdef")
_TROUBLE = re.compile(
    "err|fail|fault|fatal|abort|assert|illegal|invalid|unable|unknown|unsupported|no |not |out of|exceed"
    "|denied|lost|kill|timeout|reset|hang|offload|buffer size|requires|insufficient|missing"
)


def read_log(file: BinaryIO) -> str:
    content = file.read(MAX_LOG_BYTES + 1)
    if len(content) > MAX_LOG_BYTES:
        raise failure(
            "log_too_large",
            f"The log is larger than {format_bytes(MAX_LOG_BYTES)}.",
            "Keep the part around the failure.",
        )
    return content.decode(errors="replace")


def log_lines(log: str) -> list[str]:
    return _thinned([line for block in _blocks(log) for line in _thinned(_lines_of(block))])


def _blocks(log: str) -> Iterator[str]:
    """As separate strings, all the lines of a long log would take twenty times its size."""
    start = 0
    while start < len(log):
        end = log.find("\n", start + _BLOCK, start + 2 * _BLOCK) + 1 or start + 2 * _BLOCK
        yield log[start:end]
        start = end


def _lines_of(block: str) -> list[str]:
    # Every sign is ASCII, so dropping NULs reads UTF-16 too, even where PowerShell appended it to UTF-8.
    text = _COLOUR_CODES.sub("", block.replace("\0", ""))
    lines = list(filter(None, text.splitlines()))
    if max(map(len, lines), default=0) > _MAX_LINE:
        lines = [line[at : at + _MAX_LINE] for line in lines for at in range(0, len(line), _MAX_LINE)]
    return lines


def _thinned(lines: list[str]) -> list[str]:
    for thin in (_without_repeats, _ends_and_trouble, _with_new_words, _ends):
        if sum(map(len, lines)) > _ROOM:
            lines = thin(lines)
    return lines


def _without_repeats(lines: list[str]) -> list[str]:
    """Of lines that differ only in their numbers and hex ids, the first and the last."""
    first: dict[str, int] = {}
    last: dict[str, int] = {}
    for index, line in enumerate(lines):
        shape = line.translate(_WITHOUT_DIGITS)
        first.setdefault(shape, index)
        last[shape] = index
    return [lines[index] for index in sorted({*first.values(), *last.values()})]


def _ends_and_trouble(lines: list[str]) -> list[str]:
    head, tail = _fitting(lines, _ROOM // 8), len(lines) - _fitting(lines[::-1], _ROOM // 8)
    return [
        *lines[:head],
        *(line for line in lines[head:tail] if _TROUBLE.search(line.lower())),
        *lines[tail:],
    ]


def _with_new_words(lines: list[str]) -> list[str]:
    seen: set[str] = set()
    kept = []
    for line in lines:
        if not seen.issuperset(words := line.translate(_WITHOUT_DIGITS).split()):
            seen.update(words)
            kept.append(line)
    return kept


def _ends(lines: list[str]) -> list[str]:
    return lines[: _fitting(lines, _ROOM // 2)] + lines[-_fitting(lines[::-1], _ROOM // 2) :]


def _fitting(lines: list[str], room: int) -> int:
    """How many of the first lines fit."""
    for count, line in enumerate(lines):
        room -= len(line)
        if room < 0:
            return count
    return len(lines)
