"""What one reply is expected to look like, from its request, its prompt and the model's template."""

from collections import defaultdict
from typing import Any

from radeonchat.base.findings import failure
from radeonchat.inference import Request
from radeonchat.worker.replies.calls.formats import tool_format
from radeonchat.worker.replies.framing import HARMONY, Framing, Tags, framing, left_open
from radeonchat.worker.replies.grammar.references import Document
from radeonchat.worker.replies.grammar.rules import Rules, Unsupported
from radeonchat.worker.replies.grammar.values import properties
from radeonchat.worker.replies.splitter import Splitter

_LONGEST_EMPTY_REASONING = 64


class ReplyShape:
    def __init__(self, request: Request, prompt: str, template_source: str) -> None:
        self.request = request
        self.is_raw = request.prompt is not None
        self.framing = Framing() if self.is_raw else framing(template_source)
        self.format = tool_format(template_source)
        # The tools that may be called, by name.
        self.tools: dict[str, dict[str, Any]] = {
            function["name"]: function
            for function in (tool["function"] for tool in request.tools)
            if request.tool_choice != "none"
            and function["name"] in (request.allowed_tools or [function["name"]])
        }
        self.must_call = request.tool_choice == "required" and bool(request.tools)
        if self.must_call and not self.tools:
            raise failure("invalid_request", "None of the allowed tools is on offer.", param="tool_choice")
        last = request.messages[-1] if request.continue_last and request.messages else None
        self.cut = last if last and last.role == "assistant" and not last.tool_calls else None
        self.in_answer = self.is_raw or bool(self.cut and self.cut.text)
        # Cut reasoning may itself quote a marker, so only what stands before it counts.
        before = prompt.rstrip().removesuffix(self.cut.reasoning.strip()) if self.cut else prompt
        self.opened = None if self.in_answer else left_open(before, self.framing)
        if self.opened in HARMONY.tags:
            self.framing = HARMONY
        self._ending = prompt.rstrip()[-_LONGEST_EMPTY_REASONING:]

    @property
    def may_open(self) -> tuple[Tags, ...]:
        """The kinds of reasoning that the reply might start with. A prompt that closed one turned it off."""
        # A closer that also stands around answers may just have ended the user's message.
        closed = any(
            self._ending.endswith(tags.closer)
            and (tags.closer not in self.framing.silent or tags.opener in self._ending)
            for tags in self.framing.tags
        )
        switched_off = self.request.thinking is False and not self.framing.headers
        return () if self.in_answer or self.opened or closed or switched_off else self.framing.tags

    def arguments_schema(self, name: str) -> dict[str, Any]:
        given = self.tools[name].get("parameters")
        return (given if given and isinstance(given, dict) else {"properties": {}}) | {"type": "object"}

    def argument_types(self, name: str) -> dict[str | None, set[str]]:
        """Of each listed argument, and under None of any other."""
        document = Document(self.arguments_schema(name), Rules(), exact=False)
        types: defaultdict[str | None, set[str]] = defaultdict(set)
        try:
            for branch in document.alternatives(document.root):
                for key, schema in [
                    *properties(branch).items(),
                    (None, branch.additional_properties or True),
                ]:
                    types[key].update(kind for value in document.alternatives(schema) for kind in value.types)
        except (Unsupported, RecursionError):
            return {None: {"string", "number", "boolean", "null", "array", "object"}}
        return dict(types)

    def splitter(self) -> Splitter:
        starts = [start.replace("NAME", name) for name in self.tools for start in self.format.bare_starts]
        splitter = Splitter(
            self.framing,
            self.format if self.tools else None,
            starts,
            json_answer=self.request.json_schema is not None,
        )
        if self.in_answer:
            splitter.begin_answer()
        elif self.opened:
            splitter.begin_reasoning(self.opened, fresh=not (self.cut and self.cut.reasoning))
        return splitter
