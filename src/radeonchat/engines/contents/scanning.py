"""Reads what a native library holds from its bytes, in one pass and without loading it."""

import re
import zlib
from collections.abc import Iterator
from typing import IO

from msgspec import Struct

from radeonchat.engines.contents.gfx import GFX_PATTERN
from radeonchat.engines.contents.names import Binary

_CHUNK_BYTES = 8 * 2**20
# Chunks overlap by enough for the first block of a compressed bundle of GPU code.
_OVERLAP_BYTES = 2**18

_GPU_CODE = b"amdgcn-amd-amdhsa-"
_TARGET = re.compile(_GPU_CODE + f"-?({GFX_PATTERN})".encode())
# Text found in a backend's own code, and not in a library that merely links to it.
_OWN_CODE = {
    "rocm": (_GPU_CODE, b"__hipRegisterFatBinary"),
    "cuda": (b"__cudaRegisterFatBinary", b".nv_fatb"),
    "vulkan": (b"ggml_vulkan: ", b"GGML_VK_VISIBLE_DEVICES"),
    "cpu": (b"ggml_compute_forward", b"ggml-cpu.c"),
}
_ENTRY_POINTS = {b"cpu": "cpu", b"vk": "vulkan", b"cuda": "cuda", b"sycl": "sycl", b"metal": "metal"}
_ENTRY_POINT = re.compile(rb"ggml_backend_(cpu|vk|cuda|sycl|metal)_reg")
_LINKED_MODULE = re.compile(
    rb"ggml-(cpu|vulkan|cuda|hip|musa|sycl|metal)(?:-[0-9a-f]+)?[.\d]*\.(?:so|dll|dylib)"
)
_ROCM_LIBRARY = re.compile(rb"(?<=\0)(?:lib)?(?:amdhip64|hipblas|rocblas)(?:\.so\.\d+|(?:_\d+)?\.dll)(?=\0)")
# Compilers put the instruction vzeroupper after every use of AVX; elsewhere these bytes are chance.
_VZEROUPPER, _MANY = b"\xc5\xf8\x77", 50
_BUNDLE_HEADER_BYTES = {1: 20, 2: 24, 3: 32}


class Scan(Struct):
    backends: set[str] = set()
    gfx_targets: set[str] = set()
    rocm_libraries: set[str] = set()
    has_avx: bool = False


def scan(binary: Binary, file: IO[bytes]) -> Scan:
    found, entry_points, linked, avx_uses = Scan(), set[str](), set[str](), 0
    for chunk in _chunks(file):
        for backend, marks in _OWN_CODE.items():
            if backend not in found.backends and any(mark in chunk for mark in marks):
                found.backends.add(backend)
        if binary.backend == "cpu":
            avx_uses += chunk.count(_VZEROUPPER)
        elif binary.backend in ("rocm", "cuda") or binary.may_link_backends:
            for code in (chunk, *_compressed_bundles(chunk)):
                found.gfx_targets.update(target.decode() for target in _TARGET.findall(code))
            found.rocm_libraries.update(_rocm_libraries(chunk))
        if binary.may_link_backends:
            entry_points.update(_ENTRY_POINTS[name] for name in _ENTRY_POINT.findall(chunk))
            linked.update(name.decode() for name in _LINKED_MODULE.findall(chunk))
    if found.gfx_targets or any("amdhip64" in name for name in found.rocm_libraries):
        found.backends.add("rocm")
    if not linked:  # an entry point with no library to find it in is defined here
        found.backends |= entry_points
    if "rocm" in found.backends:  # ROCm's backend is CUDA's source, compiled for AMD
        found.backends.discard("cuda")
    if binary.backend:
        found.backends = {_module_backend(binary.backend, found.backends)}
    found.has_avx = avx_uses >= _MANY
    return found


def _module_backend(named: str, seen: set[str]) -> str:
    """A file's contents win over its name."""
    return named if named in seen or named not in _OWN_CODE or not seen else min(seen)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    tail = b""
    while fresh := file.read(_CHUNK_BYTES):
        yield tail + fresh
        tail = fresh[-_OVERLAP_BYTES:]


def _positions(chunk: bytes, text: bytes) -> Iterator[int]:
    position = -1
    while (position := chunk.find(text, position + 1)) >= 0:
        yield position


def _rocm_libraries(chunk: bytes) -> Iterator[str]:
    for text in (b"amdhip64", b"blas."):
        for position in _positions(chunk, text):
            if name := _ROCM_LIBRARY.search(chunk, max(0, position - 6), position + 20):
                yield name[0].decode()


def _compressed_bundles(chunk: bytes) -> Iterator[bytes]:
    """The list of targets at the head of each bundle made with clang's --offload-compress."""
    for position in _positions(chunk, b"CCOB"):
        version = int.from_bytes(chunk[position + 4 : position + 6], "little")
        method = int.from_bytes(chunk[position + 6 : position + 8], "little")
        if version not in _BUNDLE_HEADER_BYTES:
            continue
        import zstandard

        packed = chunk[position + _BUNDLE_HEADER_BYTES[version] : position + _OVERLAP_BYTES]
        try:
            if method == 0:
                yield zlib.decompressobj().decompress(packed, 2**13)
            else:
                yield zstandard.ZstdDecompressor().stream_reader(packed).read(2**13)
        except (zlib.error, zstandard.ZstdError):
            continue  # cut by the chunk's end, where the overlap gives another chance, or no bundle at all
