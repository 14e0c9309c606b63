"""Chooses each token.

The costly part, finding the best few of a whole vocabulary, is done on the GPU where the settings allow, and
otherwise by `best_tokens`. llama.cpp's samplers then choose among those.
"""

import ctypes
import secrets
import weakref
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import failure
from radeonchat.inference import Logprob, Sampling
from radeonchat.worker.native.context import Context
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.shortlist import best_tokens, require_sense
from radeonchat.worker.native.vocabulary import Vocabulary

PENALTY_WINDOW = 64
_CHECK_INTERVAL = 32
_SMALL_VOCABULARY = 2**16  # the engine's samplers go through one faster than a shortlist is made
# After this many free tokens, going back to the GPU's shortlist is likely to repay its cost.
_FREE_RUN = 64
_IMPOSSIBLE = -9999.0  # JSON has no infinity
_RANDOM_SEED = 0xFFFFFFFF  # which the engine reads as "choose one"
_CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class TokenFilter(Protocol):
    @property
    def restricts(self) -> bool: ...
    def allows(self, token: int) -> bool: ...
    def mask(self) -> NDArray[np.bool_]: ...
    def accept(self, token: int) -> None: ...


class Sampler:
    """One reply's. It keeps its place in the random numbers and in its filter while the reply is paused."""

    def __init__(
        self,
        sampling: Sampling,
        context: Context,
        vocabulary: Vocabulary,
        prompt: Sequence[int],
        token_filter: TokenFilter | None = None,
        alternatives: int | None = None,
    ) -> None:
        if any(not 0 <= token < vocabulary.size for token, _ in sampling.logit_bias):
            title = "logit_bias names a token that this model does not have."
            raise failure("invalid_request", title, param="logit_bias")
        self._context, self._vocabulary = context, vocabulary
        self._filter, self._alternatives = token_filter, alternatives
        self._chain = _build_chain(sampling, vocabulary)
        weakref.finalize(self, llama.llama_sampler_free, self._chain)
        self._shortlist = _shortlist_size(sampling, len(vocabulary.suppressed))
        self._on_gpu = False
        self._has_few_logits = vocabulary.size <= _SMALL_VOCABULARY and 0 < self._shortlist < PENALTY_WINDOW
        self._asked: tuple[int, int] | None = None
        self._sampled, self._filtered_at = 0, -_FREE_RUN
        self._candidates = np.zeros(vocabulary.size, _CANDIDATE)
        self._data = self._candidates.ctypes.data_as(llama.llama_token_data_p)
        for token in prompt[-PENALTY_WINDOW:]:
            if token >= 0:
                llama.llama_sampler_accept(self._chain, token)

    def get_ready(self, sequence: int) -> None:
        """Call it before each decode that it will sample from. A filter needs every logit."""
        if self._filter and self._filter.restricts:
            self._filtered_at = self._sampled
        needs_all = self._alternatives is not None or self._sampled - self._filtered_at < _FREE_RUN
        if (wanted := (sequence, 0 if needs_all else self._shortlist)) != self._asked:
            self._on_gpu, self._asked = self._context.shortlist_on_gpu(*wanted), wanted

    def leave(self) -> None:
        """Its sequence goes to another reply."""
        self._asked = None

    @property
    def can_go_on(self) -> bool:
        """Whether the last decode holds what the next token needs."""
        return not (self._on_gpu and self._filter and self._filter.restricts)

    def sample(self, index: int) -> int:
        """From the logits of that token of the last batch."""
        is_direct = self._on_gpu or (self._has_few_logits and not (self._filter and self._filter.restricts))
        token = self._sample_directly(index) if is_direct else self._sample_from_shortlist(index)
        self._sampled += 1
        if self._filter:
            self._filter.accept(token)
        return token

    def logprob(self, index: int, token: int) -> Logprob | None:
        """By the model alone, before any sampling setting. None unless they were asked for."""
        if self._alternatives is None:
            return None
        logits = self._context.logits(index)
        total = float(logits.max() + np.log(np.exp(logits - logits.max()).sum()))
        best = best_tokens(logits, max(1, self._alternatives))
        best = best[np.argsort(-logits[best], kind="stable")][: self._alternatives]

        def rated(token: int) -> tuple[bytes, float]:
            return self._vocabulary.piece(token)[0], max(float(logits[token]) - total, _IMPOSSIBLE)

        return Logprob(*rated(token), tuple(map(rated, best.tolist())))

    def _sample_directly(self, index: int) -> int:
        # The GPU stands idle during all of this, so the check is not made for every token.
        if self._sampled % _CHECK_INTERVAL == 0:
            require_sense(self._context.logits(index))
        token: int = llama.llama_sampler_sample(self._chain, self._context.handle, index)
        if not 0 <= token < self._candidates.size:
            raise failure("wrong_results", "The engine chose a token that does not exist.")
        return token

    def _sample_from_shortlist(self, index: int) -> int:
        logits = self._context.logits(index)
        token = self._choose(logits, best_tokens(logits, self._shortlist))
        # Checking one token is cheap. The whole vocabulary is filtered only when that one is refused.
        if self._filter and self._filter.restricts and not self._filter.allows(token):
            token = self._choose(logits, np.flatnonzero(self._filter.mask()))
        llama.llama_sampler_accept(self._chain, token)
        return token

    def _choose(self, logits: NDArray[np.float32], tokens: NDArray[np.intp]) -> int:
        self._candidates["id"][: tokens.size] = tokens
        self._candidates["logit"][: tokens.size] = logits[tokens]
        array = llama.llama_token_data_array(self._data, tokens.size, -1, False)
        llama.llama_sampler_apply(self._chain, ctypes.byref(array))
        return int(array.data[array.selected].id)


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
