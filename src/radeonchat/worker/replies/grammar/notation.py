"""How values are written: as JSON, or with strings left unescaped, as some formats of tool calls have it."""

import json
from typing import Any

from msgspec import Struct

from radeonchat.worker.replies.grammar.keywords import Keywords
from radeonchat.worker.replies.grammar.languages import (
    ANY,
    complement,
    intersect,
    of_length,
    ranges_of,
    without,
)
from radeonchat.worker.replies.grammar.patterns import FORMATS, matching
from radeonchat.worker.replies.grammar.rules import Ranges, Rules, Unsupported, literal, one_of

_ESCAPED = '"\\\b\f\n\r\t'
_UNESCAPED = complement([(0, 0x1F), *ranges_of('"\\')])
_HEX = "[0-9a-fA-F]"
# A surrogate only as half of a pair: strict readers refuse a lone one.
_CODE = (
    rf'"\\u" ([0-9a-cefA-CEF] {_HEX}{{3}} | [dD] [0-7] {_HEX}{{2}}'
    rf' | [dD] [89abAB] {_HEX}{{2}} "\\u" [dD] [c-fC-F] {_HEX}{{2}})'
)
# Counting further while also watching for the end of an unescaped string takes too many states.
_MAX_COUNTED = 500


class Notation(Struct, frozen=True):
    quote: str = '"'
    raw_until: str = ""  # if set, strings have no escapes and cannot hold this text
    bare_keys: bool = False

    @property
    def nested(self) -> "Notation":
        """Unquoted strings work only at the top; inside an array or an object, JSON takes over."""
        return self if self.quote else JSON

    def spell(self, value: Any) -> str:
        if isinstance(value, str) and self.raw_until:
            return f"{self.quote}{value}{self.quote}"
        if self.bare_keys and isinstance(value, dict):
            return "{" + ",".join(f"{key}:{self.spell(item)}" for key, item in value.items()) + "}"
        if self.bare_keys and isinstance(value, list):
            return "[" + ",".join(map(self.spell, value)) + "]"
        return json.dumps(value, ensure_ascii=False)


JSON = Notation()


def string_rule(rules: Rules, schema: Keywords, notation: Notation) -> str:
    least, most = schema.min_length, schema.max_length
    if most is not None and least > most:
        raise Unsupported("`minLength` is greater than `maxLength`")
    if schema.format not in (None, "password", *FORMATS):
        raise Unsupported(f"`format` {schema.format} is not supported")
    patterns = {} if schema.pattern is None else {"pattern": schema.pattern}
    if schema.format in FORMATS:
        patterns["format"] = f"^({FORMATS[schema.format]})$"
    spell = one_of if notation.raw_until else _in_json
    if patterns or (notation.raw_until and max(least, most or 0) <= _MAX_COUNTED):
        try:
            language = of_length(least, most)
            for pattern in patterns.values():
                language &= matching(pattern)
            body = (language & without([notation.raw_until]) if notation.raw_until else language).rule(
                rules, spell
            )
        except Unsupported as error:
            named = [*patterns, *["minLength"] * bool(least), *["maxLength"] * (most is not None)]
            raise Unsupported(f"`{'` with `'.join(named) or 'type'}`: {error}") from error
    else:
        body = rules.repeat(spell(ANY), least, most)
    return rules.add(f"{literal(notation.quote)} {body} {literal(notation.quote)}")


def _in_json(ranges: Ranges) -> str:
    """One of these characters inside a JSON string."""
    plain = intersect(ranges, _UNESCAPED)
    escapes = [literal(json.dumps(c)[1:-1]) for c in _ESCAPED if intersect(ranges, ranges_of(c))]
    if ranges == ANY:
        escapes += [literal("\\/"), _CODE]
    elif not plain and not escapes:
        escapes.append(literal(json.dumps(chr(ranges[0][0]))[1:-1]))
    return " | ".join([one_of(plain), *escapes] if plain else escapes)
