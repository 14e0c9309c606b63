import importlib.util
import io
import struct
import sys
import tarfile
import zipfile
import zlib
from pathlib import Path

import psutil
import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from radeonchat.base.findings import RadeonChatError
from radeonchat.engines import inspect_path
from radeonchat.engines.contents import archives, scanning
from radeonchat.engines.contents.names import parse_binary
from tests.support.fake_engines import (
    HIP_7,
    ROCM_7,
    engine_files,
    kernel_files,
    lay_engine,
    library_bytes,
    make_wheel,
    write_files,
    write_zip,
)


def refusal(path):
    with pytest.raises(RadeonChatError) as caught:
        inspect_path(path)
    return caught.value.finding


def test_the_real_engines(vulkan_engine):
    shipped = inspect_path(vulkan_engine)
    assert (shipped.backends, shipped.gfx_targets, shipped.has_avx) == (("cpu", "vulkan"), (), True)
    assert not inspect_path(vulkan_engine / "libggml-cpu-sse42.so").has_avx
    assert inspect_path(vulkan_engine / "libggml-cpu-haswell.so").has_avx


def test_real_libraries_that_only_link_to_a_backend_do_not_hold_it(tmp_path):
    libraries = Path(importlib.util.find_spec("llama_cpp").origin).with_name("lib")
    assert "cpu" in inspect_path(libraries).backends
    core = [
        file for file in libraries.iterdir() if (binary := parse_binary(file.name)) and not binary.backend
    ]
    assert inspect_path(write_files(tmp_path, {file.name: file.read_bytes() for file in core})).backends == ()


def test_a_wheel_is_read_by_its_contents_not_its_name(tmp_path):
    wheel = make_wheel(
        tmp_path, engine_files("rocm", gfx=["gfx1100", "gfx90a:xnack+", "gfx11-generic"], avx=False)
    )
    contents = inspect_path(wheel.rename(tmp_path / "vulkan-gfx1201 (1).download"))
    assert contents.backends == ("cpu", "rocm")
    assert contents.gfx_targets == ("gfx90a", "gfx1100", "gfx11-generic")
    assert (contents.rocm_libraries, contents.version, contents.has_avx) == (ROCM_7, "0.3.38", False)


def test_a_windows_release_keeps_the_kernels_of_rocblas_apart_from_its_own(tmp_path):
    files = engine_files("rocm", windows=True, gfx=["gfx1102"], needs=HIP_7) | kernel_files(
        ["gfx906", "gfx1102"]
    )
    files["rocblas.dll"] = files["amd_comgr.dll"] = library_bytes("rocm", gfx=["gfx803"])
    files |= {"GGML-RPC.DLL": b"MZ", "ggml-vulkan.lib": b"", "ggml-cuda.h": b"", "llama-server.exe": b"MZ"}
    contents = inspect_path(
        write_zip(tmp_path / "r.zip", {f"bin\\{name}": data for name, data in files.items()})
    )
    assert (contents.backends, contents.gfx_targets) == (("cpu", "rocm", "rpc"), ("gfx1102",))
    assert (contents.rocblas_targets, contents.rocm_libraries) == (("gfx906", "gfx1102"), HIP_7)
    assert contents.systems == ("windows",)


@pytest.mark.parametrize("compression", ["gz", "xz"])
def test_a_linux_release_with_versioned_names_and_links(tmp_path, compression):
    with tarfile.open(release := tmp_path / "release", f"w:{compression}") as tar:
        for name, content in engine_files("vulkan").items():
            entry, link = tarfile.TarInfo(f"llama-b1/{name}.0.9.4"), tarfile.TarInfo(f"llama-b1/{name}")
            entry.size, link.type, link.linkname = len(content), tarfile.SYMTYPE, f"{name}.0.9.4"
            tar.addfile(link)
            tar.addfile(entry, io.BytesIO(content))
    assert inspect_path(release).backends == ("cpu", "vulkan")
    release.write_bytes(release.read_bytes()[:-60])
    assert refusal(release).cause == "bad_archive"


@pytest.mark.parametrize(
    ("name", "holds", "backends"),
    [
        ("libggml-cuda.so", ["cuda"], ("cuda",)),
        ("libggml-cuda.so", ["rocm"], ("rocm",)),
        ("libggml-hip.so", ["cpu"], ("cpu",)),
        ("libggml-hip-0a1b2c3d.so.1", ["rocm"], ("rocm",)),
        ("ggml-cpu-zen4.dll", ["cpu"], ("cpu",)),
        ("libggml-metal.0.9.4.dylib", [], ("metal",)),
        ("ggml-sycl.dll", [], ("sycl",)),
        ("llama.dll", ["cpu", "vulkan"], ("cpu", "vulkan")),
        ("libllama.so", ["cpu", "rocm"], ("cpu", "rocm")),
        ("libggml.so", ["cpu", "cuda"], ("cpu", "cuda")),
        ("main.exe", ["cpu", "cuda"], ("cpu", "cuda")),
        ("llama-server", ["cpu", "vulkan"], ("cpu", "vulkan")),
    ],
)
def test_modules_and_static_builds(tmp_path, name, holds, backends):
    write_files(tmp_path, {f"deep/er/{name}": b"".join(map(library_bytes, holds))})
    assert inspect_path(tmp_path).backends == backends


@pytest.mark.parametrize(("method", "compress"), [(0, zlib.compress), (1, zstandard.compress)])
@pytest.mark.parametrize(("version", "sizes"), [(1, 12), (2, 16), (3, 24)])
def test_targets_inside_compressed_bundles(tmp_path, method, compress, version, sizes):
    packed = compress(b"__CLANG_OFFLOAD_BUNDLE__" + library_bytes("rocm", gfx=["gfx1010", "gfx906"]))
    bundle = b"CCOB" + struct.pack("<HH", version, method) + bytes(sizes) + packed
    write_files(tmp_path, {"libggml-hip.so": b"CCOB\2\0\1\0 by chance " * 3 + bundle + bytes(99)})
    assert inspect_path(tmp_path).gfx_targets == ("gfx906", "gfx1010")


@given(st.integers(1, 200))
def test_chunks_may_end_anywhere(padding):
    content = bytes(padding) + library_bytes("rocm", gfx=["gfx1100", "gfx90c"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(scanning, "_CHUNK_BYTES", 64)
        found = scanning.scan(parse_binary("libggml-hip.so"), io.BytesIO(content))
    assert (found.gfx_targets, found.rocm_libraries) == ({"gfx1100", "gfx90c"}, set(ROCM_7))


def test_what_is_not_an_engine_is_refused_with_its_cause(tmp_path):
    wheel = make_wheel(tmp_path, engine_files("vulkan")).read_bytes()
    files = {"page.whl": b"<!DOCTYPE html>", "empty.zip": b"", "cut.whl": wheel[:300], "notes/main": b"text"}
    files["flipped.whl"] = wheel.replace(b"Found", b"found")
    write_files(tmp_path, files)
    for name in ("page.whl", "empty.zip", "cut.whl", "flipped.whl"):
        assert (refusal(tmp_path / name).cause, name in refusal(tmp_path / name).title) == (
            "bad_archive",
            True,
        )
    assert refusal(tmp_path / "absent").cause == "file_not_found"
    assert refusal(tmp_path / "notes").cause == "engine_missing"


def test_limits(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 1000)
    assert refusal(make_wheel(tmp_path, engine_files())).cause == "too_large"
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    assert refusal(lay_engine(tmp_path / "engine")).cause == "too_large"


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_UNPACKED_BYTES", "MAX_ZIP_INDEX_BYTES"])
def test_a_zip_past_a_limit_is_refused_before_a_file_is_read(tmp_path, monkeypatch, limit):
    wheel = make_wheel(tmp_path, engine_files(), others={f"notes/{n}": b"1234" for n in range(3000)})
    monkeypatch.setattr(archives, limit, {"MAX_FILES": 3000, "MAX_UNPACKED_BYTES": 9000}.get(limit, 99_000))
    monkeypatch.delattr(zipfile.ZipFile, "open")
    assert refusal(wheel).cause == "too_large"


def tar_header(kind, size=0):
    entry = tarfile.TarInfo("x")
    entry.type, entry.size = kind, size
    return entry.tobuf(tarfile.GNU_FORMAT)


def test_folders_in_a_tar_count_as_files(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_FILES", 3)
    write_files(tmp_path, {"a.tar": tar_header(tarfile.DIRTYPE) * 4 + bytes(1024)})
    assert refusal(tmp_path / "a.tar").cause == "too_large"


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE, b"Z"])
def test_a_huge_tar_entry_that_is_no_file_is_not_read(tmp_path, kind):
    write_files(tmp_path, {"a.tar": tar_header(kind, 2**40) + bytes(1024)})
    assert "no file claims" in refusal(tmp_path / "a.tar").detail


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip_that_would_be_unpacked_without_a_bound_is_refused(tmp_path, method):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("libllama.so", b"")
    assert "unusual way" in refusal(tmp_path / "a.zip").title


def test_a_zip_with_a_garbled_name_or_offset_is_damaged(tmp_path):
    whole = write_zip(tmp_path / "a.zip", {"é/libllama.so": b"x"}).read_bytes()
    for content in (whole.replace("é".encode(), b"\xff\xff"), whole[:-6] + b"\xff\xff\0\0\0\0"):
        (tmp_path / "a.zip").write_bytes(content)
        assert "damaged" in refusal(tmp_path / "a.zip").title


@pytest.mark.skipif(sys.platform != "linux", reason="it caps the address space")
def test_a_header_that_asks_for_a_huge_dictionary_is_damage(tmp_path):
    (archive := tmp_path / "engine.tar").write_bytes(b"\0" + b"\xff" * 12 + b"\0")
    process = psutil.Process()
    before = process.rlimit(psutil.RLIMIT_AS)
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + 2**30, before[1]))
    try:
        with pytest.raises(RadeonChatError) as refused:
            inspect_path(archive)
    finally:
        process.rlimit(psutil.RLIMIT_AS, before)
    assert refused.value.finding.cause == "bad_archive"
