"""Reshapes a conversation for a template, losing no message.

Each step changes only the turns that need it, so a longer conversation still starts with the same prompt.
"""

import json
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from radeonchat.worker.prompts.templates.traits import Traits
from radeonchat.worker.prompts.templates.turns import Turn, as_user_text, joined

_FILLERS = {"user": Turn("user", "Go on."), "assistant": Turn("assistant", "OK.")}


def adaptations(turns: list[Turn], traits: Traits, *, spell_calls: bool) -> Iterator[list[Turn]]:
    """Of `paired` turns, the most faithful first."""
    if any(turn.calls for turn in turns):
        turns = _spelled_out(turns) if spell_calls or not traits.shows_calls else _fitted_calls(turns, traits)
    leading = next((index for index, turn in enumerate(turns) if turn.role != "system"), len(turns))
    system = _merged(turns[:leading]) if traits.shows_system else []
    rest = turns[leading:] if traits.shows_system else turns
    if any(turn.role == "system" for turn in rest):
        if traits.shows_system and traits.shows_later_system:
            yield system + rest
        rest = _without_system(rest)
    yield system + rest
    yield system + _alternating(rest)
    yield system + _alternating(_spelled_out(rest))
    yield _alternating(_without_system(system + _spelled_out(rest)))
    # Qwen 3.5's takes no tool's result for a question, and insists on one.
    yield [*system, *_FILLERS.values(), *_alternating(rest)]


def _fitted_calls(turns: list[Turn], traits: Traits) -> list[Turn]:
    fitted: list[Turn] = []
    waiting: list[Turn] = []  # calls that get a turn each, just before their result
    for turn in turns:
        if turn.calls and turn.text and not traits.shows_text_with_calls:
            fitted.append(Turn("assistant", turn.text))
            turn = replace(turn, text="")
        if turn.calls and turn.text and turn.reasoning and not traits.takes_text_and_reasoning_with_calls:
            turn = replace(turn, text="", reasoning=joined(turn.reasoning, turn.text))
        if len(turn.calls) > 1 and not traits.shows_several_calls:
            waiting = [Turn("assistant", "", calls=(call,)) for call in reversed(turn.calls[1:])]
            turn = replace(turn, calls=turn.calls[:1])
        fitted.append(turn)
        if turn.role == "tool" and waiting:
            fitted.append(waiting.pop())
    return fitted


def _spelled_out(turns: Iterable[Turn]) -> list[Turn]:
    """Calls and results as text, in the format that `tools.instructions` teaches."""
    spelled: list[Turn] = []
    follows_result = False
    for turn in turns:
        calls = [
            json.dumps({"name": c.name, "arguments": c.arguments}, ensure_ascii=False) for c in turn.calls
        ]
        text = "\n".join(filter(None, [turn.text, *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)]))
        if turn.role != "tool":
            spelled.append(Turn(turn.role, text, turn.reasoning))
        else:
            earlier = spelled.pop().text if follows_result else ""
            spelled.append(Turn("user", joined(earlier, as_user_text(turn).text)))
        follows_result = turn.role == "tool"
    return spelled


def _without_system(turns: Iterable[Turn]) -> list[Turn]:
    plain: list[Turn] = []
    was_system = False
    for turn in turns:
        # As a question after a result it would end the tool loop, and templates then drop its reasoning.
        last = plain[-1].role if plain else None
        if (turn.role == "system" and last in ("user", "tool")) or (
            was_system and turn.role == last == "user"
        ):
            plain[-1] = replace(plain[-1], text=joined(plain[-1].text, turn.text))
        else:
            plain.append(replace(turn, role="user") if turn.role == "system" else turn)
        was_system = turn.role == "system"
    return plain


def _merged(turns: Iterable[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1].role == turn.role != "tool" and not turn.calls:
            text, reasoning = joined(merged[-1].text, turn.text), joined(merged[-1].reasoning, turn.reasoning)
            merged[-1] = Turn(turn.role, text, reasoning)
        else:
            merged.append(turn)
    return merged


def _alternating(turns: Iterable[Turn]) -> list[Turn]:
    """Questions and answers take turns, a question first, with calls and their results between the two."""
    taking_turns: list[Turn] = []
    asked = False
    for turn in _merged(turn for turn in turns if turn.text or turn.calls or turn.role == "tool"):
        if (turn.role == "user") == asked:
            taking_turns.append(_FILLERS["assistant" if asked else "user"])
        taking_turns.append(turn)
        asked = turn.role != "assistant" or bool(turn.calls)
    return taking_turns or [_FILLERS["user"]]
