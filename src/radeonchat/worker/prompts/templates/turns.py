"""A conversation on its way to a template: text alone, already escaped, with every call beside its result."""

import hashlib
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, groupby
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.inference import Message, Role, Text
from radeonchat.worker.prompts.escaper import PICTURE, PLACE

Protect = Callable[[Any], Any]

_NO_RESULT = "No result was given."
_MAX_ARGUMENT_DEPTH = 64  # templates write values out by recursion
_PLAIN_ID = re.compile("[A-Za-z0-9]{9}")  # Mistral's templates take nothing else


class Call(Struct, frozen=True):
    id: str
    name: str
    arguments: dict[str, Any]


class Turn(Struct, frozen=True):
    role: Role
    text: str
    reasoning: str = ""
    calls: tuple[Call, ...] = ()
    call_id: str = ""  # of a result
    name: str = ""  # of the tool that gave a result


def as_turn(message: Message, protect: Protect) -> Turn:
    text = ""
    # Neighbouring texts are escaped as one, or a special token could be spelled across them.
    for is_text, parts in groupby(message.parts, lambda part: isinstance(part, Text)):
        run = "".join(
            part.text if isinstance(part, Text) else PICTURE + part.sha256 + PICTURE for part in parts
        )
        text += protect(run) if is_text else run
    calls = tuple(Call(c.id, protect(c.name), protect(_arguments(c.arguments))) for c in message.tool_calls)
    return Turn(message.role, text, protect(message.reasoning), calls, message.tool_call_id)


def _arguments(text: str) -> dict[str, Any]:
    with suppress(msgspec.DecodeError, RecursionError):
        arguments = msgspec.json.decode(text.strip() or "{}", type=dict[str, Any])
        if _is_within(arguments, _MAX_ARGUMENT_DEPTH):
            return arguments
    return {"unreadable_arguments": text}


def _is_within(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return True
    items = value.values() if isinstance(value, dict) else value
    return depth > 0 and all(_is_within(item, depth - 1) for item in items)


def as_user_text(result: Turn) -> Turn:
    return Turn("user", f"<tool_response>\n{result.text}\n</tool_response>")


def paired(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Each call gets a plain id and one result, in order. A result that answers no call becomes user text."""
    ids: set[str] = set()
    for asking, results in _rounds(turns):
        answers = [
            Turn("tool", _take_result(call, results), call_id=_plain_id(call.id, ids), name=call.name)
            for call in asking.calls
        ]
        calls = tuple(
            replace(call, id=answer.call_id) for call, answer in zip(asking.calls, answers, strict=True)
        )
        if asking.text or asking.reasoning or calls or asking.role == "user":
            yield replace(asking, calls=calls)
        yield from answers
        yield from map(as_user_text, results)


def _rounds(turns: Sequence[Turn]) -> list[tuple[Turn, list[Turn]]]:
    """Every turn with the results that follow it. Calls that came in a message each are put into one."""
    rounds: list[tuple[Turn, list[Turn]]] = [(Turn("assistant", ""), [])]
    for turn in turns:
        last, results = rounds[-1]
        if turn.role == "tool":
            results.append(turn)
        elif turn.calls and last.role == "assistant" and not results:
            text, reasoning = joined(last.text, turn.text), joined(last.reasoning, turn.reasoning)
            rounds[-1] = Turn("assistant", text, reasoning, last.calls + turn.calls), results
        else:
            rounds.append((turn, []))
    return rounds


def _take_result(call: Call, results: list[Turn]) -> str:
    # Some clients give no ids, and then the order says which is which.
    same_id = (index for index, result in enumerate(results) if result.call_id == call.id)
    no_id = (index for index, result in enumerate(results) if not (result.call_id and call.id))
    found = next(chain(same_id, no_id), None)
    return _NO_RESULT if found is None else results.pop(found).text


def _plain_id(given: str, taken: set[str]) -> str:
    plain = given
    while plain in taken or not _PLAIN_ID.fullmatch(plain):
        plain = hashlib.sha256(f"{len(taken)} {plain}".encode()).hexdigest()[:9]
    taken.add(plain)
    return plain


def joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def with_places(turns: Sequence[Turn]) -> list[Turn]:
    """Marks where a later request may differ: the first and last question, the last results, the end."""
    marked, roles = list(turns), [turn.role for turn in turns]
    questions = [index for index, role in enumerate(roles) if role == "user"]
    results = [index for index, role in enumerate(roles) if role == "tool" != roles[index - 1]]
    for index in {*questions[:1], *questions[-1:], *results[-1:]}:
        marked[index] = replace(turns[index], text=re.sub(r"(?=\S)", PLACE, turns[index].text, count=1))
    if last := marked[-1].text.rstrip():
        marked[-1] = replace(marked[-1], text=last + PLACE + marked[-1].text[len(last) :])
    return marked
