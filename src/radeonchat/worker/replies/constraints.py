"""Holds a reply to its grammar, a token at a time, with llguidance."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.inference import Request
from radeonchat.worker.replies.reply_grammar import ReplyGrammar
from radeonchat.worker.replies.shape import ReplyShape
from radeonchat.worker.replies.splitter import Splitter

if TYPE_CHECKING:
    from llguidance import LLMatcher

log = logging.getLogger(__name__)

# Twice llguidance's own, for wide objects and unions. Its other limits stand.
_MAX_ITEMS_IN_ROW = 4000
_MAX_ITEMS_IN_STEP = 100_000
# llguidance compiles by recursion. Deeply nested schemas overflow the 2 MiB that Windows gives a thread.
_COMPILER_STACK = 2**26


class Words(Protocol):
    def every_piece(self) -> list[bytes]: ...
    def piece(self, token: int) -> tuple[bytes, bool]: ...
    def ends_reply(self, token: int) -> bool: ...


class _Tokens:
    """A vocabulary as llguidance takes it. Control tokens count as their text, as they do for the parser."""

    bos_token_id = None

    def __init__(self, words: Words) -> None:
        from llguidance import LLTokenizer, TokenizerWrapper

        pieces = words.every_piece()
        self.size = self.eos_token_id = len(pieces)
        self.ends = frozenset(filter(words.ends_reply, range(self.size)))
        # An empty piece is never allowed. A first byte of 0xFF would mark a piece as special.
        self.tokens = [b"" if token in self.ends or p[:1] == b"\xff" else p for token, p in enumerate(pieces)]
        self.tokens.append(b"\xffend")
        # Slices speed up masks, which are seldom needed, and take longer to make than all the rest.
        self.tokenizer = LLTokenizer(TokenizerWrapper(self), slices=[])
        self.tokens = []

    def __call__(self, text: bytes) -> list[int]:
        """Asked only to force tokens, which no grammar here does."""
        return []

    def matcher(self, grammar: str) -> "LLMatcher":
        from llguidance import LLMatcher, LLParserLimits

        limits = LLParserLimits(
            max_items_in_row=_MAX_ITEMS_IN_ROW,
            step_max_items=_MAX_ITEMS_IN_STEP,
            precompute_large_lexemes=False,
            verbose_errors=False,
        )
        with ThreadPoolExecutor(1, "grammar") as thread:
            usual = threading.stack_size(_COMPILER_STACK)
            try:
                compiling = thread.submit(LLMatcher, self.tokenizer, grammar, log_level=0, limits=limits)
            finally:
                threading.stack_size(usual)
        return compiling.result()


class Constraint:
    """With a splitter, the reply is free until that finds the start of a call.

    `param` names the parameter whose schema must hold. If the grammar outgrows its limits, the request then
    fails; without one, the grammar just stops restricting.
    """

    def __init__(
        self,
        words: Words,
        tokens: _Tokens,
        matcher: "LLMatcher",
        param: str | None,
        splitter: Splitter | None,
    ) -> None:
        self._words, self._tokens, self._matcher, self._param = words, tokens, matcher, param
        self._splitter = splitter
        self.restricts = splitter is None

    def allows(self, token: int) -> bool:
        if not self.restricts:
            return True
        ends = token in self._tokens.ends
        allowed = self._matcher.is_accepting() if ends else self._matcher.validate_tokens([token]) == 1
        return allowed or self._gave_up()

    def mask(self) -> NDArray[np.bool_]:
        """For every token, whether it may come next."""
        if self.restricts:
            may_end = self._matcher.is_accepting()
            mask = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8)[: self._tokens.size] != 0
            mask[list(self._tokens.ends)] = may_end
            if not self._gave_up(stuck=not mask.any()):
                return np.asarray(mask)
        return np.ones(self._tokens.size, np.bool_)

    def accept(self, token: int) -> None:
        if self._splitter:
            for part, text in self._splitter.feed(*self._words.piece(token)):
                if part == "calls":
                    self._splitter, self.restricts = None, True
                    self.take_text(text)
        elif self.restricts and token not in self._tokens.ends:
            self._matcher.consume_token(token)
            self._gave_up()

    def take_text(self, text: str) -> None:
        """Text that was written before the grammar had a say, as far as it fits."""
        self._matcher.try_consume_tokens(self._tokens.tokenizer.greedy_tokenize(text))

    def _gave_up(self, *, stuck: bool = False) -> bool:
        if stuck or self._matcher.is_error():
            if self._param:
                raise _too_complex(self._param, self._matcher)
            self.restricts = False
        return not self.restricts


class Constraints:
    """For one model. Nothing is set up until a request needs it."""

    def __init__(self, words: Words) -> None:
        self._words = words

    @cached_property
    def _tokens(self) -> _Tokens:
        return _Tokens(self._words)

    def for_reply(self, request: Request, prompt: str, template_source: str) -> Constraint | None:
        shape = ReplyShape(request, prompt, template_source)
        splitter = None
        if shape.must_call or request.json_schema is not None:
            write = ReplyGrammar.of_whole_reply
        elif shape.tools:
            write, splitter = ReplyGrammar.of_calls, shape.splitter()
        elif request.tools:
            write = ReplyGrammar.without_calls
        else:
            return None
        strict = any(tool.get("strict") is True for tool in shape.tools.values())
        param = "response_format" if request.json_schema is not None else "tools" if strict else None
        try:
            matcher = self._compile(write(ReplyGrammar(shape)), param)
        except RadeonChatError:
            if not shape.tools:
                raise
            matcher = self._compile(write(ReplyGrammar(shape, any_arguments=True)), param)
            log.warning("the tools' schemas are too complex, and are not enforced")
        constraint = Constraint(self._words, self._tokens, matcher, param, splitter)
        if shape.cut and request.json_schema is not None:
            constraint.take_text(shape.cut.text)
        return constraint

    def _compile(self, grammar: str, param: str | None) -> "LLMatcher":
        matcher = self._tokens.matcher(grammar)
        if matcher.is_error():
            raise _too_complex(param or "tools", matcher)
        return matcher


def _too_complex(param: str, matcher: "LLMatcher") -> RadeonChatError:
    title = f"The schema in `{param}` cannot be enforced: it is too complex, or no value fits it."
    return failure(
        "invalid_request", title, "Simplify the schema.", detail=matcher.get_error()[:500], param=param
    )
