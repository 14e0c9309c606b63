"""Finds the root cause in a log, by the wordings in this folder's tables."""

import re
from bisect import bisect_left
from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.diagnosis.causes import finding_for
from radeonchat.diagnosis.log_text import log_lines

_MAX_EVIDENCE = 600
# The first sign that stands wins, so roots come before their consequences.
_SIGN_TABLES = ("failures", "unused_gpu", "weak")
HEALTH = ("ran", "offloaded", "gpu_seen", "checked_out")


class Sign(Struct, frozen=True, forbid_unknown_fields=True):
    """Stands where one of its patterns matches and its facts allow it."""

    cause: str
    patterns: tuple[str, ...]
    needs: tuple[str, ...] = ()  # all of these are somewhere in the log
    unless: tuple[str, ...] = ()  # none of these is
    recovered_by: str | None = None  # undoes a match that it follows with no `gave_up` line in between
    in_replies: bool = False  # also looks at the `replies` lines, which other signs never see


class Advice(Struct, frozen=True, forbid_unknown_fields=True):
    causes: tuple[str, ...]
    needs: tuple[str, ...]
    fix: str


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    cut: tuple[str, ...]
    facts: dict[str, tuple[str, ...]]
    signs: tuple[Sign, ...]
    advice: tuple[Advice, ...]


@cache
def rules() -> Rules:
    names = ("facts", *_SIGN_TABLES, "advice")
    tables = "\n".join((files(__package__) / f"{name}.toml").read_text("utf-8") for name in names)
    return msgspec.toml.decode(tables, type=Rules)


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    # Terminals wrap lines at blanks, and an unbounded gap would be slow on a huge line.
    return re.compile(pattern.replace(" ", r"\s{1,40}").replace(".*", ".{0,300}?"), re.MULTILINE)


class _Text:
    def __init__(self, text: str) -> None:
        self._text = text
        self._line_ends = [match.start() for match in re.finditer("\n", text)]

    def matching(self, patterns: tuple[str, ...]) -> list[int]:
        """The numbers of the lines on which a match starts, in order."""
        starts = (match.start() for pattern in patterns for match in compiled(pattern).finditer(self._text))
        return sorted({bisect_left(self._line_ends, start) for start in starts})


class _Log:
    def __init__(self, lines: list[str]) -> None:
        self.lines = lines
        text = whole = "\n".join(lines).lower()
        for pattern in rules().cut:
            text = compiled(pattern).sub(lambda match: "\n" * match[0].count("\n"), text)
        kept = text.split("\n")
        for number in _Text(text).matching(rules().facts["harmless"]):
            kept[number] = ""
        self._telling = _Text("\n".join(kept))
        as_written = whole.split("\n")
        for number in _Text(whole).matching(rules().facts["replies"]):
            kept[number] = as_written[number]
        self._with_replies = _Text("\n".join(kept))
        self._facts: dict[str, list[int]] = {}

    def fact(self, name: str) -> list[int]:
        if name not in self._facts:
            self._facts[name] = self._telling.matching(rules().facts[name])
        return self._facts[name]

    def system(self) -> str | None:
        """The one that wrote it. Linux's signs are the surer, since Windows' paths travel in files."""
        return "linux" if self.fact("linux") else "windows" if self.fact("windows") else None

    def evidence(self, sign: Sign) -> str | None:
        found = (self._with_replies if sign.in_replies else self._telling).matching(sign.patterns)
        if not found or not all(map(self.fact, sign.needs)) or any(map(self.fact, sign.unless)):
            return None
        standing = (line for line in found if not self._recovered(line, sign.recovered_by))
        return next((self.lines[line].strip()[:_MAX_EVIDENCE] for line in standing), None)

    def _recovered(self, line: int, fact: str | None) -> bool:
        return fact is not None and self._next(fact, line + 1) < self._next("gave_up", line)

    def _next(self, fact: str, line: int) -> int:
        found = self.fact(fact)
        index = bisect_left(found, line)
        return found[index] if index < len(found) else len(self.lines)


def explain(log: str) -> Finding:
    """For a log of our own engine. The finding's detail is the line that gave the cause away."""
    return _explain(_Log(log_lines(log)), None)


def explain_any_log(log: str) -> Finding:
    """With advice for the system and the program that wrote it."""
    text = _Log(log_lines(log))
    finding = _explain(text, text.system())
    fitting = (a for a in rules().advice if finding.cause in a.causes and all(map(text.fact, a.needs)))
    return replace(finding, fix=next((entry.fix for entry in fitting), finding.fix))


def _explain(text: _Log, system: str | None) -> Finding:
    if not any(line.strip() for line in text.lines):
        return finding_for(
            "unknown", title="The log is empty.", fix="llama.cpp logs to stderr: save it with 2>&1."
        )
    for sign in (*rules().signs, Sign("unknown", rules().facts["gave_up"])):
        if evidence := text.evidence(sign):
            return finding_for(sign.cause, os=system, detail=evidence)
    if any(map(text.fact, HEALTH)):
        return finding_for("none")
    title = "The log shows no known failure, and no healthy run either."
    return finding_for("unknown", title=title, fix="Save the whole log, from the start to after a reply.")
