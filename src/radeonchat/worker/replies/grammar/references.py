"""Flattens `$ref` and `allOf` into one set of keywords."""

from collections.abc import Callable, Hashable
from fractions import Fraction
from typing import Any, get_args
from urllib.parse import unquote

import msgspec

from radeonchat.worker.replies.grammar.keywords import (
    Keywords,
    Schema,
    Type,
    constraints,
    keywords,
    loosened,
    type_of,
)
from radeonchat.worker.replies.grammar.numbers import bounds
from radeonchat.worker.replies.grammar.rules import Rules, TooLarge, Unsupported

_LOWER_BOUNDS = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER_BOUNDS = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_COLLECTIONS = ("properties", "required", "enum", "type", "anyOf", "oneOf", "items", "prefixItems")


class Document:
    """One schema, and the scope of its references. Unless `exact`, what cannot be enforced is left out."""

    def __init__(self, root: Schema, rules: Rules, *, exact: bool) -> None:
        self.root, self.exact = root, exact
        self._rules = rules
        self._known: dict[bytes, list[Keywords]] = {}

    def cannot(self, reason: str) -> None:
        if self.exact:
            raise Unsupported(reason)

    def alternatives(self, schema: Schema) -> list[Keywords]:
        """Flat schemas, of which a value must fit one."""
        if (key := msgspec.json.encode(schema)) not in self._known:
            self._known[key] = self._alternatives(schema)
        return self._known[key]

    def _alternatives(self, schema: Schema) -> list[Keywords]:
        try:
            return self._branches(self._flatten(schema))
        except Unsupported as error:
            if self.exact or isinstance(error, TooLarge):
                raise
            kind = schema.get("type") if isinstance(schema, dict) else None
            return [Keywords(type=kind if kind in get_args(Type) else None)]

    def _flatten(self, schema: Schema) -> Keywords:
        flat = self._merged(schema, ())
        if "enum" in flat:
            self._rules.spend(len(flat["enum"]))
            rest = keywords({name: value for name, value in flat.items() if name != "enum"})
            flat["enum"] = [value for value in flat["enum"] if _fits(value, rest, self.cannot)]
            if not flat["enum"]:
                raise Unsupported("no value of `enum` or `const` fits")
        return keywords(flat)

    def _branches(self, schema: Keywords, depth: int = 0) -> list[Keywords]:
        """The alternatives of `anyOf` and `oneOf`, each with the keywords that stand beside them."""
        if not (choices := schema.any_of or schema.one_of):
            return [schema]
        if depth > 32:
            raise Unsupported("`anyOf` or `oneOf` refers to itself")
        rest = _as_schema(schema, leaving_out="anyOf" if schema.any_of else "oneOf")
        groups = [self._branches(self._flatten({"allOf": [rest, choice]}), depth + 1) for choice in choices]
        if self.exact and not schema.any_of:
            self._rules.spend(sum(map(len, groups)) ** 2 // 4)
            pairs = ((a, b) for i in groups for j in groups if i is not j for a in i for b in j)
            if not all(self._excludes(written, other) for written, other in pairs):
                raise Unsupported("the alternatives of `oneOf` may overlap (use `anyOf`)")
        return [branch for group in groups for branch in group]

    def _excludes(self, written: Keywords, other: Keywords, *, nested: bool = False) -> bool:
        """Whether nothing that the grammar writes for one schema can fit the other."""
        if written.enum is not None and other.enum is not None:
            return not _shared(written.enum, other.enum)
        if (other.type or other.enum) and not _widened(written.types) & _widened(other.types):
            return True
        if nested or written.types != ["object"] or written.properties is None:
            return False
        if any(name not in written.properties and name not in written.required for name in other.required):
            return True
        theirs = other.properties or {}
        shared = [name for name in written.required if name in written.properties and name in theirs]
        return any(
            self._excludes(self._flatten(written.properties[name]), self._flatten(theirs[name]), nested=True)
            for name in shared
        )

    def _merged(self, schema: Schema, path: tuple[str, ...]) -> dict[str, Any]:
        self._rules.spend(1 + _cost(schema))
        merged = constraints(schema if self.exact else loosened(schema))
        parts = [self._merged(part, path) for part in merged.pop("allOf", [])]
        if (reference := merged.pop("$ref", None)) is not None:
            if reference in path:
                raise Unsupported(f"`$ref` {reference} refers to itself")
            parts.append(self._merged(self._target(reference), (*path, reference)))
        match schema:
            # Pydantic cannot read a union without its tag, even where a default keeps that out of `required`.
            case {"discriminator": {"propertyName": str(tag)}} if merged.keys() & {"oneOf", "anyOf"}:
                parts.append({"required": [tag]})
        for part in parts:
            merged = _merge(merged, part, self.cannot)
            self._rules.spend(_cost(merged))
        return merged

    def _target(self, reference: str) -> Schema:
        start, *steps = unquote(reference).split("/")
        target: Any = self.root if start == "#" else None
        for step in steps:
            if isinstance(target, list) and step.isdecimal() and len(step) < 10 and int(step) < len(target):
                target = target[int(step)]
            else:
                key = step.replace("~1", "/").replace("~0", "~")
                target = target.get(key) if isinstance(target, dict) else None
        if not isinstance(target, dict | bool):
            raise Unsupported(f"`$ref` {reference} points at no part of this schema")
        return target


def _cost(schema: Schema) -> int:
    """Of copying it, in rules. References can make that happen many times."""
    if not isinstance(schema, dict):
        return 0
    sizes = (len(schema[name]) for name in _COLLECTIONS if isinstance(schema.get(name), list | dict))
    return (len(schema) + sum(sizes)) // 20


def _as_schema(schema: Keywords, leaving_out: str) -> dict[str, Any]:
    given = msgspec.to_builtins(schema)
    return {name: value for name, value in given.items() if name != leaving_out}


def _widened(types: list[Any]) -> set[str]:
    return {"number" if name == "integer" else name for name in types}


def _shared(these: list[Any], those: list[Any]) -> list[Any]:
    theirs = set(map(_identity, those))
    return [value for value in these if _identity(value) in theirs]


def _identity(value: Any) -> Hashable:
    """Equal where JSON Schema calls values equal: 1 is 1.0, but unlike in Python it is not true."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    return ("array", *map(_identity, value)) if isinstance(value, list) else (isinstance(value, bool), value)


def _merge(these: dict[str, Any], those: dict[str, Any], cannot: Callable[[str], None]) -> dict[str, Any]:
    merged = these | those
    for one, other in ((these, those), (those, these)):
        # These keywords cover what their own schema does not list, so merging would loosen them.
        for rest, listed in (("additionalProperties", "properties"), ("items", "prefixItems")):
            if one.get(rest, True) is not True and any(
                k not in one.get(listed, ()) for k in other.get(listed, ())
            ):
                cannot(f"`allOf` or `$ref` cannot combine `{rest}` with further `{listed}`")
    for name in these.keys() & those.keys():
        a, b = these[name], those[name]
        if name in _LOWER_BOUNDS or name in _UPPER_BOUNDS:
            merged[name] = max(a, b) if name in _LOWER_BOUNDS else min(a, b)
        elif name == "required":
            merged[name] = list(dict.fromkeys(a + b))
        elif name == "properties":
            merged[name] = a | b | {key: {"allOf": [a[key], b[key]]} for key in a if key in b}
        elif name == "enum":
            merged[name] = _shared(a, b)
        elif name == "type":
            a, b = ([t] if isinstance(t, str) else t for t in (a, b))
            both = [t for t in dict.fromkeys(a + b) if _has_type(t, a) and _has_type(t, b)]
            if not both:
                raise Unsupported("no value has each `type` that is asked for")
            merged[name] = both
        elif a != b:
            cannot(f"`allOf`, `anyOf` or `$ref` cannot combine two different `{name}`")
    return merged


def _has_type(name: str, types: list[Any]) -> bool:
    return name in types or (name == "integer" and "number" in types)


def _fits(value: Any, schema: Keywords, cannot: Callable[[str], None]) -> bool:
    """Whether a value of an `enum` fits the keywords beside it."""
    kind = type_of(value)
    if schema.type is not None and not _has_type(kind, schema.types):
        return False
    if kind == "string":
        if schema.pattern or schema.format:
            cannot("`pattern` and `format` are not supported beside `enum` or `const`")
        return schema.min_length <= len(value) and (
            schema.max_length is None or len(value) <= schema.max_length
        )
    if kind in ("integer", "number") and schema != Keywords(type=schema.type):
        (low, high), number = bounds(schema), Fraction(str(value))
        return low <= number <= high and not (
            schema.multiple_of and number % Fraction(str(schema.multiple_of))
        )
    if kind in ("object", "array") and msgspec.structs.replace(schema, type=None) != Keywords():
        cannot(f"an {kind} in `enum` or `const` cannot have other keywords beside it")
    return True
