"""What a template can show, found by rendering small conversations, and turns in the form that it reads."""

import json
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from radeonchat.worker.prompts.escaper import PICTURE
from radeonchat.worker.prompts.templates import sandbox
from radeonchat.worker.prompts.templates.turns import Call, Turn

_FIRST, _SECOND, _THIRD = "probe_one", "probe_two", "probe_three"
_QUESTION, _ANSWER = Turn("user", "Hi"), Turn("assistant", "Hello")
_PARAMETERS = {
    "type": "object",
    "properties": {"a": {"type": "string", "description": "A"}},
    "required": ["a"],
}
_TOOLS = {
    "tools": [{"type": "function", "function": {"name": "f", "description": "F", "parameters": _PARAMETERS}}]
}


def _round(*values: str, text: str = "", reasoning: str = "", result: str = "Done") -> list[Turn]:
    calls = tuple(Call(f"abcdefgh{index}", "f", {"a": value}) for index, value in enumerate(values))
    results = [Turn("tool", result, call_id=call.id, name="f") for call in calls]
    return [_QUESTION, Turn("assistant", text, reasoning, calls), *results]


class Traits:
    """Each is probed when first needed. None depends on a request, so a prompt's start never changes."""

    def __init__(self, source: str, bos_text: str, eos_text: str) -> None:
        self._source, self._tokens = source, {"bos_token": bos_text, "eos_token": eos_text}
        self._typed_content = self._empty_reasoning = self._text_arguments = False
        # Templates made for pictures may read only lists of parts.
        self._typed_content = not self._shows([Turn("user", _FIRST)], _FIRST)
        self._empty_reasoning = self.probe([_QUESTION, _ANSWER, _QUESTION]) is None
        if "tool_calls" in source and not self._shows(_round(_FIRST), _FIRST, variables=_TOOLS):
            self._text_arguments = True

    def render(self, turns: Sequence[Turn], variables: dict[str, Any]) -> str:
        messages = [self._as_message(turn) for turn in turns]
        return sandbox.render(
            self._source, {"add_generation_prompt": True} | variables | self._tokens | {"messages": messages}
        )

    def probe(self, turns: Sequence[Turn], variables: dict[str, Any] | None = None) -> str | None:
        """None if the template refuses."""
        try:
            return self.render(turns, variables or {})
        except sandbox.TemplateRefused:
            return None

    @cached_property
    def leaves_messages_out(self) -> bool:
        return _FIRST not in (self.probe([Turn("user", _FIRST)]) or _FIRST)

    @cached_property
    def shows_system(self) -> bool:
        """Mistral Nemo's writes it only if a question comes last, so a tool loop would lose it."""
        chat = [Turn("system", _FIRST), _QUESTION]
        return self._shows(chat, _FIRST) and _FIRST in (self.probe([*chat, _ANSWER]) or _FIRST)

    @cached_property
    def shows_later_system(self) -> bool:
        """In its place. Moved to the top, it would cost the whole prompt cache."""
        turns = [_QUESTION, Turn("assistant", _FIRST), Turn("system", _SECOND), Turn("user", _THIRD)]
        return self._shows([Turn("system", "Be kind."), *turns], _FIRST, _SECOND, _THIRD)

    @cached_property
    def shows_calls(self) -> bool:
        """With their results, and any picture in those."""
        return self._shows(
            _round(_FIRST, result=PICTURE + _SECOND), _FIRST, PICTURE + _SECOND, variables=_TOOLS
        )

    @cached_property
    def shows_several_calls(self) -> bool:
        return self._shows(_round(_FIRST, _SECOND), _FIRST, _SECOND, variables=_TOOLS)

    @cached_property
    def shows_text_with_calls(self) -> bool:
        return self._shows(_round("x", text=_FIRST), _FIRST, variables=_TOOLS)

    @cached_property
    def takes_text_and_reasoning_with_calls(self) -> bool:
        return self.probe(_round("x", text=_FIRST, reasoning=_SECOND), _TOOLS) is not None

    @cached_property
    def separators(self) -> list[str]:
        """What the template writes after a question, an answer and a result."""
        after_result = [*_round("x", result=_FIRST), Turn("assistant", _SECOND)] if self.shows_calls else []
        chats = (
            [Turn("user", _FIRST), Turn("assistant", _SECOND), _QUESTION],
            [_QUESTION, Turn("assistant", _FIRST), Turn("user", _SECOND)],
            after_result,
        )
        prompts = (
            self.probe(turns, _TOOLS if turns is after_result else {}) or "" for turns in chats if turns
        )
        return [prompt.partition(_FIRST)[2].partition(_SECOND)[0] for prompt in prompts]

    def _shows(self, turns: Sequence[Turn], *texts: str, variables: dict[str, Any] | None = None) -> bool:
        """Whether these texts reach the prompt, in this order."""
        prompt = self.probe(turns, variables) or ""
        places = [prompt.find(text) for text in texts]
        return min(places) >= 0 and places == sorted(places)

    def _as_message(self, turn: Turn) -> dict[str, Any]:
        parts = [{"type": "text", "text": turn.text}]
        message: dict[str, Any] = {"role": turn.role, "content": parts if self._typed_content else turn.text}
        if turn.reasoning and "[THINK]" in self._source and "'thinking'" in self._source:
            message["content"] = [{"type": "thinking", "thinking": turn.reasoning}, *parts]
        elif turn.reasoning or (turn.role == "assistant" and self._empty_reasoning):
            message |= dict.fromkeys(("reasoning_content", "reasoning", "thinking"), turn.reasoning)
        if turn.role == "tool":
            message |= {"tool_call_id": turn.call_id, "name": turn.name}
        if turn.calls:
            message["tool_calls"] = [self._as_call(call) for call in turn.calls]
        return message

    def _as_call(self, call: Call) -> dict[str, Any]:
        arguments = json.dumps(call.arguments, ensure_ascii=False) if self._text_arguments else call.arguments
        return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}
