"""What llama.cpp's files are called, on every system and in every kind of build."""

import re

from msgspec import Struct

# libggml-cpu-haswell.so, ggml-hip.dll, libllama.so.1.0.0, and auditwheel's libggml-base-1a2b3c4d.so.1
_LIBRARY = re.compile(
    r"(?:lib)?(?P<stem>(?:ggml|llama|mtmd)(?:[-_][\w-]+?)?)(?:-[0-9a-f]{8,32})?"
    r"(?:(?P<linux>\.so(?:\.\d+)*)|(?P<windows>\.dll)|(?P<macos>(?:\.\d+)*\.dylib))"
)
_PROGRAM = re.compile(r"(?:llama-server|llama-cli|llama|main|server)(?P<windows>\.exe)?")
_MODULE_BACKENDS = {"hip": "rocm", "rocm": "rocm"} | {
    name: name
    for name in (
        "blas", "cann", "cpu", "cuda", "hexagon", "kompute", "metal", "musa", "opencl", "openvino",
        "rpc", "sycl", "virtgpu", "vulkan", "webgpu", "zdnn", "zendnn",
    )
}  # fmt: skip


class Binary(Struct, frozen=True):
    stem: str  # "llama", "mtmd", "ggml-base", "ggml-cpu-haswell"; "program" for an executable
    system: str  # "linux", "windows" or "macos"

    @property
    def backend(self) -> str | None:
        """The backend that a library of this name is meant to be."""
        family, _, rest = self.stem.partition("-")
        return _MODULE_BACKENDS.get(rest.partition("-")[0]) if family == "ggml" else None

    @property
    def may_link_backends(self) -> bool:
        """Static builds, and those from before backends had their own files, keep them in here."""
        return self.stem in ("llama", "ggml", "program") or self.stem.startswith("ggml_")


def parse_binary(file_name: str) -> Binary | None:
    if library := _LIBRARY.fullmatch(file_name.lower()):
        return Binary(library["stem"], next(name for name in ("linux", "windows", "macos") if library[name]))
    if program := _PROGRAM.fullmatch(file_name.lower()):
        return Binary("program", "windows" if program["windows"] else "linux")
    return None
