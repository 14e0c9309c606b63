"""A grammar under construction.

llguidance cuts text into lexemes first, always taking the longest that can go on, and never steps back.
So lexemes that may come at the same place must all allow the white space before them, or none may.
"""

import json
from collections.abc import Iterable

EMPTY = '""'
ANY_TEXT = "/(?s:.*)/"
MAX_SIZE = 100_000  # roughly, rules and their alternatives


class Unsupported(Exception):
    """Says which keyword cannot be enforced, and why."""


class TooLarge(Unsupported):
    pass


def literal(text: str) -> str:
    return json.dumps(text)


def regex(pattern: str) -> str:
    """An empty pattern gives the empty rule."""
    from llguidance import regex_to_lark

    return f"/{regex_to_lark(pattern, 'dw')}/" if pattern else EMPTY


def without(texts: Iterable[str]) -> str:
    """For a lexeme: any text that holds none of these."""
    return f"({ANY_TEXT} & ~({ANY_TEXT} ({' | '.join(map(literal, texts))}) {ANY_TEXT}))"


class Rules:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._names: dict[tuple[str, str], str] = {}
        self._size = 0

    def spend(self, size: int) -> None:
        self._size += size
        if self._size > MAX_SIZE:
            raise TooLarge("it needs too large a grammar")

    def reserve(self) -> str:
        self.spend(1)
        return f"r{self._size}"

    def define(self, name: str, body: str) -> None:
        self._lines.append(f"{name}: {body}\n")

    def add(self, body: str) -> str:
        return self._named(body, "")

    def either(self, alternatives: Iterable[str]) -> str:
        distinct = list(dict.fromkeys(alternatives))
        self.spend(len(distinct) - 1)
        return self.add(" | ".join(distinct))

    def lexeme(self, body: str) -> str:
        """Matched as one regular expression, which is far quicker than a rule."""
        return self._named(body, "lexeme")

    def through(self, end: str, text: str = ANY_TEXT) -> str:
        """Text up to and with the first `end`."""
        return self._named(self.lexeme(f"{text} {literal(end)}"), "[lazy]")

    def text(self, root: str) -> str:
        # Forcing would hold the model to one way of cutting fixed text into tokens.
        return f'%llguidance {{"no_forcing": true}}\nstart: {root}\n' + "".join(self._lines)

    def _named(self, body: str, kind: str) -> str:
        if (body, kind) not in self._names:
            name = self.reserve().upper() if kind == "lexeme" else self.reserve()
            self.define(name if kind == "lexeme" else name + kind, body)
            self._names[body, kind] = name
        return self._names[body, kind]
