"""Builds prompts and constraints on a thread of their own, so that a long one stalls no reply."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from time import perf_counter

from radeonchat.inference import Request
from radeonchat.worker import protocol
from radeonchat.worker.calls import Call, Post
from radeonchat.worker.drafting.speculation import Speculation, Speculator
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.sampler import Sampler
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.pictures import Pictures
from radeonchat.worker.prompts.builder import PromptBuilder
from radeonchat.worker.replies import Constraints, ReplyParser
from radeonchat.worker.steps.generation import Generation
from radeonchat.worker.steps.writer import ReplyWriter


class Preparer:
    """Call it on the engine's thread, which also gets the results."""

    def __init__(
        self, context: Context, vocabulary: Vocabulary, pictures: Pictures, speculator: Speculator, post: Post
    ) -> None:
        self._context, self._vocabulary, self._pictures = context, vocabulary, pictures
        self._speculator, self._post = speculator, post
        self._constraints = Constraints(vocabulary)
        self._thread = ThreadPoolExecutor(1, "prompts")
        self._keys: dict[Call, str] = {}  # of the calls under way
        if vocabulary.has_text:  # the self-test's model has no tokenizer
            self._thread.submit(lambda: self._prompts)

    @property
    def is_busy(self) -> bool:
        return bool(self._keys)

    def prepare(self, call: Call, request: Request, then: Callable[[Generation], None]) -> None:
        def hand_over(generation: Generation) -> None:
            generation.cache_key = self._keys[call]
            then(generation)

        asked_at = perf_counter()
        self._submit(
            call,
            request.cache_key,
            lambda: self._post(partial(hand_over, self._generation(call, request, asked_at))),
        )

    def count(self, call: Call, request: Request) -> None:
        self._submit(call, "", lambda: call.finish(protocol.Counted(self._prompts.count_request(request))))

    def forget(self, key: str) -> None:
        self._keys = {call: "" if own == key else own for call, own in self._keys.items()}

    def close(self) -> None:
        self._thread.shutdown()

    @cached_property
    def _prompts(self) -> PromptBuilder:
        """Finding the special tokens takes a moment."""
        context, cells = self._context, self._pictures.cells if self._pictures.has_projector else None
        return PromptBuilder(self._vocabulary, context.model.chat_template, context.size, cells)

    def _submit(self, call: Call, key: str, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                if not call.done():
                    work()
            except Exception as error:
                call.fail(error)
            self._post(lambda: self._keys.pop(call))

        self._keys[call] = key
        self._thread.submit(run)

    def _generation(self, call: Call, request: Request, asked_at: float) -> Generation:
        prompt = self._prompts.build(request)
        request, tokens = prompt.request, self._pictures.lay_out(prompt.parts)
        constraint = self._constraints.for_reply(request, prompt.text, prompt.template_source)
        parser = ReplyParser(request, prompt.text, prompt.template_source)
        room = self._context.size - len(tokens)
        may_guess = request.speculation and self._speculator.most_guesses > 0
        return Generation(
            call,
            prompt,
            tokens,
            Sampler(
                request.sampling, self._context, self._vocabulary, tokens.ids, constraint, request.logprobs
            ),
            ReplyWriter(self._vocabulary, parser, call.send, min(request.max_tokens or room, room)),
            Speculation(self._speculator, tokens.ids) if may_guess else None,
            asked_at,
            request.cache_key,
        )
