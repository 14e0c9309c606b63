"""Turns messages into a prompt with the model's own template, adapting them where the template insists."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.inference import Message, Request
from radeonchat.inference.reasoning import reasoning_variables
from radeonchat.worker.prompts.escaper import END
from radeonchat.worker.prompts.templates import sandbox, tools
from radeonchat.worker.prompts.templates.history import adaptations
from radeonchat.worker.prompts.templates.traits import Traits
from radeonchat.worker.prompts.templates.turns import Protect, Turn, as_turn, paired
from radeonchat.worker.replies.calls.formats import TAUGHT, tool_format
from radeonchat.worker.replies.framing import framing, left_open

_QUESTION = [Turn("user", "Hi")]
_TAG = re.compile(r"<[^<>\s]{1,40}>|\[/?[A-Z_]+\]")
# A sign of the template, a pattern in its prompts, and what goes there.
_REPAIRS = (
    # After a call that came with text, Gemma 4's closes the model's turn and never opens the next.
    ("<|turn>", r"(<turn\|>\n)(?!<\|turn>)", r"\1<|turn>model\n"),
    # Functionary's leaves it to the model to write that it speaks to all.
    (">>>all", r"(\n\n>>>)\Z", r"\1all\n"),
)
# Gemma 4's takes a tool's argument named `type` or `description` for a schema's keyword, and leaves it out.
_KEYWORD_TEST = "if key not in standard_keys"


class ChatTemplate:
    def __init__(self, source: str, bos_text: str, eos_text: str, protect: Protect) -> None:
        self._source, self._protect = source, protect
        self._is_taught = tool_format(source) is TAUGHT
        with _within_limits():
            mended = source.replace(_KEYWORD_TEST, f"{_KEYWORD_TEST} or value is mapping")
            self._traits = Traits(mended, bos_text, eos_text)
            if self._traits.leaves_messages_out:
                raise _unusable("it leaves the message out")

    def turns(self, messages: Sequence[Message]) -> list[Turn]:
        turns = (as_turn(message, self._protect) for message in messages)
        with _within_limits():
            return [self._defused(turn) if turn.role == "tool" else turn for turn in turns]

    def renderer(self, request: Request) -> Callable[[Sequence[Turn]], str]:
        """Gives the prompt for this request's turns, or for some of them."""
        with _within_limits():
            variables = self._variables(request)
        taught = tools.instructions(self._protect(request.tools)) if request.tools and self._is_taught else ""

        def render(turns: Sequence[Turn]) -> str:
            if taught:
                system = next(
                    (index for index, turn in enumerate(turns) if turn.role != "system"), len(turns)
                )
                turns = [*turns[:system], Turn("system", taught), *turns[system:]]
            with _within_limits():
                if request.continue_last and turns[-1].role == "assistant" and not turns[-1].calls:
                    return self._reopen(turns[:-1], turns[-1], variables)
                return self._render(turns, variables)

        return render

    def _variables(self, request: Request) -> dict[str, Any]:
        given: dict[str, Any] = self._protect(request.template_values)
        given = {
            name: value for name, value in given.items() if name not in ("tools", "add_generation_prompt")
        }
        variables = given | reasoning_variables(self._source, request.thinking, request.reasoning_effort)
        if request.reasoning_effort and self._traits.probe(_QUESTION, variables) is None:
            variables = given | reasoning_variables(self._source, request.thinking, None)
        if request.tools and not self._is_taught:
            variables["tools"] = self._protect(request.tools)
        return variables

    def _render(self, turns: Sequence[Turn], variables: dict[str, Any]) -> str:
        reason, tools_checked = "", "tools" not in variables
        for adapted in adaptations(list(paired(turns)), self._traits, spell_calls=self._is_taught):
            try:
                return self._repaired(self._traits.render(adapted, variables))
            except sandbox.TemplateRefused as refusal:
                reason = str(refusal)
            if (
                not tools_checked
                and (accepted := self._accepted_tools(variables["tools"])) != variables["tools"]
            ):
                variables["tools"] = accepted  # for this request's further renderings too
                return self._render(turns, variables)
            tools_checked = True
        raise _unusable(reason)

    def _repaired(self, prompt: str) -> str:
        for sign, pattern, replacement in _REPAIRS:
            if sign in self._source:
                prompt = re.sub(pattern, replacement, prompt)
        return prompt

    def _accepted_tools(self, offered: list[tools.Tool]) -> list[tools.Tool]:
        """Each tool in the first form that the template takes. If it takes none, the tool stays as it is."""

        def takes(some: list[tools.Tool]) -> bool:
            return self._traits.probe(_QUESTION, {"tools": some}) is not None

        if takes(offered):
            return offered
        return [next((form for form in tools.plainer_forms(tool) if takes([form])), tool) for tool in offered]

    def _reopen(self, earlier: Sequence[Turn], cut: Turn, variables: dict[str, Any]) -> str:
        """The prompt up to the very end of a cut reply, without the marker that would close it."""
        own = framing(self._source)
        last = replace(cut, text=END) if cut.text else replace(cut, reasoning=END)
        before, shown, _ = self._render(
            [*earlier, last], variables | {"add_generation_prompt": False}
        ).partition(END)
        if not (shown and (cut.text or (cut.reasoning and left_open(before, own)))):
            before = self._render(earlier, variables)
        if opened := left_open(before, own):
            return before + cut.reasoning + (f"{opened.closer}\n\n{cut.text}" if cut.text else "")
        if cut.reasoning and not cut.text and own.tags and not before.rstrip().endswith(own.tags[0].closer):
            return f"{before}{own.tags[0].opener}{own.tags[0].label}\n{cut.reasoning}"
        return before + cut.text

    def _defused(self, result: Turn) -> Turn:
        """A backslash breaks each marker with which the result could end itself and pose as a turn."""
        return replace(
            result, text=self._plain_markers.sub(lambda found: f"{found[0][0]}\\{found[0][1:]}", result.text)
        )

    @cached_property
    def _plain_markers(self) -> re.Pattern[str]:
        """Those that this model has no special token for. The others are escaped like any text."""
        separators = self._traits.separators
        tags = {"</tool_response>", *(tag for separator in separators for tag in _TAG.findall(separator))}
        lines = {separator.strip() for separator in separators if not _TAG.search(separator)}
        patterns = [re.escape(tag) for tag in tags if self._protect(tag) == tag]
        patterns += [f"^{re.escape(line)}" for line in lines if re.search(r"\w", line)]
        return re.compile("|".join(patterns) or "(?!)", re.MULTILINE)


@contextmanager
def _within_limits() -> Iterator[None]:
    try:
        yield
    except sandbox.TemplateRanAway as error:
        raise _unusable(str(error)) from error


def _unusable(reason: str) -> RadeonChatError:
    title = f"This model's chat template cannot be used: {reason[:300].rstrip('.')}."
    return RadeonChatError(Finding("template_error", title, "Pick another template.", action="pick_template"))
