"""Engines, wheels and ROCm installations for tests.

`lay_engine`, `make_wheel` and `lay_rocm` write files that only look right. `link_engine` and
`compile_stand_in` make an engine that runs, with a GPU played by stand_in_gpu.c.
"""

import hashlib
import importlib.util
import io
import json
import shutil
import struct
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

from radeonchat.base.program import ENGINE_VERSION
from radeonchat.engines import store
from radeonchat.engines.installing.index import SOURCE_NAME

GIB = 2**30
LINUX_WHEEL_TARGETS = ("gfx90a", "gfx1030", "gfx1100", "gfx1101", "gfx1102", "gfx1151", "gfx1201")
ROCM_7 = ("libamdhip64.so.7", "libhipblas.so.3", "librocblas.so.5")
ROCM_6 = ("libamdhip64.so.6", "libhipblas.so.2", "librocblas.so.4")
HIP_7 = ("amdhip64_7.dll", "libhipblas.dll", "rocblas.dll")
THIS_PLATFORM = "win_amd64" if sys.platform == "win32" else "linux_x86_64"


def library_bytes(backend, *, gfx=LINUX_WHEEL_TARGETS, needs=ROCM_7, avx=True):
    marks = {
        "cpu": [b"ggml_compute_forward_mul_mat", b"\xc5\xf8\x77\xc3" * 500 * avx],
        "vulkan": [b"ggml_vulkan: Found %zu Vulkan devices:"],
        "cuda": [b"__cudaRegisterFatBinary", b"ggml_backend_cuda_reg", b"libcudart.so.12"],
        "rocm": [b"__hipRegisterFatBinary", b"ggml_backend_cuda_reg", *(name.encode() for name in needs)]
        + [f"hipv4-amdgcn-amd-amdhsa--{target}".encode() for target in gfx],
    }
    return b"\0".join([b"\x7fELF", *marks.get(backend, []), b""])


def windows_library(*imports, content=b""):
    """A 64-bit DLL with no code, whose import table names these DLLs."""
    start, lookup = 0x1000, 20 * (len(imports) + 1)
    names = [name.encode().ljust(64, b"\0") for name in imports]
    table = b"".join(
        struct.pack("<5I", start + lookup, 0, 0, start + lookup + 16 + 64 * number, start + lookup)
        for number in range(len(imports))
    )
    section = table + bytes(20) + struct.pack("<2Q", 2**63 + 1, 0) + b"".join(names) + b"\0" + content
    section = section.ljust(-(-len(section) // 512) * 512, b"\0")
    header = b"MZ".ljust(60, b"\0") + struct.pack("<I4s2H12x2H", 64, b"PE", 0x8664, 1, 240, 0x2022)
    header += struct.pack(
        "<H22xQ2I16x2I44xI8x2I112x", 0x20B, 2**32, 0x1000, 512, 2**20, 512, 16, start, lookup
    )
    header += struct.pack("<8s4I12xI", b".idata", len(section), start, len(section), 512, 0xC0000040)
    return header.ljust(512, b"\0") + section


def engine_files(*backends, windows=False, **details):
    name = (lambda stem: f"{stem}.dll") if windows else (lambda stem: f"lib{stem}.so")
    files = {name(stem): library_bytes(stem) for stem in ("llama", "ggml", "ggml-base")}
    for backend in ("cpu", *backends):
        files[name("ggml-hip" if backend == "rocm" else f"ggml-{backend}")] = library_bytes(
            backend, **details
        )
    return files


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def lay_engine(folder, *backends, **details):
    return write_files(folder, engine_files(*backends, **details))


def install(name, *backends, **details):
    return lay_engine(store.engine_home(name) / store.LIBRARY_FOLDER, *(backends or [name]), **details)


def write_zip(path, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def make_wheel(folder, libraries, *, version=ENGINE_VERSION, platform=THIS_PLATFORM, others=None):
    files = {f"llama_cpp/lib/{name}": content for name, content in libraries.items()} | (others or {})
    files["llama_cpp/__init__.py"] = b""
    files[f"llama_cpp_python-{version}.dist-info/METADATA"] = f"Name: llama_cpp_python\nVersion: {version}\n"
    return write_zip(folder / f"llama_cpp_python-{version}-py3-none-{platform}.whl", files)


def kernel_files(targets):
    return {f"rocblas/library/TensileLibrary_lazy_{target}.dat": b"kernels" for target in targets}


def lay_rocm(root, version="7.2.4", kernels=LINUX_WHEEL_TARGETS, *, libraries=ROCM_7, loadable=False):
    """ROCm where AMD's packages put it, below the root of a described machine."""
    home = write_files(root / "opt" / f"rocm-{version}", {".info/version": f"{version}-93\n".encode()})
    write_files(home / "lib", dict.fromkeys(libraries, b"\x7fELF") | kernel_files(kernels))
    for name in libraries if loadable else ():
        _cc("-x", "c", "/dev/null", f"-Wl,-soname,{name}", "-o", home / "lib" / name)
    return home


def link_engine(folder, real_engine, *, vulkan=False):
    """A working engine for the CPU alone, or with the real Vulkan backend."""
    folder.mkdir(parents=True, exist_ok=True)
    for library in real_engine.glob("lib*.so*"):
        if "-cpu" not in library.name and (vulkan or "vulkan" not in library.name):
            (folder / library.name).symlink_to(library)
    (folder / "libggml-cpu.so").symlink_to(real_engine / "libggml-cpu-haswell.so")
    return folder


def lay_rocm_sdk(root, version, kernels, **details):
    """ROCm with what a build looks for."""
    major, minor, _ = version.split(".")
    header = f"#define HIP_VERSION_MAJOR {major}\n#define HIP_VERSION_MINOR {minor}\n".encode()
    files = dict.fromkeys(["llvm/bin/clang++", "lib/cmake/hipblas/c.cmake", "lib/cmake/rocblas/c.cmake"], b"")
    home = lay_rocm(root, version, kernels, **details)
    return write_files(home, files | {"include/hip/hip_version.h": header})


def pin_source_release(folder, monkeypatch, files):
    """An archive that the app takes for the pinned release, whose llama.cpp consists of these texts."""
    with tarfile.open(archive := folder / SOURCE_NAME, "w:gz") as tar:
        for name, text in files.items():
            entry = tarfile.TarInfo(f"release/vendor/llama.cpp/{name}")
            entry.size = len(text.encode())
            tar.addfile(entry, io.BytesIO(text.encode()))
    pinned = hashlib.sha256(archive.read_bytes()).hexdigest()
    for module in ("installing.index", "building.source"):
        monkeypatch.setattr(f"radeonchat.engines.{module}.SOURCE_SHA256", pinned)
    return archive


def engine_without_avx(folder, real_engine):
    """pip's engine, whose backends are linked in, with CPU code like that of upstream's ROCm wheels."""
    libraries = Path(importlib.util.find_spec("llama_cpp").origin).with_name("lib")
    folder.mkdir(parents=True)
    for file in libraries.glob("lib*.so*"):
        shutil.copy(real_engine / "libggml-cpu-sse42.so" if "-cpu" in file.name else file, folder / file.name)
    return folder


class Journal:
    """What a stand-in GPU was asked to do, in any process."""

    def __init__(self, path):
        self.path = path

    def entries(self, event):
        """The process id, HSA_OVERRIDE_GFX_VERSION and ROCR_VISIBLE_DEVICES at each; "-" where unset."""
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [tuple(line.split()[1:]) for line in lines if line.startswith(event)]


def compile_stand_in(
    folder, engine_source, backend, gpu, *, fault="", gfx=LINUX_WHEEL_TARGETS, rocm=None, buffer_limit=None
):
    """Adds a "rocm" or "vulkan" backend that plays `gpu` to an engine made by `link_engine`.

    `rocm` is a loadable `lay_rocm` to link to. `fault` is abort, segfault, segfault_if_overridden, hang,
    no_device, hidden_by_layer, computes_nothing, unhurried, slow_flash_attention or slow_plain_attention.
    On Linux, Vulkan's name, heaps and largest buffer are those that Mesa's RADV gives.
    """
    journal = Journal(folder / f"{backend}.journal")
    radv = backend == "vulkan" and gpu.luid is None
    heaps = [gpu.vram_bytes or 0, gpu.shared_bytes if gpu.integrated else 0]
    texts = {
        "BACKEND": "ROCm" if backend == "rocm" else "Vulkan",
        "TARGETS": " ".join(f"hipv4-amdgcn-amd-amdhsa--{target}" for target in gfx if backend == "rocm"),
        "DESCRIPTION": f"{gpu.name} (RADV {gpu.gfx.upper()})" if radv else gpu.name,
        "PCI": gpu.pci,
        "GFX": gpu.gfx,
        "ROCR_NAME": gpu.uuid or str(gpu.kfd_index),
        "FAULT": fault,
        "CPU_LIBRARY": str(folder / "libggml-cpu.so"),
        "JOURNAL": str(journal.path),
    }
    _cc(
        Path(__file__).with_name("stand_in_gpu.c"),
        *(f"-D{name}={json.dumps(text)}" for name, text in texts.items()),
        f"-DVRAM={sum(heaps) if backend == 'vulkan' else max(heaps)}ull",
        f"-DBUFFER_LIMIT={buffer_limit or (4 * GIB - 4 if radv else 2 * GIB)}ull",
        f"-DKIND=GGML_BACKEND_DEVICE_TYPE_{'IGPU' if gpu.integrated else 'GPU'}",
        *(f"-I{engine_source / 'ggml' / part}" for part in ("include", "src")),
        "-Wl,--no-as-needed",
        folder / "libggml.so",
        folder / "libggml-base.so",
        *(sorted((rocm / "lib").glob("lib*.so*")) if rocm else ()),
        "-o",
        folder / ("libggml-hip.so" if backend == "rocm" else "libggml-vulkan.so"),
    )
    return journal


def _cc(*arguments):
    subprocess.run(["cc", "-shared", "-fPIC", *map(str, arguments)], check=True)
