"""From a request to the tokens and pictures that the model reads."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.inference import Image, Request, reasoning_controls
from radeonchat.inference.reasoning import prompt_limit
from radeonchat.worker.prompts.encoder import EncodedPrompt, Picture, Tokenizer
from radeonchat.worker.prompts.escaper import CUT, PLACE, SpecialTokenEscaper
from radeonchat.worker.prompts.fitting import HOPELESS_CHARACTERS_PER_TOKEN, messages_to_drop
from radeonchat.worker.prompts.templates.builtin import BUILTIN_TEMPLATES
from radeonchat.worker.prompts.templates.chat_template import ChatTemplate
from radeonchat.worker.prompts.templates.turns import Turn, with_places

# Longer text is tokenized only this far, and the rest of its count is estimated.
_MAX_COUNTED_CHARACTERS = 2**20


class Prompt(NamedTuple):
    request: Request  # with the template's own stop strings added
    parts: tuple[list[int] | Image, ...]
    size: int  # in cells of the context
    checkpoints: tuple[int, ...]  # cells at which a later request is likely to part from this one
    text: str
    template_source: str = ""
    dropped: tuple[int, ...] = ()


class PromptBuilder:
    def __init__(
        self,
        tokenizer: Tokenizer,
        own_template: Callable[[str | None], str | None],
        context: int,
        picture_cells: Callable[[Image], int] | None = None,
    ) -> None:
        self._tokenizer, self._own_template, self._context = tokenizer, own_template, context
        self._picture_cells = picture_cells
        self._escaper = SpecialTokenEscaper(tokenizer.special_texts, tokenizer.encode)
        self._template = cache(
            lambda source: ChatTemplate(source, tokenizer.bos_text, tokenizer.eos_text, self._escaper.protect)
        )

    def count_request(self, request: Request) -> int:
        """The cells of its prompt with nothing trimmed, however long that is."""
        pictures = self._pictures(request)
        if request.prompt is not None:
            text = self._raw_text(request.prompt, request.suffix)
        elif request.messages:
            template = self._template(self._source(request))
            text = template.renderer(request)(template.turns(request.messages))
        else:
            return 0
        return self._estimate(text) if self._is_hopeless(text) else self._encode(text, pictures).size

    def build(self, request: Request) -> Prompt:
        if request.prompt is not None:
            encoded = self._encode(self._raw_text(request.prompt, request.suffix), {})
            prompt = Prompt(request, encoded.parts, encoded.size, (), request.prompt)
        else:
            prompt = self._from_messages(request)
        if not prompt.size:
            raise failure("invalid_request", "The prompt is empty.", "Write something first.", param="prompt")
        if prompt.size >= self._context:
            raise self._too_long(prompt.size)
        return prompt

    def _raw_text(self, prompt: str, suffix: str | None) -> str:
        """A raw prompt is its author's own template, special tokens and all. Around a gap it is text."""
        if suffix is not None and (fim := self._tokenizer.fim):
            before, after, middle = (self._tokenizer.piece(token)[0].decode() for token in fim)
            return f"{before}{self._escaper.protect(prompt)}{after}{self._escaper.protect(suffix)}{middle}"
        if suffix:
            title = "This model cannot fill a gap, so `suffix` cannot be used."
            raise failure(
                "invalid_request", title, "Use a model for code, such as Qwen Coder.", param="suffix"
            )
        return prompt

    def _from_messages(self, request: Request) -> Prompt:
        if not request.messages:
            raise failure("invalid_request", "There is no message to answer.", param="messages")
        source, pictures = self._source(request), self._pictures(request)
        if chosen := BUILTIN_TEMPLATES.get(request.template or ""):
            request = replace(request, stop=request.stop + chosen.turn_markers)
        template = self._template(source)
        render, turns = template.renderer(request), template.turns(request.messages)

        @cache
        def without(dropped: tuple[int, ...]) -> EncodedPrompt:
            return self._encode(render(_without(turns, dropped)), pictures)

        dropped: tuple[int, ...] = ()
        if request.overflow == "trim":
            reasons = request.thinking is not False and reasoning_controls(source).reasons
            limit = prompt_limit(self._context, request.max_tokens, reasons=reasons)
            dropped = messages_to_drop(request.messages, limit, lambda gone: without(gone).size)
        encoded = without(dropped)
        places = _places(render(with_places(_without(turns, dropped))), encoded.text)
        text = encoded.text.replace(CUT, "")
        return Prompt(
            request, encoded.parts, encoded.size, encoded.cells_before(places), text, source, dropped
        )

    def _source(self, request: Request) -> str:
        if chosen := BUILTIN_TEMPLATES.get(request.template or ""):
            return chosen.source
        if own := (request.tools and self._own_template("tool_use")) or self._own_template(None):
            return own
        title = "This model has no chat template, so its conversation format is unknown."
        raise RadeonChatError(Finding("no_template", title, "Pick a template.", action="pick_template"))

    def _pictures(self, request: Request) -> dict[str, Picture]:
        images = {image.sha256: image for message in request.messages for image in message.images}
        if not images:
            return {}
        if self._picture_cells is None:
            title = "This model cannot see pictures."
            raise failure("no_vision", title, "Choose a model with vision.", param="messages")
        return {sha256: Picture(image, self._picture_cells(image)) for sha256, image in images.items()}

    def _estimate(self, text: str) -> int:
        head = text[:_MAX_COUNTED_CHARACTERS]
        return len(self._escaper.encode(self._escaper.protect(head))) * len(text) // max(len(head), 1)

    def _is_hopeless(self, text: str) -> bool:
        return len(text) > max(self._context * HOPELESS_CHARACTERS_PER_TOKEN, _MAX_COUNTED_CHARACTERS)

    def _encode(self, text: str, pictures: dict[str, Picture]) -> EncodedPrompt:
        if self._is_hopeless(text):
            raise self._too_long(self._estimate(text), "about ")
        return EncodedPrompt(text, self._tokenizer, self._escaper, pictures)

    def _too_long(self, size: int, about: str = "") -> RadeonChatError:
        takes = f"it takes {about}{size:,} tokens"
        title = f"The message is too long: {takes}, and the context holds {self._context:,}."
        fix, figures = "Shorten it, or make the context larger.", f"{size} tokens > {self._context} maximum"
        return RadeonChatError(Finding("prompt_too_long", title, fix, detail=figures, action="grow_context"))


def _without(turns: Sequence[Turn], dropped: Sequence[int]) -> list[Turn]:
    gone = set(dropped)
    return [turn for index, turn in enumerate(turns) if index not in gone]


def _places(marked: str, text: str) -> list[int]:
    """Where the marks lie in `text`, as far as they changed nothing else in what the template wrote."""
    pieces = marked.split(PLACE)
    plain = "".join(pieces)
    same = len(text) if plain == text else len(os.path.commonprefix([plain, text]))  # noqa: RUF071
    return [min(place, same) for place in accumulate(map(len, pieces[:-1]))]
