"""The regular expressions of `pattern` and `format`, as automata."""

import re
from functools import cache
from re import _parser  # type: ignore[attr-defined]  # the only parser of expressions in the library
from typing import Any

from radeonchat.worker.replies.grammar.languages import ANY, Language, complement, intersect, ranges_of
from radeonchat.worker.replies.grammar.rules import Ranges, Unsupported

MAX_NODES = 20_000

# With ECMAScript's meanings, which JSON Schema prescribes.
_CATEGORIES: dict[str, Ranges] = {
    "DIGIT": ((48, 57),),
    "WORD": ((48, 57), (65, 90), (95, 95), (97, 122)),
    "SPACE": (*ranges_of("\t\n\v\f\r \xa0\u1680\u2028\u2029\u202f\u205f\u3000\ufeff"), (0x2000, 0x200A)),
}
_DOT = complement(ranges_of("\n\r\u2028\u2029"))

_LEAP_YEAR = r"[1-9]\d(0[48]|[2468][048]|[13579][26])|([2468][048]|[13579][26])00"
_DAY = r"(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31"
_DATE = rf"([1-9]\d{{3}}-({_DAY})|({_LEAP_YEAR})-02-29)"
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.\d{{1,6}})?(Z|[+-]{_CLOCK})"
_HOST = r"([a-z0-9]+(-[a-z0-9]+)*\.)*[a-z]{2,24}"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_URI_PART = r"([\w.~!$&'()*+,;=:@/?-]|%[0-9A-Fa-f]{2})*"
_URI_REST = rf"{_URI_PART}(#{_URI_PART})?"
_URI = rf"[a-z][a-z0-9+.-]{{0,15}}:{_URI_REST}"
_GROUP = "[0-9a-f]{1,4}"
_GROUPS = f"({_GROUP}(:{_GROUP}){{0,2}})?"
_HOURS = r"T(\d+H(\d+M(\d+S)?)?|\d+M(\d+S)?|\d+S)"
FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": rf"P(\d+W|(\d+Y(\d+M(\d+D)?)?|\d+M(\d+D)?|\d+D)({_HOURS})?|{_HOURS})",
    "email": rf"[\w+-]{{1,32}}(\.[\w+-]{{1,15}}){{0,2}}@[a-z0-9]+(-[a-z0-9]+)*\.{_HOST}",
    "hostname": _HOST,
    "ipv4": rf"{_OCTET}(\.{_OCTET}){{3}}",
    "ipv6": f"{_GROUP}(:{_GROUP}){{7}}|{_GROUPS}::{_GROUPS}",
    "uri": _URI,
    "uri-reference": rf"{_URI}|[\w.~-]*(/{_URI_REST})?",
    "uuid": "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
}


def matching(pattern: str) -> Language:
    """Texts in which the pattern is found: like JSON Schema, anywhere unless it is anchored."""
    try:
        parsed = _parser.parse(pattern)
    except (re.error, OverflowError) as error:
        raise Unsupported(f"it cannot be read ({error})") from error
    if parsed.state.flags != re.UNICODE:
        raise Unsupported("flags are not supported")
    return _Graph(parsed).language()


class _Graph:
    """Thompson's construction. An edge reads a character, asserts "^" or "$", or does nothing ("")."""

    def __init__(self, parsed: Any) -> None:
        self._edges: list[list[tuple[Ranges | str, int]]] = [[]]
        self._final = self._anything(self._sequence(parsed, self._anything(0)))

    def language(self) -> Language:
        closure = cache(self._closure)
        return Language(0, lambda node: closure(node)[0], lambda node: closure(node)[1])

    def _closure(self, origin: int) -> tuple[list[tuple[Ranges, int]], bool]:
        moves, seen, waiting = [], set(), [(origin, False)]
        while waiting:
            node, ended = waiting.pop()
            if (node, ended) in seen:
                continue
            seen.add((node, ended))
            for label, target in self._edges[node]:
                if isinstance(label, str):
                    if label != "^" or origin == 0:
                        waiting.append((target, ended or label == "$"))
                elif label and not ended:
                    moves.append((label, target))
        return moves, (self._final, False) in seen or (self._final, True) in seen

    def _step(self, node: int, label: Ranges | str = "") -> int:
        if len(self._edges) >= MAX_NODES:
            raise Unsupported("it is too large")
        self._edges.append([])
        self._edges[node].append((label, len(self._edges) - 1))
        return len(self._edges) - 1

    def _join(self, nodes: list[int]) -> int:
        joined = self._step(nodes[0])
        for node in nodes[1:]:
            self._edges[node].append(("", joined))
        return joined

    def _anything(self, node: int) -> int:
        loop = self._step(node)
        self._edges[loop].append((ANY, loop))
        return self._step(loop)

    def _sequence(self, items: Any, node: int) -> int:
        node = self._step(node)
        for operator, value in items:
            node = self._item(str(operator), value, node)
        return node

    def _item(self, operator: str, value: Any, node: int) -> int:
        match operator:
            case "LITERAL":
                return self._step(node, intersect(((value, value),), ANY))
            case "NOT_LITERAL":
                return self._step(node, complement([(value, value)]))
            case "ANY":
                return self._step(node, _DOT)
            case "IN":
                return self._step(node, _character_class(value))
            case "BRANCH":
                return self._join([self._sequence(branch, node) for branch in value[1]])
            case "SUBPATTERN" if not (value[1] or value[2]):
                return self._sequence(value[3], node)
            case "MAX_REPEAT" | "MIN_REPEAT":
                return self._repeat(value[0], value[1], value[2], node)
            case "AT" if "BOUNDARY" not in str(value):
                return self._step(node, "^" if "BEGINNING" in str(value) else "$")
        raise Unsupported("look-around, back references, word boundaries and flags are not supported")

    def _repeat(self, least: int, most: int, items: Any, node: int) -> int:
        for _ in range(least):
            node = self._sequence(items, node)
        if most == _parser.MAXREPEAT:
            loop = self._step(node)
            self._edges[self._sequence(items, loop)].append(("", loop))
            return self._step(loop)
        ends = [node]
        for _ in range(most - least):
            ends.append(self._sequence(items, ends[-1]))
        return self._join(ends)


def _character_class(items: Any) -> Ranges:
    spans: list[tuple[int, int]] = []
    for operator, value in items:
        if str(operator) == "LITERAL":
            spans.append((value, value))
        elif str(operator) == "RANGE":
            spans.append(value)
        elif str(operator) == "CATEGORY":
            category = _CATEGORIES[str(value).rpartition("_")[2]]
            spans += complement(category) if "_NOT_" in str(value) else category
    others = complement(spans)
    return others if str(items[0][0]) == "NEGATE" else complement(others)
