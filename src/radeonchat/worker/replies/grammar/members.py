"""Rules for the members of an object, however one member is written."""

from collections.abc import Sequence
from typing import NamedTuple

from radeonchat.worker.replies.grammar.rules import EMPTY, Rules

MAX_UNORDERED = 63  # llguidance remembers the members seen in 64 bits


class Member(NamedTuple):
    rule: str
    required: bool


def in_order(rules: Rules, members: Sequence[Member], separator: str) -> str:
    def some_of(span: Sequence[Member]) -> Member:
        """At least one. Halving keeps the grammar shallow, and llguidance compiles it by recursion."""
        if len(span) == 1:
            return span[0]
        first, second = some_of(span[: len(span) // 2]), some_of(span[len(span) // 2 :])
        alone = [first.rule] * (not second.required) + [second.rule] * (not first.required)
        rule = rules.either([f"{first.rule} {separator} {second.rule}", *alone])
        return Member(rule, first.required or second.required)

    if not members:
        return EMPTY
    rule, required = some_of(members)
    return rule if required else f"{rule}?"


def in_any_order(rules: Rules, members: Sequence[Member], separator: str, other: str | None) -> str:
    """Each member at most once, and `other` any number of times."""
    name, begun = rules.reserve(), MAX_UNORDERED
    rules.spend(2 * len(members))
    lead = rules.reserve()
    rules.define(f"{lead}::_", f"{EMPTY} %if eq(_, 0) | {separator} %if ne(_, 0)")
    steps = [f"{lead}::_ {m.rule} {name}::set_bit({i}) %if bit_clear({i})" for i, m in enumerate(members)]
    if other:
        steps.append(f"{lead}::_ {other} {name}::set_bit({begun})")
    complete = "true"
    for index in (index for index, member in enumerate(members) if member.required):
        complete = f"and(bit_set({index}), {complete})"
    rules.define(f"{name}::_", " | ".join([*steps, f"{EMPTY} %if {complete}"]))
    return f"{name}::0x0"
