"""What an engine imports, and what happens on a Windows that lacks some of it."""

import struct
import subprocess
import sys
import sysconfig
import threading
from pathlib import Path

import pytest

from radeonchat.engines import backend_status, inspect_path, install_from_file, store
from tests.support.fake_engines import (
    HIP_7,
    library_bytes,
    make_wheel,
    windows_library,
    write_files,
    write_zip,
)

OPENMP = "libomp140.x86_64.dll"
# Linked as upstream's workflow suggests: every backend is imported by ggml.dll.
ROCM_WHEEL = {
    "llama.dll": windows_library("GGML.dll", "MSVCP140.dll", "api-ms-win-crt-heap-l1-1-0.dll"),
    "ggml.dll": windows_library("ggml-cpu.dll", "ggml-hip.dll", "KERNEL32.dll"),
    "ggml-cpu.dll": windows_library(OPENMP, content=library_bytes("cpu")),
    "ggml-hip.dll": windows_library(*HIP_7, content=library_bytes("rocm", needs=())),
    "libhipblas.dll": windows_library("rocblas.dll"),
    "rocblas.dll": windows_library("amdhip64_7.dll"),
    "llama-common.dll": windows_library("libssl-3-x64.dll"),
}


@pytest.fixture
def install_on_windows(machine_with, tmp_path, pip_engine, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("SYSTEMROOT", raising=False)
    machine = machine_with("gfx1100", os="windows")
    write_files(machine.root / "Windows/System32", dict.fromkeys(["kernel32.dll", "amdhip64_7.dll"], b""))

    def install(libraries):
        install_from_file(make_wheel(tmp_path, libraries), "rocm", machine, lambda _: None, threading.Event())
        return backend_status("rocm", machine, machine.gpus[0])

    return install


def test_needs_follow_the_imports_of_what_is_loaded_in_a_folder_and_in_an_archive(tmp_path):
    expected = ("amdhip64_7.dll", "api-ms-win-crt-heap-l1-1-0.dll", "kernel32.dll", OPENMP, "msvcp140.dll")
    for path in (
        write_files(tmp_path / "engine", ROCM_WHEEL),
        write_zip(tmp_path / "engine.zip", ROCM_WHEEL),
    ):
        assert inspect_path(path).needs == {"cpu": expected, "rocm": expected}


@pytest.mark.skipif(sys.platform != "linux", reason="compiles a Linux library")
def test_a_module_needs_what_it_is_linked_to_and_the_other_backends_do_not(tmp_path):
    for name, linked in [("libllama.so", "-lc"), ("libggml-cpu.so", "-lc"), ("libggml-vulkan.so", "-lm")]:
        compiler = ["cc", "-shared", "-nostdlib", "-x", "c", "/dev/null", "-Wl,--no-as-needed", linked]
        subprocess.run([*compiler, "-o", tmp_path / name], check=True)
    needs = inspect_path(tmp_path).needs
    assert needs["cpu"] == ("libc.so.6",) and "libm.so.6" in needs["vulkan"]


def test_absent_libraries_are_named_and_nobody_is_sent_to_amd(install_on_windows):
    status = install_on_windows(ROCM_WHEEL)
    assert (status.state, status.reason.cause) == ("failed", "library_missing")
    assert f"{OPENMP}, msvcp140.dll," in status.reason.title and "Visual C++" in status.reason.fix
    assert "Adrenalin" not in status.reason.message


def test_what_may_be_passed_on_is_supplied_with_all_that_it_needs(install_on_windows):
    spares = {
        "redistributable/libomp.dll": windows_library("VCRUNTIME140_9.dll", content=b"LLVM"),
        "shiboken6/msvcp140.dll": windows_library(),
        "shiboken6/vcruntime140_9.dll": windows_library(),
        "shiboken6/vcomp140.dll": windows_library(),
    }
    write_files(Path(sysconfig.get_path("platlib")), spares)
    assert install_on_windows(ROCM_WHEEL).state == "untested"
    folder = store.engine_home("rocm") / store.LIBRARY_FOLDER
    assert {file.name for file in folder.iterdir()} - ROCM_WHEEL.keys() == {
        OPENMP,
        "msvcp140.dll",
        "vcruntime140_9.dll",
    }
    assert b"LLVM" in (folder / OPENMP).read_bytes()


def test_a_cut_library_is_no_crash(tmp_path):
    for size in (2, 70, 300, 520):
        folder = write_files(tmp_path / str(size), {name: whole[:size] for name, whole in ROCM_WHEEL.items()})
        assert inspect_path(folder).has_llama


def test_a_linux_library_whose_imports_have_no_names_is_no_crash(tmp_path):
    header = b"\x7fELF\2\1\1" + struct.pack("<9xHHIQQQI6H", 3, 62, 1, 0, 64, 120, 0, 64, 56, 1, 64, 2, 0)
    dynamic_segment = struct.pack("<II6Q", 2, 0, 248, 0, 0, 32, 32, 8)
    sections = bytes(64) + struct.pack("<II4QII2Q", 0, 6, 0, 0, 248, 32, 0, 0, 8, 16)  # linked to no names
    one_import = struct.pack("<4Q", 1, 0, 0, 0)
    folder = write_files(tmp_path, {"libllama.so": header + dynamic_segment + sections + one_import})
    assert inspect_path(folder).has_llama
