"""A grammar under construction.

The engine aborts on a dead end, rejects left recursion and quietly drops large repeat counts, so nothing
here writes any of them.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

State = TypeVar("State", bound=Hashable)
Ranges = tuple[tuple[int, int], ...]  # of code points: sorted, disjoint and inclusive

EMPTY = '""'
MAX_SIZE = 100_000  # roughly, the alternatives that the engine has to hold
_BLOCK = 256


class Unsupported(Exception):
    """Says which keyword cannot be enforced, and why."""


class TooLarge(Unsupported):
    pass


def _character(code: int) -> str:
    return chr(code) if chr(code).isalnum() and code < 128 else f"\\U{code:08X}"


def literal(text: str) -> str:
    return '"' + "".join(c if " " <= c <= "~" and c not in '"\\' else _character(ord(c)) for c in text) + '"'


def one_of(ranges: Ranges) -> str:
    spans = (
        _character(low) if low == high else f"{_character(low)}-{_character(high)}" for low, high in ranges
    )
    return f"[{''.join(spans)}]"


class Rules:
    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._size = 0

    def spend(self, size: int) -> None:
        self._size += size
        if self._size > MAX_SIZE:
            raise TooLarge("it needs too large a grammar")

    def reserve(self) -> str:
        self.spend(1)
        name = f"r{len(self._bodies)}"
        self._bodies[name] = EMPTY
        return name

    def define(self, name: str, body: str) -> None:
        self._bodies[name] = body

    def add(self, body: str, size: int = 0) -> str:
        if body not in self._names:
            self.spend(size)
            self._names[body] = self.reserve()
            self.define(self._names[body], body)
        return self._names[body]

    def either(self, alternatives: Iterable[str]) -> str:
        distinct = dict.fromkeys(alternatives)
        return self.add(" | ".join(distinct), len(distinct))

    def repeat(self, item: str, least: int, most: int | None) -> str:
        item = self.add(item)
        more = f"{item}*" if most is None else self._at_most(item, most - least)
        return f"{self._exactly(item, least)} {more}"

    def _exactly(self, item: str, count: int) -> str:
        if count <= _BLOCK:
            return self.add(f"{item}{{{count}}}") if count else EMPTY
        blocks, rest = divmod(count, _BLOCK)
        return f"{self._exactly(self._exactly(item, _BLOCK), blocks)} {self._exactly(item, rest)}"

    def _at_most(self, item: str, count: int) -> str:
        if count <= _BLOCK:
            return self.add(f"{item}{{0,{count}}}", count) if count else EMPTY
        blocks, rest = divmod(count, _BLOCK)
        block = self._exactly(item, _BLOCK)
        fewer = f"{self._at_most(block, blocks - 1)} {self._at_most(item, _BLOCK - 1)}"
        return self.either([fewer, f"{self._exactly(block, blocks)} {self._at_most(item, rest)}"])

    def automaton(
        self,
        starts: Iterable[State],
        moves: Callable[[State], Iterable[tuple[str, State]]],
        accepts: Callable[[State], bool],
    ) -> str:
        """One rule for each state that can reach an accepting one. A move is an expression and its target."""
        starts = list(starts)
        edges: dict[State, list[tuple[str, State]]] = {}
        sources: defaultdict[State, list[State]] = defaultdict(list)
        waiting = list(starts)
        while waiting:
            state = waiting.pop()
            if state not in edges:
                edges[state] = list(dict.fromkeys(moves(state)))
                self.spend(len(edges[state]))
                for _, target in edges[state]:
                    sources[target].append(state)
                    waiting.append(target)
        names: dict[State, str] = {}
        waiting = [state for state in edges if accepts(state)]
        while waiting:
            state = waiting.pop()
            if state not in names:
                names[state] = self.reserve()
                waiting += sources[state]
        for state, name in names.items():
            onward = [f"{step} {names[target]}" for step, target in edges[state] if target in names]
            self.define(name, " | ".join([*onward, EMPTY] if accepts(state) else onward))
        if not any(start in names for start in starts):
            raise Unsupported("no value fits")
        return self.either(names[start] for start in starts if start in names)

    def text(self, root: str) -> str:
        return "".join(f"{name} ::= {body}\n" for name, body in {"root": root, **self._bodies}.items())
