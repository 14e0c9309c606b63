"""Sets of texts as finite automata, which unlike grammar rules can be intersected."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from radeonchat.worker.replies.grammar.rules import Ranges, Rules, one_of

ANY: Ranges = ((0, 0xD7FF), (0xE000, 0x10FFFF))


def ranges_of(characters: Iterable[str]) -> Ranges:
    return tuple((code, code) for code in sorted(set(map(ord, characters))))


def intersect(these: Ranges, those: Ranges) -> Ranges:
    spans = ((max(a, c), min(b, d)) for a, b in these for c, d in those)
    return tuple((low, high) for low, high in spans if low <= high)


def complement(spans: Iterable[tuple[int, int]]) -> Ranges:
    gaps, reached = [], 0
    for low, high in sorted(spans):
        gaps.append((reached, low - 1))
        reached = max(reached, high + 1)
    return intersect((*gaps, (reached, 0x10FFFF)), ANY)


@dataclass(frozen=True)
class Language:
    start: Any
    moves: Callable[[Any], Iterable[tuple[Ranges, Any]]]
    accepts: Callable[[Any], bool]

    def __and__(self, other: "Language") -> "Language":
        def moves(state: tuple[Any, Any]) -> Iterator[tuple[Ranges, tuple[Any, Any]]]:
            for these, here in self.moves(state[0]):
                for those, there in other.moves(state[1]):
                    if both := intersect(these, those):
                        yield both, (here, there)

        return Language(
            (self.start, other.start), moves, lambda s: self.accepts(s[0]) and other.accepts(s[1])
        )

    def rule(self, rules: Rules, spell: Callable[[Ranges], str] = one_of) -> str:
        def moves(state: Any) -> list[tuple[str, Any]]:
            return [(rules.add(spell(ranges)), target) for ranges, target in self.moves(state)]

        return rules.automaton([self.start], moves, self.accepts)


def of_length(least: int, most: int | None) -> Language:
    def moves(count: int) -> list[tuple[Ranges, int]]:
        if most is None:
            return [(ANY, min(count + 1, least))]
        return [(ANY, count + 1)] if count < most else []

    return Language(0, moves, lambda count: count >= least)


def without(markers: Sequence[str]) -> Language:
    """Texts that hold none of the markers. The state is the start of a marker that the text ends in."""
    prefixes = {marker[:end] for marker in markers for end in range(len(marker) + 1)} | {""}

    def moves(seen: str) -> Iterator[tuple[Ranges, str]]:
        targets = {}
        for character in sorted(set("".join(markers))):
            text = seen + character
            if target := next(text[i:] for i in range(len(text) + 1) if text[i:] in prefixes):
                targets[character] = target
        yield complement(ranges_of(targets)), ""
        yield from ((ranges_of(c), target) for c, target in targets.items() if target not in markers)

    return Language("", moves, lambda seen: True)


def not_starting_with(markers: Sequence[str]) -> Language:
    """White space before a marker makes no difference. The state is None once no marker can come."""

    def moves(seen: str | None) -> Iterator[tuple[Ranges, str | None]]:
        if seen is None:
            yield ANY, None
            return
        onward = {marker[len(seen)] for marker in markers if marker.startswith(seen)}
        blanks = set() if seen else set(" \t\r\n")
        yield complement(ranges_of(onward | blanks)), None
        yield from ((ranges_of(c), seen + c) for c in sorted(onward) if seen + c not in markers)
        if blanks:
            yield ranges_of(blanks), ""

    return Language("", moves, lambda seen: True)
