"""From a request to the tokens that the model reads."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.inference import Message, Request
from radeonchat.worker.prompts.builtin_templates import BUILTIN_TEMPLATES
from radeonchat.worker.prompts.escaper import CUT, SpecialTokenEscaper
from radeonchat.worker.prompts.fitting import HOPELESS_CHARACTERS_PER_TOKEN, messages_to_drop, prompt_limit
from radeonchat.worker.prompts.template import ChatTemplate
from radeonchat.worker.replies import describe_tools

# Longer text is tokenized only this far, and the rest of its count is estimated.
_MAX_COUNTED_CHARACTERS = 2**20


class Tokenizer(Protocol):
    bos: int
    adds_bos: bool

    @property
    def bos_text(self) -> str: ...
    @property
    def eos_text(self) -> str: ...
    @property
    def special_texts(self) -> frozenset[str]: ...
    def encode(self, text: str) -> list[int]: ...


class Prompt(NamedTuple):
    request: Request  # with the template's own stop strings added
    tokens: list[int]
    text: str
    template_source: str = ""
    dropped: tuple[int, ...] = ()


class PromptBuilder:
    def __init__(
        self, tokenizer: Tokenizer, own_template: Callable[[str | None], str | None], context: int
    ) -> None:
        self._tokenizer, self._own_template, self._context = tokenizer, own_template, context
        self._guard = SpecialTokenEscaper(tokenizer.special_texts, tokenizer.encode)
        self._template = cache(
            lambda source: ChatTemplate(source, tokenizer.bos_text, tokenizer.eos_text, self._guard.protect)
        )

    def count(self, text: str) -> int:
        head = text[:_MAX_COUNTED_CHARACTERS]
        return len(self._guard.encode(self._guard.protect(head))) * len(text) // max(len(head), 1)

    def build(self, request: Request) -> Prompt:
        if request.prompt is not None:
            # A raw prompt is its author's own template, special tokens and all.
            prompt = Prompt(request, self._encode(request.prompt), request.prompt)
        else:
            prompt = self._from_messages(request)
        if not prompt.tokens:
            raise failure("invalid_request", "The prompt is empty.", "Write something first.")
        if len(prompt.tokens) >= self._context:
            raise self._too_long(f"{len(prompt.tokens):,}")
        return prompt

    def _from_messages(self, request: Request) -> Prompt:
        if not request.messages:
            raise failure("invalid_request", "There is no message to answer.")
        if chosen := BUILTIN_TEMPLATES.get(request.template or ""):
            source, request = chosen.source, replace(request, stop=request.stop + chosen.turn_markers)
        elif own := (request.tools and self._own_template("tool_use")) or self._own_template(None):
            source = own
        else:
            title = "This model has no chat template, so its conversation format is unknown."
            raise RadeonChatError(Finding("no_template", title, "Pick a template.", action="pick_template"))

        def render(messages: Sequence[Message]) -> str:
            described = describe_tools(replace(request, messages=tuple(messages)), source)
            return self._template(source).render(described, described.messages)

        encode = cache(self._encode)
        dropped: tuple[int, ...] = ()
        if request.overflow == "trim":
            limit = prompt_limit(self._context, request.max_tokens)
            dropped = messages_to_drop(request.messages, limit, lambda kept: len(encode(render(kept))))
        gone = set(dropped)
        text = render([message for index, message in enumerate(request.messages) if index not in gone])
        return Prompt(request, encode(text), text.replace(CUT, ""), source, dropped)

    def _encode(self, text: str) -> list[int]:
        if len(text) > max(self._context * HOPELESS_CHARACTERS_PER_TOKEN, _MAX_COUNTED_CHARACTERS):
            raise self._too_long(f"about {self.count(text):,}")
        tokens = self._guard.encode(text)
        # Many templates write the BOS token themselves.
        if self._tokenizer.adds_bos and tokens[:1] != [self._tokenizer.bos]:
            tokens.insert(0, self._tokenizer.bos)
        return tokens

    def _too_long(self, size: str) -> RadeonChatError:
        title = f"The message is too long: it takes {size} tokens, and the context holds {self._context:,}."
        fix = "Shorten it, or make the context larger."
        return RadeonChatError(Finding("prompt_too_long", title, fix, action="grow_context"))
