"""Reads tool calls as they are written, and gives their arguments as JSON whatever the format."""

import json
import math
import re
import secrets
import string
from collections.abc import Callable, Generator, Iterable, Mapping
from itertools import groupby
from typing import TypeVar

from msgspec.structs import replace

from radeonchat.inference import CallDelta, ToolCall
from radeonchat.worker.replies.calls.formats import UNLISTED_NAME, Tagged, ToolFormat, layout
from radeonchat.worker.replies.grammar.keywords import type_of
from radeonchat.worker.replies.markers import Markers

T = TypeVar("T")
Reading = Generator[None, None, T]  # yields whenever it needs more text
# For a tool's name: the types of each listed argument, and under None those of any other.
ArgumentTypes = Callable[[str], Mapping[str | None, set[str]]]

_ID_LENGTH = 9  # Mistral's templates take nothing else
_STRUCTURE = Markers('"{}[]')
_IN_STRING = Markers(['"', '\\"', "\\\\"])
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_LONGEST_SCALAR = 48


class CallReader:
    def __init__(self, form: ToolFormat, names: Iterable[str], argument_types: ArgumentTypes) -> None:
        self._form, self._names, self._argument_types = form, list(names), argument_types
        self.calls: list[ToolCall] = []  # the complete ones
        self._text = ""
        self._begun = 0
        self._arguments: list[str] = []
        self._deltas: list[CallDelta] = []
        self._reading = self._read_calls()

    def feed(self, text: str) -> tuple[CallDelta, ...]:
        self._text += text
        next(self._reading)
        deltas, self._deltas = joined_calls(self._deltas), []
        return deltas

    def _read_calls(self) -> Reading[None]:
        form = self._form
        # Only what follows a name shows that it is not the start of a longer one.
        follows = r"(?=\{)" if form.arguments is None else r"(?=\s*<)" if form.head.endswith("NAME") else ""
        head = layout(form.head, rf"(?<![\w-])(?P<name>{_any_of(self._names)})") + follows
        while True:
            name = (yield from self._take(head, anywhere=True))["name"]
            call_id = "".join(secrets.choice(string.ascii_letters + string.digits) for _ in range(_ID_LENGTH))
            self._deltas.append(CallDelta(self._begun, call_id, name))
            self._begun, self._arguments = self._begun + 1, []
            if form.arguments:
                yield from self._tagged(form.arguments, self._argument_types(name))
            else:
                yield from self._quoted_object() if form.quote else self._json()
            if _is_json_of(arguments := "".join(self._arguments), {"object"}):
                self.calls.append(ToolCall(call_id, name, arguments))

    def _json(self) -> Reading[None]:
        """An object, an array or a string."""
        depth = 0
        while True:
            marker = yield from self._copy_until(_STRUCTURE)
            self._write(marker)
            depth += (marker in "{[") - (marker in "}]")
            while marker == '"':
                self._write(inner := (yield from self._copy_until(_IN_STRING)))
                marker = "" if inner == '"' else marker
            if not depth:
                return

    def _quoted_object(self) -> Reading[None]:
        quote, depth = self._form.quote, 0
        bare = r"(?P<word>[^:,{}<\[\]\s][^:,{}<\[\]]*)(?=[:,}\]])"
        token = rf"\s*(?:(?P<sign>[{{}}\[\],:])|{re.escape(quote)}|{bare})"
        while True:
            found = yield from self._take(token)
            if sign := found["sign"]:
                self._write(sign + " " if sign in ",:" else sign)
                depth += (sign in "{[") - (sign in "}]")
            elif word := found["word"]:
                self._write(_string(word) if self._text.startswith(":") else word.strip())
            else:
                yield from self._unescaped(quote)
            if not depth:
                return

    def _tagged(self, tagged: Tagged, types: Mapping[str | None, set[str]]) -> Reading[None]:
        names = "|".join([*map(re.escape, filter(None, types)), UNLISTED_NAME])
        key = layout(f"(?:{tagged.separator})?{tagged.key}", f"(?P<key>{names})")
        lead = ""
        self._write("{")
        while name := (yield from self._take(rf"\s*?(?:{key}|{layout(self._form.tail)})"))["key"]:
            self._write(f"{lead}{_string(name)}: ")
            kinds, lead = types.get(name, types[None]), ", "
            yield from self._take("(?s)(?=.)")
            if self._text[0] in '{["' and not (tagged.end and "string" in kinds):
                yield from self._json()
                yield from self._take(re.escape(tagged.end), anywhere=True)
            elif tagged.end:
                yield from self._string_or_other(tagged.end, kinds - {"string"})
            else:
                scalar = (yield from self._take(r"[\w.+-]+(?=[^\w.+-])"))[0]
                self._write(_PYTHON_WORDS.get(scalar, scalar))
        self._write("}")

    def _string_or_other(self, end: str, others: set[str]) -> Reading[None]:
        """Only the schema can tell the number 5 from the string "5"."""
        could_nest = {"{": "object", "[": "array"}.get(self._text[:1]) in others
        longest = math.inf if could_nest else _LONGEST_SCALAR
        while others and end not in self._text and len(self._text) <= longest + len(end):
            yield
        text, ended, rest = self._text.partition(end)
        if ended and len(text) <= longest and _is_json_of(text := _PYTHON_WORDS.get(text, text), others):
            self._write(text)
            self._text = rest
        else:
            yield from self._unescaped(end)

    def _unescaped(self, end: str) -> Reading[None]:
        self._write('"')
        yield from self._copy_until(Markers([end]), lambda text: _string(text)[1:-1])
        self._write('"')

    def _take(self, pattern: str, *, anywhere: bool = False) -> Reading[re.Match[str]]:
        compiled = re.compile(pattern)
        while not (found := (compiled.search if anywhere else compiled.match)(self._text)):
            yield
        self._text = self._text[found.end() :]
        return found

    def _copy_until(self, markers: Markers, spell: Callable[[str], str] = str) -> Reading[str]:
        while True:
            before, marker, self._text = markers.partition(self._text)
            self._write(spell(before))
            if marker:
                return marker
            yield

    def _write(self, text: str) -> None:
        if text:
            self._arguments.append(text)
            self._deltas.append(CallDelta(self._begun - 1, arguments=text))


def joined_calls(pieces: Iterable[CallDelta]) -> tuple[CallDelta, ...]:
    """One piece for each call. Clients read no more than that from one event."""
    runs = (list(run) for _, run in groupby(pieces, lambda piece: piece.index))
    return tuple(replace(run[0], arguments="".join(piece.arguments for piece in run)) for run in runs)


def _any_of(names: Iterable[str]) -> str:
    return "|".join(map(re.escape, sorted(names, key=len, reverse=True)))


def _string(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _is_json_of(text: str, kinds: set[str]) -> bool:
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        return False
    return type_of(value) in kinds or (type_of(value) == "integer" and "number" in kinds)
