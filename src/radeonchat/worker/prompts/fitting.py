"""Decides which old turns leave a prompt that has outgrown the context."""

from bisect import bisect_left
from collections.abc import Callable, Sequence

from radeonchat.inference import Message

_ROOM_FOR_REPLY = 1024
# No real text has this many characters to a token, so such a prompt need not be tokenized to be refused.
HOPELESS_CHARACTERS_PER_TOKEN = 64


def prompt_limit(context: int, max_tokens: int | None) -> int:
    return context - min(max_tokens or _ROOM_FOR_REPLY, _ROOM_FOR_REPLY, context // 4)


def messages_to_drop(
    messages: Sequence[Message], limit: int, size_without: Callable[[tuple[int, ...]], int]
) -> tuple[int, ...]:
    """Whole turns, oldest first and pinned ones last. The system prompt and the last turn always stay."""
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
    turns: list[list[int]] = []
    for index, message in enumerate(messages):
        if message.role == "user" or (not turns and message.role != "system"):
            turns.append([])
        if message.role != "system":
            turns[-1].append(index)
    pinned = [turn for turn in turns[:-1] if any(messages[index].pinned for index in turn)]
    order: list[int] = []
    stops: list[int] = []
    characters = 0
    for turn in turns[:-1]:
        if turn not in pinned:
            order += turn
            characters += sum(len(messages[index].text) for index in turn)
            if characters >= step:
                stops.append(len(order))
                characters = 0
    for turn in pinned:
        stops.append(len(order))
        order += turn
    return order, [*stops, len(order)]
