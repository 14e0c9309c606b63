"""A model's context: decoding batches of several sequences, and reading the results."""

import ctypes
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import Cancelled, failure
from radeonchat.base.load_options import MAX_CONTEXT, MAX_THREADS
from radeonchat.worker.native import library
from radeonchat.worker.native.batch import Batch, Piece, Rows, floats_at
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.memory import SequenceMemory
from radeonchat.worker.native.model import Model
from radeonchat.worker.native.spare_cores import SpareCores
from radeonchat.worker.protocol import LoadSpec

# Logits for more tokens than this are never needed at once, and each row costs working memory.
MAX_OUTPUTS = 16
_MAX_SEQUENCES = 64
_KV_TYPES = {"f16": 1, "q4_0": 2, "q8_0": 8}
_FLASH_ATTENTION = {None: -1, False: 0, True: 1}
_NO_ROOM, _ABORTED = 1, 2
# Changing the size reserves the graph again, which takes as long as five tokens, so there are few sizes.
_GPU_SHORTLISTS = (40, 128)


class CacheFull(Exception):
    """The batch found no cells. Nothing was changed."""


class Context:
    def __init__(
        self, model: Model, spec: LoadSpec, cores: SpareCores, shortlist: int = _GPU_SHORTLISTS[0], **own: Any
    ) -> None:
        """`own` replaces the engine's parameters of those names."""
        parameters = _parameters(spec, {"n_outputs_max_per_seq": _longest_step(model, spec)} | own)
        self.longest_step: int = parameters.n_outputs_max_per_seq
        self._vocabulary_size: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model.handle))
        # With layers on the CPU a token takes so long that a shortlist from the GPU gains nothing.
        self.wholly_on_gpu = bool(spec.devices) and spec.layers > model.blocks and not spec.cpu_tensors
        self.uses_gpu = bool(spec.devices)
        # Vulkan's attention spans all cells up to the last one in use, whoever's they are.
        self.idle_cells_cost = self.wholly_on_gpu and spec.slots > 1 and spec.devices[0].startswith("Vulkan")
        shortlist = shortlist if self.wholly_on_gpu and shortlist < self._vocabulary_size else 0
        self._shortlists = [shortlist] * spec.slots
        self._gpu_samplers = [_top_k_chain(shortlist) for _ in range(spec.slots)]
        if shortlist:
            # Given now, they are part of the first reserved graph.
            chains = enumerate(ctypes.cast(chain, ctypes.c_void_p) for chain in self._gpu_samplers)
            parameters.samplers = (llama.llama_sampler_seq_config * spec.slots)(*chains)
            parameters.n_samplers = spec.slots
        self.handle: int = llama.llama_init_from_model(model.handle, parameters)
        if not self.handle:
            raise failure("engine_error", "The engine could not make room for the conversation.")
        self.model = model
        self.size: int = llama.llama_n_ctx(self.handle)
        self.batch_size: int = llama.llama_n_ubatch(self.handle)
        if model.is_recurrent:  # the engine gives some architectures no rollback
            self.longest_step = min(self.longest_step, 1 + llama.llama_n_rs_seq(self.handle))
        self.memories = [SequenceMemory(self.handle, sequence) for sequence in range(spec.slots)]
        self._batch = Batch(self.batch_size, spec.slots)
        self._cores, self._most_threads, self._threads = cores, spec.threads, 0

    @property
    def has_memory(self) -> bool:
        return bool(llama.llama_get_memory(self.handle))

    def shortlist_on_gpu(self, sequence: int, count: int) -> bool:
        """Has the GPU hand over its best `count` logits, or a few more, if it can. 0 asks for all."""
        size = next((size for size in _GPU_SHORTLISTS if 0 < count <= size < self._vocabulary_size), 0)
        if self.wholly_on_gpu and size != self._shortlists[sequence]:
            old, self._gpu_samplers[sequence] = self._gpu_samplers[sequence], _top_k_chain(size)
            self._shortlists[sequence] = size
            llama.llama_set_sampler(self.handle, sequence, self._gpu_samplers[sequence])
            if old:
                llama.llama_sampler_free(old)
        return bool(self._shortlists[sequence])

    def decode(self, pieces: Iterable[Piece], states: Rows | None = None) -> None:
        """At most `batch_size` tokens in all. A GPU finishes later."""
        self._run(self._batch.of_tokens(pieces, states))

    def decode_rows(
        self, sequence: int, rows: Rows, positions: NDArray[np.int32], outputs: int, *, causal: bool
    ) -> None:
        llama.llama_set_causal_attn(self.handle, causal)
        try:
            self._run(self._batch.of_rows(sequence, rows, positions, outputs))
        finally:
            llama.llama_set_causal_attn(self.handle, True)

    def _run(self, batch: Any) -> None:
        threads = self._cores.threads(self._most_threads, may_wait=not self.wholly_on_gpu)
        if threads != self._threads:
            library.use_threads(self.handle, threads)
            self._threads = threads
        status = llama.llama_decode(self.handle, batch)
        self._cores.note_work()
        if status == _ABORTED:
            raise Cancelled
        if status == _NO_ROOM:
            raise CacheFull
        if status != 0:
            raise failure("engine_error", "The engine failed while it was running the model.")

    def wait(self) -> None:
        llama.llama_synchronize(self.handle)

    # Results are asked for by a token's index in the last batch. They wait for it, and last until the next.

    def logits(self, index: int = -1) -> Rows:
        """The whole row, or the GPU's shortlist of it."""
        row = _require(llama.llama_get_logits_ith(self.handle, index))
        count = llama.llama_get_sampled_logits_count_ith(self.handle, index) if self.wholly_on_gpu else 0
        return floats_at(row, count or self._vocabulary_size)

    def best_token(self, index: int = -1) -> int:
        logits = self.logits(index)
        best = int(logits.argmax())
        if logits.size == self._vocabulary_size:
            return best
        return int(llama.llama_get_sampled_candidates_ith(self.handle, index)[best])

    def hidden_states(self, index: int, count: int = 1) -> Rows:
        """What a drafting head goes on from. `keep_hidden_states` must have been called."""
        first = _require(llama.llama_get_embeddings_nextn_ith(self.handle, index))
        return floats_at(first, count * self.model.output_width).reshape(count, -1)

    def embedding(self, sequence: int) -> Rows:
        pooled = _require(llama.llama_get_embeddings_seq(self.handle, sequence))
        return floats_at(pooled, self.model.output_width)

    def keep_hidden_states(self, *, outputs_only: bool) -> None:
        llama.llama_set_embeddings_nextn(self.handle, True, outputs_only)

    @contextmanager
    def interruptible(self, cancel: threading.Event) -> Iterator[None]:
        """Stops every sequence. The engine asks hundreds of times a batch: too often for single tokens."""
        callback = llama.ggml_abort_callback(lambda _user_data: cancel.is_set())
        llama.llama_set_abort_callback(self.handle, callback, None)
        try:
            yield
        finally:
            llama.llama_set_abort_callback(self.handle, llama.ggml_abort_callback(), None)

    def clear(self, *, wipe: bool = False) -> None:
        """After a fault, wipe: NaN outlives a plain clear."""
        llama.llama_memory_clear(llama.llama_get_memory(self.handle), wipe)

    def close(self) -> None:
        llama.llama_free(self.handle)


def _parameters(spec: LoadSpec, own: dict[str, Any]) -> Any:
    # ctypes wraps a number that is out of range without a word.
    if not (1 <= spec.context <= MAX_CONTEXT and 1 <= spec.threads <= MAX_THREADS):
        raise failure("invalid_request", "The context size or the number of threads is out of range.")
    if not 1 <= spec.slots <= min(_MAX_SEQUENCES, spec.micro_batch, spec.context):
        raise failure("invalid_request", "The number of requests at once is out of range.")
    parameters = llama.llama_context_default_params()
    parameters.n_ctx = spec.context
    parameters.n_batch = parameters.n_ubatch = spec.micro_batch
    parameters.n_seq_max, parameters.kv_unified = spec.slots, spec.slots > 1
    parameters.n_rs_seq = spec.rollback
    parameters.n_threads = parameters.n_threads_batch = spec.threads
    parameters.type_k = parameters.type_v = _KV_TYPES[spec.kv_type]
    parameters.flash_attn_type = _FLASH_ATTENTION[spec.flash_attention]
    parameters.n_outputs_max = max(MAX_OUTPUTS, spec.slots)
    parameters.moe_cache_size = spec.expert_cache_bytes
    parameters.swa_full = False
    parameters.no_perf = True
    for name, value in own.items():
        setattr(parameters, name, value)
    return parameters


def _longest_step(model: Model, spec: LoadSpec) -> int:
    """One sequence's last token and its guesses. Each costs a sampler in every graph."""
    if model.is_recurrent:
        return min(1 + spec.rollback, MAX_OUTPUTS)  # its layers keep only so many old states
    return MAX_OUTPUTS // 2 if spec.slots > 1 else MAX_OUTPUTS


def _top_k_chain(size: int) -> Any:
    if not size:
        return None
    chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
    llama.llama_sampler_chain_add(chain, llama.llama_sampler_init_top_k(size))
    return chain


def _require(pointer: Any) -> Any:
    if not pointer:
        raise failure("engine_error", "The engine returned no result.")
    return pointer
