"""Decides which old turns leave a prompt that has outgrown the context."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from msgspec import Struct

from radeonchat.inference import Message

_PICTURE_AS_CHARACTERS = 2000
# No real text has this many characters to a token, so such a prompt need not be tokenized to be refused.
HOPELESS_CHARACTERS_PER_TOKEN = 64


def messages_to_drop(
    messages: Sequence[Message], limit: int, size_without: Callable[[tuple[int, ...]], int]
) -> tuple[int, ...]:
    """Oldest first: a turn's tool rounds, and then the rest of it. Pinned turns leave last.

    System messages, the last question and its latest round always stay.
    """
    order, stops = _leaving_order(messages, step=limit)
    lengths = [len(message.text) for message in messages]

    def fits(stop: int) -> bool:
        gone = tuple(sorted(order[:stop]))
        characters = sum(lengths) - sum(lengths[index] for index in gone)
        return characters <= limit * HOPELESS_CHARACTERS_PER_TOKEN and size_without(gone) <= limit

    if not order or fits(0):
        return ()
    return tuple(sorted(order[: stops[bisect_left(stops, True, hi=len(stops) - 1, key=fits)]]))


def _leaving_order(messages: Sequence[Message], step: int) -> tuple[list[int], list[int]]:
    """Message indexes in the order that they leave, and the lengths of that list at which to stop.

    Stops lie about `step` characters (a quarter of the context) apart and depend only on older text. The
    start of the prompt then stays the same for several turns, and with it the prompt cache.
    """
    *older, last = _turns(messages)
    units = [unit for turn in older for unit in turn.rounds + [turn.rest] * (not turn.pinned)]
    units += last.rounds[:-1]
    order: list[int] = []
    stops: list[int] = []
    characters = 0
    for unit in units:
        order += unit
        characters += sum(_weight(messages[index]) for index in unit)
        if characters >= step:
            stops.append(len(order))
            characters = 0
    for turn in older:
        if turn.pinned:
            stops.append(len(order))
            order += turn.rest
    return order, [*stops, len(order)]


class _Turn(Struct):
    """A question with all that follows it, as message indexes."""

    rounds: list[list[int]] = []  # calls with their results
    rest: list[int] = []
    pinned: bool = False


def _turns(messages: Sequence[Message]) -> list[_Turn]:
    turns = [_Turn()]
    for index, message in enumerate(messages):
        if message.role == "user":
            turns.append(_Turn())
        turn = turns[-1]
        turn.pinned |= message.pinned
        if message.tool_calls:
            turn.rounds.append([index])
        elif message.role != "system":
            (turn.rounds[-1] if message.role == "tool" and turn.rounds else turn.rest).append(index)
    return turns


def _weight(message: Message) -> int:
    arguments = sum(len(call.arguments) for call in message.tool_calls)
    return len(message.text) + arguments + len(message.images) * _PICTURE_AS_CHARACTERS
