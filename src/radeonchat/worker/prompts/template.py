"""Turns messages into a prompt with the model's own template, adapting them where the template insists."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.inference import Message, Request, Text
from radeonchat.worker.prompts import sandbox
from radeonchat.worker.prompts.escaper import PICTURE, PLACE

Turn = dict[str, Any]
_PROBE = "radeonchat-probe"


class ChatTemplate:
    def __init__(self, source: str, bos_text: str, eos_text: str, protect: Callable[[Any], Any]) -> None:
        self.source = source
        self._tokens = {"bos_token": bos_text, "eos_token": eos_text}
        self._protect = protect
        self._shows_system = self._shows([_turn("system", _PROBE), _turn("user", "Hi")]) is True
        if self._shows([_turn("user", _PROBE)]) is False:
            raise _unusable("it leaves the message out")

    def _shows(self, turns: list[Turn]) -> bool | None:
        """Whether the probe's text reaches the prompt; None if the template refuses these turns."""
        try:
            return _PROBE in self._render(turns, {})
        except sandbox.TemplateRefused:
            return None

    def render(self, request: Request, messages: Sequence[Message], *, mark_places: bool = False) -> str:
        variables: dict[str, Any] = {}
        if request.tools:
            variables["tools"] = self._protect(request.tools)
        if request.thinking is not None:
            variables |= {"enable_thinking": request.thinking, "thinking": request.thinking}
        if request.reasoning_effort:
            variables["reasoning_effort"] = self._protect(request.reasoning_effort)
        turns = [self._protect(_as_turn(m)) | {"content": self._content(m)} for m in messages]
        if mark_places:
            _mark_places(turns)
        if request.continue_last and messages[-1].role == "assistant":
            return self._reopen(turns[:-1], messages[-1], variables)
        return self._render_adapted(turns, variables)

    def _content(self, message: Message) -> str:
        content = ""
        # Neighbouring texts are guarded as one, or a special token could be spelled across them.
        for is_text, parts in groupby(message.parts, lambda part: isinstance(part, Text)):
            run = "".join(p.text if isinstance(p, Text) else PICTURE + p.sha256 + PICTURE for p in parts)
            content += self._protect(run) if is_text else run
        return content

    def _reopen(self, earlier: list[Turn], cut: Message, variables: dict[str, Any]) -> str:
        """The prompt up to the very end of a cut reply, without the marker that would close it."""
        written: str = self._protect(cut.text or cut.reasoning)
        last = _turn("assistant", PLACE) if cut.text else _turn("assistant", "") | _reasoning(PLACE)
        closed = self._render_adapted([*earlier, last], variables | {"add_generation_prompt": False})
        if written and PLACE in closed:
            return closed[: closed.index(PLACE)] + written
        opening = self._render_adapted(earlier, variables)
        return opening + written if cut.text or opening.rstrip().endswith("<think>") else opening

    def _render_adapted(self, turns: list[Turn], variables: dict[str, Any]) -> str:
        reason = ""
        for adapted in self._adaptations(turns):
            try:
                return self._render(adapted, variables)
            except sandbox.TemplateRefused as refusal:
                reason = str(refusal)
        raise _unusable(reason)

    def _adaptations(self, turns: list[Turn]) -> Iterator[list[Turn]]:
        if self._shows_system and all(turn["role"] != "system" for turn in turns[1:]):
            yield turns
        leading = 1 if self._shows_system else 0
        merged = _merge_neighbours(turns)
        plain = _merge_neighbours(merged[:leading] + [_system_as_user(turn) for turn in merged[leading:]])
        yield plain
        yield [_reasoning("") | turn if turn["role"] == "assistant" else turn for turn in plain]
        yield [_with_text_arguments(turn) for turn in plain]

    def _render(self, turns: list[Turn], variables: dict[str, Any]) -> str:
        try:
            everything = self._tokens | {"messages": turns, "add_generation_prompt": True} | variables
            return sandbox.render(self.source, everything)
        except sandbox.TemplateRanAway as error:
            raise _unusable(str(error)) from error


def _unusable(reason: str) -> RadeonChatError:
    title = f"This model's chat template cannot be used: {reason[:300].rstrip('.')}."
    return RadeonChatError(Finding("template_error", title, "Pick another template.", action="pick_template"))


def _turn(role: str, content: str) -> Turn:
    return {"role": role, "content": content}


def _reasoning(text: str) -> Turn:
    return {"reasoning_content": text, "thinking": text}


def _as_turn(message: Message) -> Turn:
    turn = _turn(message.role, message.text)
    if message.tool_call_id:
        turn["tool_call_id"] = message.tool_call_id
    if message.tool_calls:
        turn["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": _parse(call.arguments)},
            }
            for call in message.tool_calls
        ]
        # Only reasoning that led to a tool call is still needed. gpt-oss refuses it beside content.
        if message.reasoning and not message.text:
            turn |= _reasoning(message.reasoning)
    return turn


def _parse(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _with_text_arguments(turn: Turn) -> Turn:
    if "tool_calls" not in turn:
        return turn
    calls = [
        call
        | {
            "function": call["function"]
            | {"arguments": json.dumps(call["function"]["arguments"], ensure_ascii=False)}
        }
        for call in turn["tool_calls"]
    ]
    return turn | {"tool_calls": calls}


def _system_as_user(turn: Turn) -> Turn:
    return turn | {"role": "user"} if turn["role"] == "system" else turn


def _merge_neighbours(turns: list[Turn]) -> list[Turn]:
    merged: list[Turn] = []
    for turn in turns:
        if merged and merged[-1]["role"] == turn["role"] != "tool" and "tool_calls" not in merged[-1]:
            merged[-1] = turn | {"content": f"{merged[-1]['content']}\n\n{turn['content']}"}
        else:
            merged.append(turn)
    return merged


def _mark_places(turns: list[Turn]) -> None:
    """Marks where a later request may differ: the first and last question, the last results, the end."""
    roles = [turn["role"] for turn in turns]
    questions = [index for index, role in enumerate(roles) if role == "user"]
    results = [index for index, role in enumerate(roles) if role == "tool" != roles[index - 1]]
    for index in {*questions[:1], *questions[-1:], *results[-1:]}:
        turns[index]["content"] = re.sub(r"(?=\S)", PLACE, turns[index]["content"], count=1)
    if last := turns[-1]["content"].rstrip():
        turns[-1]["content"] = last + PLACE + turns[-1]["content"][len(last) :]
