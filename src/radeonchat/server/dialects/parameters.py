"""Reads parameters by one policy. Those that we know work. Those that ask for an answer that we cannot give
are refused by name. Any other is accepted and noted, since a client's user cannot change what it sends."""

import difflib
import re
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from radeonchat.base.findings import failure
from radeonchat.server.dialects.dialect import Note
from radeonchat.server.dialects.wire import Json
from radeonchat.server.errors import unsupported
from radeonchat.server.http.bodies import parse_object

T = TypeVar("T")
S = TypeVar("S", bound=Struct)

_Share = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
Factor = Annotated[float, Meta(ge=0, le=10)]
Alternatives = Annotated[int, Meta(ge=0, le=20)]
ToolName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,128}\Z")]
_Stop = Annotated[str, Meta(max_length=256)]
Stops = _Stop | Annotated[list[_Stop | None], Meta(max_length=64)]

# Refused unless they have the value given here. None stands for any that is empty, zero or false.
_CANNOT_HONOUR: dict[str, Any] = {
    # Other kinds of answer
    "n": 1, "n_cmpl": 1, "best_of": 1, "use_beam_search": None, "modalities": ["text"], "audio": None,
    "n_probs": None, "prompt_logprobs": None, "echo": None, "suffix": None,
    # Constraints
    "grammar": None, "guided_json": None, "guided_regex": None, "guided_choice": None, "guided_grammar": None,
    "regex": None, "ebnf": None, "structured_outputs": None, "min_tokens": None, "ignore_eos": None,
    "stop_token_ids": None, "bad_words": None, "allowed_token_ids": None,
    # What the model would have to be given
    "functions": None, "web_search_options": False, "mcp_servers": None,
    "container": None, "documents": None, "lora": None, "chat_template": None, "template": None,
    "input_prefix": None, "input_suffix": None, "prompt": None, "messages": None, "tools": None,
    "images": None,
    # What a server would have to have kept
    "previous_response_id": None, "conversation": None, "thread": None, "context": None, "background": None,
}  # fmt: skip
_NOT_MISSPELT = frozenset({"models"})
_MAX_UNKNOWN = 32


class Sampled(Struct, kw_only=True):
    """The fields of `Sampling`, under the names that every dialect has for them."""

    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: _Share | None = None
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] | None = None
    min_p: _Share | None = None
    repeat_penalty: Factor | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None
    seed: int | None = None


def read_parameters(body: bytes, kind: type[S], note: Note) -> S:
    return read_fields(parse_object(body), kind, note)


def read_fields(fields: Json, kind: type[S], note: Note, place: str = "") -> S:
    """`null` means the default."""
    given = {name: value for name, value in fields.items() if value is not None}
    known = kind.__struct_encode_fields__
    unknown = [name for name in given if name not in known]
    for name in unknown:
        usual = _CANNOT_HONOUR.get(name)
        if name in _CANNOT_HONOUR and (given[name] if usual is None else given[name] != usual):
            only = f" except as {msgspec.json.encode(usual).decode()}" if usual else ""
            raise unsupported(_inside(place, name), f"is not supported{only}")
    shown = [name[:40] for name in unknown[:_MAX_UNKNOWN]]
    for name in shown:
        if name not in _NOT_MISSPELT and (meant := difflib.get_close_matches(name, known, 1, cutoff=0.92)):
            raise unsupported(_inside(place, name), f"looks like a misspelling of `{meant[0]}`")
    if shown:
        note(f"Not used: {', '.join(_inside(place, name) for name in shown)}.")
    return converted(given, kind, place)


def converted(value: object, kind: type[T], place: str) -> T:
    """A value that is not of its kind is refused under its full name."""
    try:
        return msgspec.convert(value, kind, strict=False, str_keys=True)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).rpartition(" - at ")
        if problem and (path := re.search(r"`\$([^`]*)`", where)):
            param = (place + path[1]).lstrip(".")
        else:
            missing = re.search(r"required field `([^`]+)`", problem := str(error))
            param = _inside(place, missing[1]) if missing else place
        raise failure("invalid_value", f"`{param}`: {problem[:300]}.", param=param) from error


def _inside(place: str, name: str) -> str:
    return f"{place}.{name}" if place else name
