"""Rules for strings: as JSON has them, or unescaped up to an end marker, as some formats of calls do."""

import re

from radeonchat.worker.replies.grammar.keywords import Keywords
from radeonchat.worker.replies.grammar.leaves import Undecided, json_leaf, require_valid
from radeonchat.worker.replies.grammar.rules import ANY_TEXT, Rules, Unsupported, literal, regex, without

_HEX = "[0-9a-fA-F]"
# A surrogate only as half of a pair: strict readers refuse a lone one.
_CODE = rf"[0-9a-cefA-CEF]{_HEX}{{3}}|[dD][0-7]{_HEX}{{2}}|[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}"
_QUOTE, _UNESCAPED = literal('"'), r'[^"\\\x00-\x1F]'
_CHARACTER = rf'({_UNESCAPED}|\\["\\/bfnrt]|\\u({_CODE}))'
_LONGER_THAN_ANY_REPLY = 2**26
# llguidance's own limits do not end its work on some far longer patterns. A list of words is harmless.
_MAX_PATTERN, _MAX_OPERATORS = 2**16, 4096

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
# llguidance has most of these too, but only inside JSON, and it takes 29 February in any year.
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
# What ECMAScript takes literally and Rust does not: a brace that counts nothing, and these in a class.
_ESCAPE_CLASS_OR_BRACE = re.compile(
    r"\\[pPu]\{\w*=?\w*\}|\\.|\[(?:\\.|[^\]\\])*\]|\{,(?=\d+\})|\{(?!\d+,?\d*\})", re.DOTALL
)
_SPELLINGS = {"{": r"\{", r"\0": r"\x00", r"\<": "<", r"\>": ">"}
_SPELLINGS |= {r"\A": "^", r"\Z": "$", "{,": "{0,"}  # Python's, which Pydantic passes on
_IN_CLASS = re.compile(r"(\\.)|(?!\A)[\[&~]", re.DOTALL)


def string_rule(rules: Rules, schema: Keywords, end: str = "", *, may_narrow: bool = False) -> str:
    """With an `end`, the text is unescaped, and the rule takes in that marker too.

    Where llguidance gives up on a pattern with lengths, `may_narrow` settles for text that needs no escape.
    """
    least, most = schema.min_length, schema.max_length
    if most is not None and least > most:
        raise Unsupported("`minLength` is greater than `maxLength`")
    if schema.format not in (None, "password", *FORMATS):
        raise Unsupported(f"`format` {schema.format} is not supported")
    pattern = schema.pattern or ""
    if len(pattern) > _MAX_PATTERN or sum(map(pattern.count, "?*+{([.\\")) > _MAX_OPERATORS:
        raise Unsupported("`pattern` is too long")
    most = None if most is None or most > _LONGER_THAN_ANY_REPLY else most
    count = f"{{{min(least, _LONGER_THAN_ANY_REPLY)},{'' if most is None else most}}}"
    patterns = {"pattern": _for_rust(pattern)} if pattern else {}
    if schema.format in FORMATS:
        patterns["format"] = f"^({FORMATS[schema.format]})$"
    if not patterns and not end:
        return rules.lexeme(regex(f'"{_CHARACTER}{count}"'))
    if not patterns and count == "{0,}":
        return rules.through(end)
    lengths = {
        name: n for name, n in {"minLength": least or None, "maxLength": most}.items() if n is not None
    }
    named = [*patterns, *lengths]
    found = list(map(_found, patterns.values()))
    if end:
        text = " & ".join([regex(f"(?s:.{count})"), *found, without([end])])
        require_valid(rules, f"TEXT\nTEXT: {text}", named)
        return rules.through(end, f"({text})")
    try:
        each = [{"pattern": each} for each in patterns.values()]
        return json_leaf(rules, {"type": "string", "allOf": each} | lengths, named)
    except Undecided:
        if not may_narrow:
            raise
    return rules.lexeme(f"{_QUOTE} ({' & '.join([regex(_UNESCAPED + count), *found])}) {_QUOTE}")


def _for_rust(pattern: str) -> str:
    def escaped(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return _IN_CLASS.sub(lambda inner: inner[1] or f"\\{inner[0]}", found[0])
        return _SPELLINGS.get(found[0], found[0])

    return _ESCAPE_CLASS_OR_BRACE.sub(escaped, pattern)


def _found(pattern: str) -> str:
    """Text in which the pattern is found. A side that has an anchor in any alternative is anchored in all."""
    bare = _ESCAPE_CLASS_OR_BRACE.sub("", pattern)
    return f"({'' if '^' in bare else ANY_TEXT} {regex(pattern)} {'' if '$' in bare else ANY_TEXT})"
