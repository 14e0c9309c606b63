"""Rules for the values that a schema admits."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from radeonchat.worker.replies.grammar.keywords import Keywords, Schema, Type
from radeonchat.worker.replies.grammar.members import MAX_UNORDERED, Member, in_any_order, in_order
from radeonchat.worker.replies.grammar.numbers import number_rule
from radeonchat.worker.replies.grammar.references import Document
from radeonchat.worker.replies.grammar.rules import EMPTY, Rules, TooLarge, Unsupported, literal, regex
from radeonchat.worker.replies.grammar.strings import string_rule

# Bounded, or a small model can write white space for ever.
_SPACE = r"( |\n[ \t]{0,24})?"
_COMMA, _COLON = f"/,{_SPACE}/", "/: ?/"
_BARE_KEY = r"""[^:,{}<\[\]"' \t\n][^:,{}<\[\]\n]*"""
_ANY_NAMES = (True, {"type": "string"})
_MORE_THAN_ANY_REPLY = 2**24
_MAX_OPTIONAL = 100

# Gives the rule for a property with one of these names, or with no names for one that is not listed.
MemberRule = Callable[[Sequence[str], Schema], str]


class Values:
    """In a call, properties may come in any order. With a `quote`, keys are bare and strings unescaped."""

    def __init__(self, rules: Rules, document: Document, *, in_call: bool = False, quote: str = "") -> None:
        self._rules, self.document, self._in_call, self._quote = rules, document, in_call, quote
        self._names: dict[bytes, str] = {}

    def rule(self, schema: Schema) -> str:
        return self._rules.either([self.branch(branch) for branch in self.document.alternatives(schema)])

    def branch(self, schema: Keywords) -> str:
        key = msgspec.json.encode(schema)
        self._rules.spend(len(key) // 100)
        if key not in self._names:
            # Named before it is built, so that a schema can contain itself.
            self._names[key] = self._rules.reserve()
            if schema.enum is not None:
                alternatives = [self._enum(schema.enum)]
            else:
                alternatives = [self._typed(kind, schema) for kind in schema.types]
            self._rules.define(self._names[key], " | ".join(alternatives))
        return self._names[key]

    def unescaped(self, schema: Keywords, end: str) -> str:
        """A string as it is, and the marker that ends it."""
        if schema.enum is None:
            return self._scalar(schema, partial(string_rule, self._rules, end=end))
        return self._one_of([value + end for value in schema.enum if isinstance(value, str)])

    def members(self, schema: Keywords, member: MemberRule, separator: str) -> str:
        listed, others, required = properties(schema), schema.additional_properties, set(schema.required)
        if not listed and others is not False and (others is not None or schema.properties is None):
            if schema.min_properties > 1:
                self.document.cannot("`minProperties` above 1 is not supported, as keys could repeat")
            entry = member((), True if others is None else others)
            return self._list(
                [], entry, separator, schema.min_properties, schema.max_properties, "Properties"
            )
        if schema.property_names not in _ANY_NAMES and listed:
            self.document.cannot("`propertyNames` is not supported beside `properties`")
        if schema.min_properties > len(required):
            self.document.cannot("`minProperties` is supported only up to the number of required properties")
        if schema.max_properties is not None and schema.max_properties < len(listed):
            self.document.cannot("`maxProperties` is supported only from the number of listed properties")
        if len(listed) - len(required) > _MAX_OPTIONAL:
            return in_order(self._rules, list(self._grouped(schema, member, separator)), separator)
        members = [Member(self._rules.add(member([k], v)), k in required) for k, v in listed.items()]
        is_open = not self.document.exact and others not in (None, False)
        if self._in_call and 1 - is_open < len(members) <= MAX_UNORDERED:
            other = member((), others or True) if is_open else None
            return in_any_order(self._rules, members, separator, other)
        return in_order(self._rules, members, separator)

    def _grouped(self, schema: Keywords, member: MemberRule, separator: str) -> Iterator[Member]:
        """Optional properties of one kind share a rule, as each token costs the square of the rules open."""
        required = set(schema.required)
        for is_required, run in groupby(properties(schema).items(), lambda item: item[0] in required):
            if is_required:
                yield from (Member(self._rules.add(member([name], value)), True) for name, value in run)
                continue
            kinds: dict[str, tuple[list[str], Schema]] = {}
            for name, value in run:
                kinds.setdefault(self.rule(value), ([], value))[0].append(name)
            one = self._rules.either(member(*kind) for kind in kinds.values())
            yield Member(self._rules.add(f"{one} ({separator} {one})*"), False)

    def _typed(self, kind: Type, schema: Keywords) -> str:
        match kind:
            case "object":
                return rf"/\{{{_SPACE}/ {self._object(schema)} /{_SPACE}\}}/"
            case "array":
                return rf"/\[{_SPACE}/ {self._array(schema)} /{_SPACE}\]/"
            case "string" if self._quote:
                return f"{literal(self._quote)} {self.unescaped(schema, self._quote)}"
            case "string":
                return self._scalar(schema, partial(string_rule, self._rules, may_narrow=self.document.exact))
            case "number" | "integer":
                return self._scalar(schema, partial(number_rule, self._rules, integer=kind == "integer"))
            case "boolean":
                return '"true" | "false"'
            case "null":
                return '"null"'

    def _scalar(self, schema: Keywords, build: Callable[[Keywords], str]) -> str:
        if self.document.exact:
            return build(schema)
        for loose in _ever_looser(schema):
            try:
                return build(loose)
            except TooLarge:
                raise
            except Unsupported:
                continue
        return build(Keywords())

    def _enum(self, values: list[Any]) -> str:
        if not self._quote:
            return self._one_of([json.dumps(value, ensure_ascii=False) for value in values])
        strings = [value for value in values if isinstance(value, str)]
        others = [self._with_quote(value) for value in values if not isinstance(value, str)]
        quoted = [self._quoted(strings)] if strings else []
        return " | ".join(quoted + ([self._one_of(others)] if others else []))

    def _quoted(self, texts: Sequence[str]) -> str:
        return f"{literal(self._quote)} {self._one_of([text + self._quote for text in texts])}"

    def _one_of(self, texts: list[str]) -> str:
        return literal(*texts) if len(texts) == 1 else self._rules.lexeme(" | ".join(map(literal, texts)))

    def _with_quote(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ",".join(f"{key}:{self._with_quote(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ",".join(map(self._with_quote, value)) + "]"
        return f"{self._quote}{value}{self._quote}" if isinstance(value, str) else json.dumps(value)

    def _object(self, schema: Keywords) -> str:
        def member(names: Sequence[str], value: Schema) -> str:
            return f"{self._key(names, schema)} {_COLON} {self.rule(value)}"

        if not self.document.exact and schema.properties == {} and schema.additional_properties is None:
            # A tool with nothing listed takes no arguments; an argument with nothing listed takes anything.
            schema = schema if schema in self.document.alternatives(self.document.root) else Keywords()
        return self.members(schema, member, _COMMA)

    def _key(self, names: Sequence[str], schema: Keywords) -> str:
        if names and not self._quote:
            return self._one_of([json.dumps(name, ensure_ascii=False) for name in names])
        if names:
            quoted = self._quoted(names)
            bare = [name for name in names if re.fullmatch(_BARE_KEY, name)]
            return f"({self._one_of(bare)} | {quoted})" if bare else quoted
        if not self._quote:
            # A loosened schema can have lost its type.
            keys = self.document.alternatives({"allOf": [{"type": "string"}, schema.property_names]})
            strings = [key for key in keys if key.types == ["string"]] or [Keywords(type="string")]
            return self._rules.either([self.branch(key) for key in strings])
        if schema.property_names not in _ANY_NAMES:
            self.document.cannot("`propertyNames` is not supported in this model's tool calls")
        return f"({regex(_BARE_KEY)} | {literal(self._quote)} {self._rules.through(self._quote)})"

    def _array(self, schema: Keywords) -> str:
        if isinstance(schema.items, list):
            first, rest = schema.items, schema.additional_items
        else:
            first, rest = schema.prefix_items, schema.items
        most = schema.max_items
        # Items after a tuple's own are hardly ever meant, unless they are described or needed.
        if rest is False or (first and rest is True and schema.min_items <= len(first)):
            most, rest = len(first) if most is None else min(most, len(first)), True
        if schema.unique_items and (most is None or most > 1):
            self.document.cannot("`uniqueItems` is not supported")
        leading = [self.rule(item) for item in first[:most]]
        return self._list(leading, self.rule(rest), _COMMA, schema.min_items, most, "Items")

    def _list(
        self, leading: list[str], item: str, separator: str, least: int, most: int | None, noun: str
    ) -> str:
        if most is not None and least > most:
            self.document.cannot(f"`min{noun}` is greater than `max{noun}` or the schema allows")
            least = 0
        if most == 0:
            return EMPTY
        written = leading or [item]
        body = f" {separator} ".join(written)
        if most != len(written):
            more = "" if most is None or most > _MORE_THAN_ANY_REPLY else most - len(written)
            body += (
                f" ({separator} {item}){{{max(0, min(least, _MORE_THAN_ANY_REPLY) - len(written))},{more}}}"
            )
        return body if least or leading else f"({body})?"


def _ever_looser(schema: Keywords) -> Iterator[Keywords]:
    yield schema
    yield replace(schema, format=None)
    yield replace(schema, pattern=None, multiple_of=None)
    yield replace(schema, format=None, pattern=None, multiple_of=None)


def properties(schema: Keywords) -> dict[str, Schema]:
    """Those that may be written: the listed ones, and required ones that are not listed."""
    others = True if schema.additional_properties is None else schema.additional_properties
    listed = dict(schema.properties or {})
    listed |= {name: others for name in schema.required if name not in listed}
    return {name: value for name, value in listed.items() if value is not False or name in schema.required}
