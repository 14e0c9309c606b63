"""Builds run the real CMake and compiler, on a tiny project that is laid out like the source release."""

import shutil
import sys
import threading

import psutil
import pytest
from msgspec.structs import replace

from radeonchat.base.findings import Cancelled
from radeonchat.engines import build_engine, find_engines, prepare_build, store
from radeonchat.engines.building.build import build_log
from tests.support.fake_engines import lay_rocm_sdk, pin_source_release, write_files
from tests.support.model_files import refusal

pytestmark = [
    pytest.mark.usefixtures("pip_engine"),
    pytest.mark.skipif(sys.platform == "win32", reason="builds with a Linux toolchain"),
]

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(tiny C)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_library(llama empty.c)
add_library(mtmd empty.c)
set_target_properties(llama PROPERTIES VERSION 1.0.0 SOVERSION 1)
function(backend name text)
    file(WRITE ${CMAKE_BINARY_DIR}/${name}.c "const char mark[] = \\"${text}\\";")
    add_library(ggml-${name} ${CMAKE_BINARY_DIR}/${name}.c)
    target_link_libraries(llama ggml-${name})
endfunction()
backend(cpu "")
"""
HONOURS_FLAGS = """
if (GGML_VULKAN)
    backend(vulkan "")
endif()
if (GGML_HIP)
    backend(hip "amdgcn-amd-amdhsa--${GPU_TARGETS}")
endif()
"""
VULKAN_SDK = [
    "include/vulkan/vulkan.hpp",
    "lib/libvulkan.so",
    "bin/glslc",
    "share/cmake/SPIRV-Headers/c.cmake",
]


@pytest.fixture
def release(tmp_path, monkeypatch):
    def write(cmake=HONOURS_FLAGS, code="int nothing;"):
        return pin_source_release(tmp_path, monkeypatch, {"CMakeLists.txt": PROJECT + cmake, "empty.c": code})

    return write


@pytest.fixture
def vega(machine_with):
    machine = machine_with("gfx900")
    write_files(machine.root / "usr", dict.fromkeys(VULKAN_SDK, b""))
    lay_rocm_sdk(machine.root, "6.4.3", ["gfx900", "gfx1030"])
    return machine


def prepare(backend, machine, *targets):
    return prepare_build(backend, machine, next(iter(machine.gpus), None), targets)


def build(backend, machine, archive, on_line=lambda _: None, cancel=None):
    seen = []
    build_engine(prepare(backend, machine), seen.append, on_line, cancel or threading.Event(), archive)
    return seen


def test_a_build_downloads_its_source_and_ignores_what_was_left_in_the_shell_and_the_folder(
    release, vega, monkeypatch, index
):
    index.publish("simple/llama-cpp-python", release())
    monkeypatch.setenv("CFLAGS", "--no-such-option")
    monkeypatch.setenv("CMAKE_TOOLCHAIN_FILE", "/no/such/file")
    write_files(store.build_home(), {"work/out/bin/libggml-cuda.so": b"", "work/out/CMakeCache.txt": b"junk"})
    lines = []
    progress = build("rocm", vega, None, lines.append)
    engine = find_engines()[0]
    assert (engine.origin, engine.backends, engine.gfx_targets) == ("built", ("cpu", "rocm"), ("gfx900",))
    assert engine.has_mtmd
    assert (engine.folder / "libllama.so").is_symlink() and not (store.build_home() / "work").exists()
    assert progress[-1].label == "Compiling" and progress[-1].done == progress[-1].total
    assert build_log().read_text().splitlines() == lines
    assert not [word for word in ("HIPBLAS=", "AMDGPU_TARGETS", "WMMA") if word in lines[0]]


@pytest.mark.parametrize(
    ("cmake", "code", "cause", "words"),
    [
        ("", "int nothing;", "cpu_only_build", "no ROCm backend"),
        ('backend(hip "amdgcn-amd-amdhsa--gfx1100")', "int nothing;", "unsupported_gfx", "not for gfx900"),
        ('message(FATAL_ERROR "No hipBLAS here")', "", "build_failed", "No hipBLAS here"),
        (
            'message(FATAL_ERROR "The HIP compiler\\nclang++: error: no device library")',
            "",
            "build_failed",
            "no device library",
        ),
        (HONOURS_FLAGS, "#include <lost.h>", "build_failed", "lost.h"),
    ],
)
def test_a_build_that_fails_or_lacks_its_backend_is_not_installed(release, vega, cmake, code, cause, words):
    finding = refusal(build, "rocm", vega, release(cmake, code))
    assert finding.cause == cause and words in finding.title and str(build_log()) in finding.fix
    assert [engine.origin for engine in find_engines()] == ["pip"]


def test_a_processor_with_amx_gets_an_engine_without_it(release, vega):
    cmake = """
    file(WRITE ${CMAKE_BINARY_DIR}/cpu.c "#if __AMX_INT8__ || !__AVX512VNNI__\\n#error\\n#endif\\n")
    target_compile_options(ggml-cpu PRIVATE -march=sapphirerapids)
    """
    build("cpu", vega, release(cmake))
    assert find_engines()[0].origin == "built"


def test_cancelling_ends_every_process_of_the_build(release, vega):
    stall = 'execute_process(COMMAND sh -c "echo stalled $$; exec sleep 500")'
    cancel, stalled = threading.Event(), []

    def on_line(line):
        if line.startswith("stalled"):
            stalled.append(psutil.Process(int(line.split()[1])))
            cancel.set()

    with pytest.raises(Cancelled):
        build("vulkan", vega, release(stall), on_line, cancel)
    _, alive = psutil.wait_procs(stalled, 2)
    assert stalled and all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not (store.build_home() / "work").exists()


def test_another_source_than_the_pinned_release_is_refused(tmp_path, vega):
    write_files(tmp_path, {"other.tar.gz": b"other"})
    assert refusal(build, "vulkan", vega, tmp_path / "other.tar.gz").cause == "wrong_version"


def test_everything_missing_is_named_at_once(machine_with, monkeypatch):
    monkeypatch.setenv("PATH", "")
    for name in ("CMAKE_PREFIX_PATH", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)
    machine = machine_with("gfx900")
    message = refusal(prepare, "vulkan", machine).message
    assert all(
        name in message for name in ("CMake", "Ninja", "compiler", "Vulkan headers", "glslc", "SPIR-V")
    )
    lay_rocm_sdk(machine.root, "5.7.1", ["gfx900"])
    assert "6.3 or newer (5.7 is installed)" in refusal(prepare, "rocm", machine).message
    shutil.rmtree(lay_rocm_sdk(machine.root, "7.2.4", ["gfx1100"]) / "lib/cmake/hipblas")
    shutil.rmtree(machine.root / "opt/rocm-5.7.1")
    message = refusal(prepare, "rocm", machine).message
    assert "hipBLAS" in message and "rocBLAS with kernels for gfx900" in message


def test_the_target_is_the_cards_own_unless_rocblas_only_knows_its_relative(vega, machine_with):
    assert prepare("rocm", vega).gfx_targets == ("gfx900",)
    assert prepare("rocm", machine_with("gfx1031")).gfx_targets == ("gfx1030",)
    assert prepare("rocm", machine_with(), "gfx906", "gfx1010").gfx_targets == ("gfx906", "gfx1010")
    assert refusal(prepare, "rocm", machine_with()).cause == "no_gpu_found"
    for target in ("gfx803", "gfx900 -DX=1", "vega"):
        assert refusal(prepare, "rocm", vega, target).cause == "unsupported_gfx"


def test_a_distributions_own_rocm_is_not_named_to_its_clang(machine_with):
    machine = machine_with("gfx1102")
    sdk = lay_rocm_sdk(machine.root, "6.4.3", ["gfx1102"])
    assert prepare("rocm", machine).tools.environment["ROCM_PATH"] == str(sdk)
    sdk.rename(machine.root / "usr")
    assert "ROCM_PATH" not in prepare("rocm", machine).tools.environment


def test_compilers_are_limited_by_free_memory(vega):
    assert prepare("cpu", replace(vega, cpu_cores=16, ram_available=7 * 2**30)).jobs == 3


def test_windows_builds_with_the_sdks_clang_and_ninja(machine_with):
    machine = machine_with("gfx1010", os="windows")
    sdk = machine.root / "Program Files/AMD/ROCm/6.4"
    shutil.copytree(lay_rocm_sdk(machine.root, "6.4.2", []), sdk)
    write_files(sdk, {"bin/clang.exe": b"", "bin/clang++.exe": b""})
    assert "Visual Studio" in refusal(prepare, "rocm", machine).message
    (machine.root / "Program Files/Microsoft Visual Studio/2022/BuildTools/VC/Tools/MSVC").mkdir(parents=True)
    tools = prepare("rocm", machine).tools
    assert {"-GNinja", f"-DCMAKE_CXX_COMPILER={sdk}/bin/clang++.exe"} <= set(tools.flags)
    assert tools.environment["HIP_PATH"] == str(sdk)
