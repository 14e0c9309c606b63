"""Holds a reply to its grammar, a token at a time."""

import ctypes
import weakref

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import failure
from radeonchat.inference import Request
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.replies.constraints import Constraints as ReplyGrammar

_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Constraint:
    restricts = True

    def __init__(self, vocabulary: Vocabulary, grammar: str) -> None:
        self._size = vocabulary.size
        self._sampler = llama.llama_sampler_init_grammar(vocabulary.handle, grammar.encode(), b"root")
        if not self._sampler:
            raise failure("invalid_request", "The engine cannot enforce this schema.", "Simplify it.")
        weakref.finalize(self, llama.llama_sampler_free, self._sampler)

    def allows(self, token: int) -> bool:
        return bool(self._allowed(np.array([token]))[0])

    def mask(self) -> NDArray[np.bool_]:
        mask = self._allowed(np.arange(self._size))
        if not mask.any():
            raise failure("invalid_request", "The model has no token that this schema allows here.")
        return mask

    def accept(self, token: int) -> None:
        llama.llama_sampler_accept(self._sampler, token)

    def _allowed(self, tokens: NDArray[np.intp]) -> NDArray[np.bool_]:
        candidates = np.zeros(tokens.size, _CANDIDATE)
        candidates["id"] = tokens
        data = candidates.ctypes.data_as(llama.llama_token_data_p)
        llama.llama_sampler_apply(
            self._sampler, ctypes.byref(llama.llama_token_data_array(data, tokens.size, -1, False))
        )
        return np.asarray(np.isfinite(candidates["logit"]))


class Constraints:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def for_reply(self, request: Request, prompt: str, template_source: str) -> Constraint | None:
        grammar = ReplyGrammar(request, prompt, template_source).grammar()
        return None if grammar is None else Constraint(self._vocabulary, grammar)
