"""A model's context: decoding, logits, and the state that decoding leaves."""

import ctypes
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray

from radeonchat.base.findings import Cancelled, failure
from radeonchat.base.load_options import MAX_CONTEXT, MAX_THREADS
from radeonchat.worker.native import library
from radeonchat.worker.native.library import llama
from radeonchat.worker.native.model import Model
from radeonchat.worker.protocol import LoadSpec
from radeonchat.worker.spare_cores import SpareCores

# Logits for more tokens than this are never needed at once, and each row costs working memory.
MAX_OUTPUTS = 16
_KV_TYPES = {"f16": 1, "q4_0": 2, "q8_0": 8}
_FLASH_ATTENTION = {None: -1, False: 0, True: 1}
_ABORTED = 2
# Changing the size rebuilds the graph, which takes as long as five tokens, so there are few sizes.
_GPU_SHORTLISTS = (40, 128)

State = NDArray[np.uint8]


class Context:
    def __init__(self, model: Model, spec: LoadSpec, cores: SpareCores) -> None:
        # ctypes wraps a number that is out of range without a word.
        if not (1 <= spec.context <= MAX_CONTEXT and 1 <= spec.threads <= MAX_THREADS):
            raise failure("invalid_request", "The context size or the number of threads is out of range.")
        parameters = llama.llama_context_default_params()
        parameters.n_ctx = spec.context
        parameters.n_batch, parameters.n_ubatch = max(2048, spec.micro_batch), spec.micro_batch
        parameters.n_threads = parameters.n_threads_batch = spec.threads
        parameters.type_k = parameters.type_v = _KV_TYPES[spec.kv_type]
        parameters.flash_attn_type = _FLASH_ATTENTION[spec.flash_attention]
        parameters.n_outputs_max = parameters.n_outputs_max_per_seq = MAX_OUTPUTS
        parameters.swa_full = False
        parameters.no_perf = True
        self.handle: int = llama.llama_init_from_model(model.handle, parameters)
        if not self.handle:
            raise failure("engine_error", "The engine could not make room for the conversation.")
        self._memory = llama.llama_get_memory(self.handle)
        self.size: int = llama.llama_n_ctx(self.handle)
        self.batch_size: int = llama.llama_n_ubatch(self.handle)
        self._vocabulary_size: int = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model.handle))
        self._tokens = (llama.llama_token * self.batch_size)()
        self._wanted = (ctypes.c_int8 * self.batch_size)()
        self._batch = llama.llama_batch(token=self._tokens, logits=self._wanted)
        self._cores, self._most_threads, self._threads = cores, spec.threads, 0
        # With layers on the CPU a token takes so long that a shortlist from the GPU gains nothing.
        all_layers = spec.layers > llama.llama_model_n_layer(model.handle)
        self._wholly_on_gpu = bool(spec.devices) and all_layers and not spec.cpu_tensors
        self._gpu_sampler: int | None = None
        self._gpu_shortlist = 0
        self.shortlist_on_gpu(_GPU_SHORTLISTS[0])

    def shortlist_on_gpu(self, count: int) -> bool:
        """Has the GPU hand over its best `count` logits, or a few more, if it can. 0 asks for all."""
        size = next((size for size in _GPU_SHORTLISTS if 0 < count <= size < self._vocabulary_size), 0)
        if self._wholly_on_gpu and size != self._gpu_shortlist:
            old, self._gpu_sampler, self._gpu_shortlist = self._gpu_sampler, None, size
            if size:
                self._gpu_sampler = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
                llama.llama_sampler_chain_add(self._gpu_sampler, llama.llama_sampler_init_top_k(size))
            llama.llama_set_sampler(self.handle, 0, self._gpu_sampler)
            if old:
                llama.llama_sampler_free(old)
        return bool(self._gpu_shortlist)

    @property
    def has_memory(self) -> bool:
        return bool(self._memory)

    def decode(self, tokens: Sequence[int], outputs: int) -> None:
        """Appends at most `batch_size` tokens, with logits for the last `outputs`. A GPU finishes later."""
        if (threads := min(self._most_threads, self._cores.count())) != self._threads:
            library.use_threads(self.handle, threads)
            self._threads = threads
        count = len(tokens)
        self._tokens[:count] = tokens
        self._wanted[:count] = [0] * (count - outputs) + [1] * outputs
        self._batch.n_tokens = count
        status = llama.llama_decode(self.handle, self._batch)
        if status == _ABORTED:
            raise Cancelled
        if status != 0:
            raise failure("engine_error", "The engine failed while it was running the model.")

    def logits(self, index: int = -1) -> NDArray[np.float32]:
        """Waits for the last decode. The row, or the GPU's shortlist of it, is valid until the next."""
        row = llama.llama_get_logits_ith(self.handle, index)
        if not row:
            raise failure("engine_error", "The engine returned no result.")
        count = llama.llama_get_sampled_logits_count_ith(self.handle, index) if self._gpu_shortlist else 0
        memory = (ctypes.c_float * (count or self._vocabulary_size)).from_address(
            ctypes.addressof(row.contents)
        )
        return np.frombuffer(memoryview(memory), np.float32)

    @contextmanager
    def interruptible(self, cancel: threading.Event) -> Iterator[None]:
        """The engine asks hundreds of times a batch, which is too often for single tokens."""
        callback = llama.ggml_abort_callback(lambda _user_data: cancel.is_set())
        llama.llama_set_abort_callback(self.handle, callback, None)
        try:
            yield
        finally:
            llama.llama_set_abort_callback(self.handle, llama.ggml_abort_callback(), None)

    def held_positions(self) -> range:
        first = llama.llama_memory_seq_pos_min(self._memory, 0)
        return range(first, llama.llama_memory_seq_pos_max(self._memory, 0) + 1)

    def remove_from(self, position: int) -> bool:
        return bool(llama.llama_memory_seq_rm(self._memory, 0, position, -1))

    def clear(self, *, wipe: bool = False) -> None:
        """After a fault, wipe: NaN outlives a plain clear."""
        llama.llama_memory_clear(self._memory, wipe)

    def state_size(self, *, partial: bool = False) -> int:
        return int(llama.llama_state_seq_get_size_ext(self.handle, 0, int(partial)))

    def save_state(self, *, partial: bool = False) -> State:
        """A partial state holds only what cannot be rewound: sliding windows and recurrent layers."""
        state = np.empty(self.state_size(partial=partial), np.uint8)
        size = llama.llama_state_seq_get_data_ext(self.handle, _pointer(state), state.size, 0, int(partial))
        return state[:size]

    def restore_state(self, state: State, *, partial: bool = False) -> bool:
        return bool(
            llama.llama_state_seq_set_data_ext(self.handle, _pointer(state), state.size, 0, int(partial))
        )

    def close(self) -> None:
        llama.llama_free(self.handle)


def _pointer(state: State) -> object:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
