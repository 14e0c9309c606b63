"""Chooses each token.

The costly part, finding the best few of a whole vocabulary, is done on the GPU where the settings allow, and
otherwise by `best_tokens`. llama.cpp's samplers then choose among those.
"""

import ctypes
import secrets
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import failure
from radeonchat.inference import Sampling
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.shortlist import best_tokens, require_sense

PENALTY_WINDOW = 64
_CHECK_INTERVAL = 32
_RANDOM_SEED = 0xFFFFFFFF  # which the engine reads as "choose one"
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Sampler:
    def __init__(
        self,
        sampling: Sampling,
        context: Context,
        vocabulary: Vocabulary,
        grammar: str | None,
        prompt: Sequence[int],
    ) -> None:
        if any(not 0 <= token < vocabulary.size for token, _ in sampling.logit_bias):
            raise failure("invalid_request", "logit_bias names a token that this model does not have.")
        self._grammar = None
        if grammar is not None:
            self._grammar = llama.llama_sampler_init_grammar(vocabulary.handle, grammar.encode(), b"root")
            if not self._grammar:
                raise failure("invalid_request", "The engine cannot enforce this schema.", "Simplify it.")
        self._context = context
        self._chain = _build_chain(sampling, vocabulary)
        self._shortlist = _shortlist_size(sampling, len(vocabulary.suppressed))
        self._on_gpu = context.shortlist_on_gpu(0 if self._grammar else self._shortlist)
        self._sampled = 0
        self._candidates = np.zeros(vocabulary.size, _CANDIDATE)
        self._data = self._candidates.ctypes.data_as(llama.llama_token_data_p)
        for token in prompt[-PENALTY_WINDOW:]:
            llama.llama_sampler_accept(self._chain, token)

    def sample(self, index: int) -> int:
        """From the logits of that token of the last batch."""
        return (
            self._sample_from_gpu(index) if self._on_gpu else self._sample_on_cpu(self._context.logits(index))
        )

    def _sample_from_gpu(self, index: int) -> int:
        # The GPU stands idle during all of this, so the check is not made for every token.
        if self._sampled % _CHECK_INTERVAL == 0:
            require_sense(self._context.logits(index))
        self._sampled += 1
        token: int = llama.llama_sampler_sample(self._chain, self._context.handle, index)
        if not 0 <= token < self._candidates.size:
            raise failure("wrong_results", "The GPU chose a token that does not exist.")
        return token

    def _sample_on_cpu(self, logits: NDArray[np.float32]) -> int:
        token = self._choose(logits, best_tokens(logits, self._shortlist), self._chain)
        if self._grammar:
            # Checking one token is cheap. The whole vocabulary is filtered only when that one is refused.
            if not self._grammar_allows(token):
                token = self._choose(logits, np.arange(logits.size), self._grammar, self._chain)
                if not self._grammar_allows(token):
                    raise failure("invalid_request", "The model has no token that this schema allows here.")
            llama.llama_sampler_accept(self._grammar, token)
        llama.llama_sampler_accept(self._chain, token)
        return token

    def _choose(self, logits: NDArray[np.float32], tokens: NDArray[np.intp], *samplers: int) -> int:
        self._candidates["id"][: tokens.size] = tokens
        self._candidates["logit"][: tokens.size] = logits[tokens]
        array = llama.llama_token_data_array(self._data, tokens.size, -1, False)
        for sampler in samplers:
            llama.llama_sampler_apply(sampler, ctypes.byref(array))
        return int(array.data[array.selected].id)

    def _grammar_allows(self, token: int) -> bool:
        candidate = llama.llama_token_data(token, 0.0, 0.0)
        array = llama.llama_token_data_array(ctypes.pointer(candidate), 1, -1, False)
        llama.llama_sampler_apply(self._grammar, ctypes.byref(array))
        return bool(candidate.logit == 0.0)

    def close(self) -> None:
        llama.llama_sampler_free(self._chain)
        if self._grammar:
            llama.llama_sampler_free(self._grammar)


def _shortlist_size(sampling: Sampling, suppressed: int) -> int:
    """How many of the best tokens can still be chosen; 0 if any can."""
    kept = 1 if sampling.temperature <= 0 else sampling.top_k
    penalties = (sampling.repeat_penalty - 1, sampling.presence_penalty, sampling.frequency_penalty)
    if kept <= 0 or min(penalties) < 0 or sampling.logit_bias:
        return 0
    return kept + suppressed + (PENALTY_WINDOW if any(penalties) else 0)


def _build_chain(sampling: Sampling, vocabulary: Vocabulary) -> int:
    bias = dict(sampling.logit_bias) | dict.fromkeys(vocabulary.suppressed, -np.inf)
    links = [
        llama.llama_sampler_init_logit_bias(
            vocabulary.size, len(bias), (llama.llama_logit_bias * len(bias))(*bias.items())
        ),
        llama.llama_sampler_init_penalties(
            vocabulary.size,
            PENALTY_WINDOW,
            sampling.repeat_penalty,
            sampling.frequency_penalty,
            sampling.presence_penalty,
        ),
    ]
    if sampling.temperature <= 0:
        links.append(llama.llama_sampler_init_greedy())
    else:
        seed = secrets.randbits(32) if sampling.seed is None else sampling.seed
        links += [
            llama.llama_sampler_init_top_k(min(sampling.top_k, vocabulary.size)),
            llama.llama_sampler_init_top_p(sampling.top_p, 1),
            llama.llama_sampler_init_min_p(sampling.min_p, 1),
            llama.llama_sampler_init_temp(max(sampling.temperature, 1e-4)),
            llama.llama_sampler_init_dist(seed % _RANDOM_SEED),
        ]
    chain: int = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    for link in links:
        llama.llama_sampler_chain_add(chain, link)
    return chain
