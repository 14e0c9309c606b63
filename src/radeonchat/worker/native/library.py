"""Loads the engine, and binds the few ggml functions that llama-cpp-python leaves out."""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import c_bool, c_char_p, c_int, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any


def _import_bindings() -> Any:
    if sys.platform == "win32":
        # The bindings let Windows look in the current folder first, where any ggml.dll would win.
        ctypes.windll.kernel32.SetDllDirectoryW(os.environ.get("LLAMA_CPP_LIB_PATH", ""))
    import llama_cpp

    return llama_cpp


# The bindings' annotations describe ctypes loosely, so they are used untyped.
llama = _import_bindings()

ENGINE_FOLDER = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or Path(llama.__file__).parent / "lib")
_WARNING, _ERROR, _CONTINUED = 3, 4, 5
_CPU_DEVICE = 0


def _bind(name: str, result: Any, *arguments: Any) -> Callable[..., Any]:
    # Linux finds a symbol in a library's dependencies too. Windows needs the DLL that holds it.
    libraries = [llama.llama_cpp._lib]
    if sys.platform == "win32":
        stems = ("ggml", "ggml-base", "libggml", "libggml-base")
        libraries += [ctypes.CDLL(str(p)) for stem in stems if (p := ENGINE_FOLDER / f"{stem}.dll").exists()]
    for library in libraries:
        if hasattr(library, name):
            function: Callable[..., Any] = ctypes.CFUNCTYPE(result, *arguments)((name, library))
            return function
    raise OSError(f"undefined symbol: {name}")


class DeviceProperties(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p), ("description", c_char_p), ("free", c_size_t), ("total", c_size_t),
        ("type", c_int), ("pci", c_char_p), ("capabilities", c_bool * 16),
    )  # fmt: skip


class _ThreadPoolParameters(ctypes.Structure):
    _fields_ = (
        ("cpu_mask", c_bool * 512), ("threads", c_int), ("priority", c_int), ("poll", c_uint32),
        ("strict_cpu", c_bool), ("paused", c_bool),
    )  # fmt: skip


device_count = _bind("ggml_backend_dev_count", c_size_t)
device_at = _bind("ggml_backend_dev_get", c_void_p, c_size_t)
device_named = _bind("ggml_backend_dev_by_name", c_void_p, c_char_p)
read_device_properties = _bind("ggml_backend_dev_get_props", None, c_void_p, c_void_p)
cpu_buffer_type = _bind("ggml_backend_cpu_buffer_type", c_void_p)
_device_of_type = _bind("ggml_backend_dev_by_type", c_void_p, c_int)
_registry_of = _bind("ggml_backend_dev_backend_reg", c_void_p, c_void_p)
_registry_function = _bind("ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
_load_modules = _bind("ggml_backend_load_all_from_path", None, c_char_p)
_init_thread_pool_parameters = _bind("ggml_threadpool_params_init", None, c_void_p, c_int)
_attach_thread_pool = _bind("llama_attach_threadpool", None, c_void_p, c_void_p, c_void_p)


class EngineLog:
    """Warnings and errors go to stderr, where the app reads them. All lines can be recorded."""

    def __init__(self) -> None:
        self._recorded: list[bytes] | None = None
        self._level = 0
        self._callback = llama.llama_log_callback(self._write)
        llama.llama_log_set(self._callback, None)

    def _write(self, level: int, text: bytes, _user_data: object) -> None:
        if level != _CONTINUED:
            self._level = level
        if self._level in (_WARNING, _ERROR):
            os.write(2, text)
        if self._recorded is not None:
            self._recorded.append(text)

    def record(self) -> None:
        self._recorded = []

    def take(self) -> str:
        text, self._recorded = b"".join(self._recorded or ()), None
        return text.decode(errors="replace")


def start_engine() -> EngineLog:
    log = EngineLog()
    # An engine with its backends linked in has registered them already.
    if device_count() == 0:
        _load_modules(os.fsencode(ENGINE_FOLDER))
    if device_count() == 0:  # the engine would go on to run whatever backends lie in the current folder
        raise OSError(f"no backends are loaded: none of those in {ENGINE_FOLDER} starts on this computer")
    llama.llama_backend_init()
    return log


_thread_pools: dict[int, int] = {}


def use_threads(context: int, threads: int) -> None:
    """Without a pool, ggml starts and joins its threads for every piece of work, many times a token."""
    if threads not in _thread_pools:
        address = _registry_function(_registry_of(_device_of_type(_CPU_DEVICE)), b"ggml_threadpool_new")
        parameters = _ThreadPoolParameters()
        _init_thread_pool_parameters(ctypes.byref(parameters), threads)
        _thread_pools[threads] = ctypes.CFUNCTYPE(c_void_p, c_void_p)(address)(ctypes.byref(parameters))
    _attach_thread_pool(context, _thread_pools[threads], None)
    llama.llama_set_n_threads(context, threads, threads)
