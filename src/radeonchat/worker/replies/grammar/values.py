"""Rules for the values that a schema admits."""

from collections.abc import Callable, Iterator

import msgspec

from radeonchat.worker.replies.grammar.keywords import Keywords, Schema, Type
from radeonchat.worker.replies.grammar.notation import JSON, Notation, string_rule
from radeonchat.worker.replies.grammar.numbers import number_rule
from radeonchat.worker.replies.grammar.references import Document
from radeonchat.worker.replies.grammar.rules import EMPTY, Rules, Unsupported, literal

# Bounded, or a model that is short of ideas writes white space for ever.
SPACE = r'(" " | "\n" [ \t]{0,24})?'
_MAX_UNORDERED = 7
# Optional properties are skipped in strides, as the engine follows at most 256 rules without a character.
_STRIDE = 64


class Values:
    """With `any_order`, an object of few properties may list them as the model likes."""

    def __init__(self, rules: Rules, root: Schema, *, any_order: bool = False) -> None:
        self.root = root
        self._rules = rules
        self._document = Document(root, rules)
        self._any_order = any_order
        self._names: dict[tuple[bytes, Notation], str] = {}
        self._space = rules.add(SPACE)
        self._comma = f'"," {self._space}'

    def branches(self, schema: Schema) -> list[Keywords]:
        return self._document.branches(self._document.flatten(schema))

    def rule(self, schema: Schema, notation: Notation = JSON) -> str:
        return self._rules.either([self._branch(branch, notation) for branch in self.branches(schema)])

    def members(self, schema: Keywords, member: Callable[[str, Schema], str], separator: str) -> str:
        """The listed properties of an object, and no others. `member` gives the rule for one."""
        listed = properties(schema)
        required = frozenset(i for i, name in enumerate(listed) if name in schema.required)
        if schema.property_names not in (True, {"type": "string"}) and listed:
            raise Unsupported("`propertyNames` is not supported beside `properties`")
        if schema.min_properties > len(required):
            raise Unsupported("`minProperties` is supported only up to the number of required properties")
        if schema.max_properties is not None and schema.max_properties < len(listed):
            raise Unsupported("`maxProperties` is supported only from the number of listed properties")
        rules = [self._rules.add(member(name, value)) for name, value in listed.items()]

        def in_any_order(seen: frozenset[int]) -> Iterator[tuple[str, frozenset[int]]]:
            lead = separator if seen else EMPTY
            return ((f"{lead} {rule}", seen | {i}) for i, rule in enumerate(rules) if i not in seen)

        def in_order(state: tuple[int, str]) -> Iterator[tuple[str, tuple[int, str]]]:
            first, lead = state
            end = min(first + (1 if first % _STRIDE else _STRIDE), len(rules))
            for index in range(first, end):
                yield f"{lead} {rules[index]}", (index + 1, separator)
                if index in required:
                    return
            if first < end:
                yield EMPTY, (end, lead)

        if self._any_order and len(rules) <= _MAX_UNORDERED:
            return self._rules.automaton([frozenset[int]()], in_any_order, required.issubset)
        return self._rules.automaton([(0, EMPTY)], in_order, lambda state: state[0] == len(rules))

    def _branch(self, schema: Keywords, notation: Notation) -> str:
        key = (msgspec.json.encode(schema), notation)
        self._rules.spend(len(key[0]) // 100)
        if key not in self._names:
            # Named before it is built, so that a schema can contain itself.
            self._names[key] = self._rules.reserve()
            if schema.enum is not None:
                alternatives = [literal(notation.spell(value)) for value in schema.enum]
            else:
                alternatives = [self._typed(kind, schema, notation) for kind in schema.types]
            self._rules.define(self._names[key], self._rules.either(alternatives))
        return self._names[key]

    def _typed(self, kind: Type, schema: Keywords, notation: Notation) -> str:
        match kind:
            case "object":
                return f'"{{" {self._space} {self._object(schema, notation.nested)} {self._space} "}}"'
            case "array":
                return f'"[" {self._space} {self._array(schema, notation.nested)} {self._space} "]"'
            case "string":
                return string_rule(self._rules, schema, notation)
            case "number" | "integer":
                return number_rule(self._rules, schema, integer=kind == "integer")
            case "boolean":
                return '("true" | "false")'
            case "null":
                return '"null"'

    def _object(self, schema: Keywords, notation: Notation) -> str:
        def member(name: str, value: Schema) -> str:
            key = literal(name if notation.bare_keys else notation.spell(name))
            return f'{key} ":" " "? {self.rule(value, notation)}'

        others = schema.additional_properties
        if properties(schema) or others is False or (schema.properties is not None and others is None):
            return self.members(schema, member, self._comma)
        if schema.min_properties > 1:
            raise Unsupported("`minProperties` above 1 is not supported, as keys could repeat")
        if not notation.bare_keys:
            key = self.rule({"allOf": [{"type": "string"}, schema.property_names]}, notation)
        elif schema.property_names in (True, {"type": "string"}):
            key = r"[^:,{}<\[\] \n] [^:,{}<\[\]\n]*"
        else:
            raise Unsupported("`propertyNames` is not supported in this model's tool calls")
        entry = f'{key} ":" " "? {self.rule(True if others is None else others, notation)}'
        return self._list([], entry, schema.min_properties, schema.max_properties, "Properties")

    def _array(self, schema: Keywords, notation: Notation) -> str:
        if isinstance(schema.items, list):
            first, rest = schema.items, schema.additional_items
        else:
            first, rest = schema.prefix_items, schema.items
        most = schema.max_items
        # Items after a tuple's own are hardly ever meant, unless they are described or needed.
        if rest is False or (first and rest is True and schema.min_items <= len(first)):
            most, rest = len(first) if most is None else min(most, len(first)), True
        if schema.unique_items and (most is None or most > 1):
            raise Unsupported("`uniqueItems` is not supported")
        leading = [self.rule(item, notation) for item in first[:most]]
        return self._list(leading, self.rule(rest, notation), schema.min_items, most, "Items")

    def _list(self, leading: list[str], item: str, least: int, most: int | None, noun: str) -> str:
        if most is not None and least > most:
            raise Unsupported(f"`min{noun}` is greater than `max{noun}` or the schema allows")
        if most == 0:
            return EMPTY
        written = leading or [item]
        more = self._rules.repeat(
            f"{self._comma} {item}",
            max(0, least - len(written)),
            None if most is None else most - len(written),
        )
        body = self._rules.add(f"{f' {self._comma} '.join(written)} {more}")
        return body if least or leading else f"{body}?"


def properties(schema: Keywords) -> dict[str, Schema]:
    """Those that may be written: the listed ones, and required ones that are not listed."""
    others = True if schema.additional_properties is None else schema.additional_properties
    listed = dict(schema.properties or {})
    listed |= {name: others for name in schema.required if name not in listed}
    return {name: value for name, value in listed.items() if value is not False or name in schema.required}
