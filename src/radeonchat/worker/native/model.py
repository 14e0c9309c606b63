"""A model's weights, loaded onto the chosen devices."""

import ctypes
import threading
from collections.abc import Callable

from radeonchat.base.findings import Cancelled, failure
from radeonchat.worker.native import library
from radeonchat.worker.native.library import llama
from radeonchat.worker.protocol import LoadSpec


class _Override(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


def needs_own_head(spec: LoadSpec) -> bool:
    """The engine skips a file's drafting head unless it is asked for."""
    return bool(spec.draft and spec.draft.kind == "mtp" and spec.draft.path is None)


class Model:
    def __init__(
        self, spec: LoadSpec, on_progress: Callable[[float], None], cancel: threading.Event, dry: bool
    ) -> None:
        def report(fraction: float, _user_data: object) -> bool:
            on_progress(fraction)
            return not cancel.is_set()

        handles = [library.device_named(name.encode()) for name in spec.devices]
        if not all(handles):
            raise failure("no_gpu_found", "The engine no longer sees the chosen GPU.")
        # The engine keeps bare pointers to these. Each array ends in zeros; no devices means the CPU.
        self._devices = (ctypes.c_void_p * (len(handles) + 1))(*handles)
        self._split = (ctypes.c_float * llama.llama_max_devices())(*spec.split)
        self._overrides = (_Override * (len(spec.cpu_tensors) + 1))(
            *(_Override(pattern.encode(), library.cpu_buffer_type()) for pattern in spec.cpu_tensors)
        )
        self._progress = llama.llama_progress_callback(report)

        parameters = llama.llama_model_default_params()
        parameters.devices = ctypes.addressof(self._devices)
        parameters.n_gpu_layers = min(spec.layers, 2**16) if spec.devices else 0
        if len(spec.devices) > 1:
            parameters.tensor_split = self._split
        if spec.cpu_tensors:
            parameters.tensor_buft_overrides = ctypes.addressof(self._overrides)
        parameters.progress_callback = self._progress
        parameters.use_extra_bufts = spec.repack
        parameters.no_alloc = dry
        parameters.load_mtp = needs_own_head(spec)
        if dry or not spec.mmap:
            parameters.load_mode = llama.LLAMA_LOAD_MODE_NONE
        # Named one by one: the engine's own search for parts misses a name that ends in ".GGUF".
        paths = (ctypes.c_char_p * (1 + len(spec.later_parts)))(spec.path, *spec.later_parts)
        self.handle: int = llama.llama_model_load_from_splits(paths, len(paths), parameters)
        if not self.handle:
            raise Cancelled if cancel.is_set() else failure("engine_error", "The model could not be loaded.")
        self.blocks: int = llama.llama_model_n_layer(self.handle)
        self.input_width: int = llama.llama_model_n_embd_inp(self.handle)
        self.output_width: int = llama.llama_model_n_embd_out(self.handle)
        self.trained_context: int = llama.llama_model_n_ctx_train(self.handle)
        self.architecture = self._metadata("general.architecture")
        self.sliding_window: int = llama.llama_model_n_swa(self.handle)
        self.is_recurrent = bool(
            llama.llama_model_is_recurrent(self.handle) or llama.llama_model_is_hybrid(self.handle)
        )

    def chat_template(self, name: str | None = None) -> str | None:
        source: bytes | None = llama.llama_model_chat_template(self.handle, name and name.encode())
        return source.decode(errors="replace") if source else None

    def setting(self, key: str) -> str:
        """One of the architecture's own keys, as text. Empty if the file lacks it."""
        return self._metadata(f"{self.architecture}.{key}")

    def _metadata(self, key: str) -> str:
        value = ctypes.create_string_buffer(256)
        llama.llama_model_meta_val_str(self.handle, key.encode(), value, len(value))
        return value.value.decode(errors="replace")

    def close(self) -> None:
        llama.llama_model_free(self.handle)
