import errno
import os
import shutil
import sys
import threading
import zipfile
from pathlib import Path

import pytest

from radeonchat.base.findings import Cancelled
from radeonchat.engines import find_engines, install_engine, install_from_file, launches, remove_engine, store
from radeonchat.engines.installing.index import ROCM_RUNTIME_VERSION
from tests.support.fake_engines import (
    ROCM_7,
    engine_files,
    kernel_files,
    lay_engine,
    lay_rocm,
    make_wheel,
    write_files,
    write_zip,
)
from tests.support.model_files import refusal

pytestmark = [
    pytest.mark.usefixtures("pip_engine"),
    pytest.mark.skipif(sys.platform == "win32", reason="installs Linux wheels"),
]


@pytest.fixture
def radeon(machine_with):
    return machine_with("gfx1100")


@pytest.fixture
def wheel(tmp_path):
    return make_wheel(tmp_path, engine_files("vulkan") | {"libpadding.so": bytes(3_000_000)})


def install(backend, machine, on_progress=lambda _: None, cancel=None):
    install_engine(backend, machine, machine.gpus[0], on_progress, cancel or threading.Event())


def from_file(file, backend, machine):
    install_from_file(file, backend, machine, lambda _: None, threading.Event())


def stored_files():
    return sorted(
        file.name for file in store.engines_root().rglob("*") if file.is_file() and file.name != "lock"
    )


def test_it_takes_the_pinned_version_for_this_platform_and_keeps_only_the_libraries(
    index, tmp_path, wheel, radeon
):
    for other in ({"version": "0.3.39"}, {"platform": "win_amd64"}, {"platform": "manylinux_2_17_aarch64"}):
        index.publish("vulkan/llama-cpp-python", make_wheel(tmp_path, {}, **other))
    index.publish("vulkan/llama-cpp-python", wheel)
    seen = []
    install("vulkan", radeon, seen.append)
    assert index.requests == [(wheel.name, 0)]
    assert (find_engines()[0].origin, find_engines()[0].backends) == ("installed", ("cpu", "vulkan"))
    assert stored_files() == sorted([*engine_files("vulkan"), "libpadding.so"])
    finished = [progress.label for progress in seen if progress.done == progress.total]
    assert finished == ["Downloading the Vulkan engine", "Unpacking"]


@pytest.mark.parametrize("junk", ['<a href="http://[x">', "<![x y>", "&#" + "9" * 5000 + ";<p>"], ids=len)
def test_broken_html_on_the_index_does_not_hide_the_wheel(index, wheel, radeon, junk):
    index.publish("vulkan/llama-cpp-python", wheel)
    index.pages["/vulkan/llama-cpp-python/"] += junk
    install("vulkan", radeon)
    assert find_engines()[0].origin == "installed"


def test_a_link_whose_name_no_file_can_have_is_passed_over(index, wheel, radeon):
    index.pages["/vulkan/llama-cpp-python/"] = f'<a href="/{wheel.name.replace("none", "no%00ne")}">'
    index.publish("vulkan/llama-cpp-python", wheel)
    install("vulkan", radeon)
    assert index.requests == [(wheel.name, 0)]


def test_a_cut_connection_is_resumed(index, wheel, radeon):
    index.publish("vulkan/llama-cpp-python", wheel)
    index.cuts = 1
    install("vulkan", radeon)
    assert index.requests == [(wheel.name, 0), (wheel.name, wheel.stat().st_size // 2)]
    assert "vulkan" in find_engines()[0].backends


def test_a_wrong_hash_installs_nothing(index, wheel, radeon):
    index.publish("vulkan/llama-cpp-python", wheel, sha256="0" * 64)
    assert refusal(install, "vulkan", radeon).cause == "checksum_mismatch"
    assert stored_files() == []


def test_an_index_without_the_wheel_says_so(index, tmp_path, radeon):
    assert "does not offer llama-cpp-python 0.3.38" in refusal(install, "vulkan", radeon).title
    index.publish("vulkan/llama-cpp-python", make_wheel(tmp_path, {}, platform="manylinux_2_99_x86_64"))
    assert "only for manylinux_2_99_x86_64" in refusal(install, "vulkan", radeon).title


def test_cancelling_keeps_the_old_engine_and_the_download(index, tmp_path, wheel, radeon):
    from_file(make_wheel(tmp_path / "old", engine_files("vulkan")), "vulkan", radeon)
    before, cancel = find_engines(), threading.Event()
    index.publish("vulkan/llama-cpp-python", wheel)
    with pytest.raises(Cancelled):
        install("vulkan", radeon, lambda progress: progress.label == "Unpacking" and cancel.set(), cancel)
    assert find_engines() == before
    install("vulkan", radeon)
    assert len(index.requests) == 1 and "libpadding.so" in stored_files()


def test_too_little_space_is_refused_before_anything_is_written(index, wheel, radeon, monkeypatch):
    index.publish("vulkan/llama-cpp-python", wheel)
    usage = shutil.disk_usage(wheel)._replace(free=1_000_000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert refusal(install, "vulkan", radeon).cause == "disk_full"
    assert refusal(from_file, wheel, "vulkan", radeon).cause == "disk_full"
    assert stored_files() == []


def test_a_disk_that_fills_up_meanwhile_leaves_the_old_engine(tmp_path, wheel, radeon, monkeypatch):
    from_file(make_wheel(tmp_path / "old", engine_files("vulkan")), "vulkan", radeon)
    before, files, real_open = find_engines(), stored_files(), Path.open

    def open_on_full_disk(path, mode="r", **options):
        return real_open(Path("/dev/full") if path.name == "libpadding.so" else path, mode, **options)

    monkeypatch.setattr(Path, "open", open_on_full_disk)
    with pytest.raises(OSError, check=lambda error: error.errno == errno.ENOSPC):
        from_file(wheel, "vulkan", radeon)
    assert (find_engines(), stored_files()) == (before, files)


@pytest.mark.parametrize(
    ("libraries", "details", "cause", "words"),
    [
        (engine_files(), {}, "cpu_only_build", "no Vulkan backend"),
        (engine_files("cuda"), {}, "wrong_vendor_build", "cuda"),
        (engine_files("rocm"), {}, "engine_missing", "a ROCm engine"),
        (engine_files("vulkan"), {"version": "0.3.16"}, "wrong_version", "0.3.16"),
        (engine_files("vulkan", windows=True), {"platform": "win_amd64"}, "wrong_platform", "for Windows"),
        (engine_files("vulkan"), {"platform": "linux_aarch64"}, "wrong_platform", "aarch64"),
        ({}, {"others": engine_files("vulkan")}, "bad_archive", "not a wheel"),
        (engine_files("vulkan") | {"../../../../../out": b""}, {}, "bad_archive", "outside"),
        (engine_files("vulkan"), {"others": {"C:\\out": b""}}, "bad_archive", "outside"),
    ],
)
def test_the_wrong_wheel_is_refused_with_the_cause(tmp_path, home, radeon, libraries, details, cause, words):
    finding = refusal(from_file, make_wheel(tmp_path, libraries, **details), "vulkan", radeon)
    assert finding.cause == cause and words in finding.title
    assert stored_files() == [] and not list(home.parent.rglob("out"))


def test_the_version_inside_a_wheel_wins_over_its_name(tmp_path, wheel, radeon):
    old = make_wheel(tmp_path / "old", engine_files("vulkan"), version="0.3.16")
    assert (
        refusal(from_file, old.rename(old.with_name(wheel.name)), "vulkan", radeon).cause == "wrong_version"
    )
    from_file(wheel.rename(tmp_path / "движок (1).zip"), "vulkan", radeon)
    assert "vulkan" in find_engines()[0].backends


def test_a_release_of_llama_cpp_or_a_folder_is_not_a_wheel(tmp_path, radeon):
    for wrong in (
        write_zip(tmp_path / "b1.zip", engine_files("vulkan")),
        lay_engine(tmp_path / "b1", "vulkan"),
    ):
        assert refusal(from_file, wrong, "vulkan", radeon).cause == "bad_archive"


def test_copies_become_one_file_links_are_dropped_and_grafted_libraries_stay(tmp_path, radeon):
    libraries = {
        name + version: data for name, data in engine_files("vulkan").items() for version in ("", ".1")
    }
    wheel = make_wheel(tmp_path, libraries, others={"llama_cpp_python.libs/libgomp-1a2b3c4d.so.1": b"gomp"})
    with zipfile.ZipFile(wheel, "a") as archive:
        link = zipfile.ZipInfo("llama_cpp/lib/link")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(tmp_path))
    from_file(wheel, "vulkan", radeon)
    folder = find_engines()[0].folder
    assert (folder / "libggml-vulkan.so").samefile(folder / "libggml-vulkan.so.1")
    assert not (folder / "libggml.so").samefile(folder / "libllama.so")
    assert (folder / "../../llama_cpp_python.libs/libgomp-1a2b3c4d.so.1").is_file()
    assert not os.path.lexists(folder / "link")


def test_one_change_at_a_time(wheel, radeon):
    with store.exclusive():
        assert refusal(from_file, wheel, "vulkan", radeon).cause == "busy"
        assert refusal(remove_engine, "vulkan").cause == "busy"


def test_older_versions_are_cleared_and_newer_ones_left_alone(wheel, radeon):
    older, newer = (lay_engine(store.engines_root() / version / "vulkan") for version in ("0.3.9", "0.3.100"))
    from_file(wheel, "vulkan", radeon)
    assert (older.exists(), newer.exists()) == (False, True)


# ---- ROCm ----


def publish_rocm(index, folder, *devices, libraries=ROCM_7):
    index.publish("rocm72/llama-cpp-python", make_wheel(folder, engine_files("rocm", avx=False)))
    contents = {
        "core": {f"_rocm_sdk_core/lib/{libraries[0]}": b"hip"},
        "libraries": {f"_rocm_sdk_libraries/lib/{name}": b"blas" for name in libraries[1:]},
    } | {f"device_{gfx}": {f"_rocm_sdk_libraries/.kpack/blas_lib_{gfx}.kpack": b"kernels"} for gfx in devices}
    for part, files in contents.items():
        name = f"rocm_sdk_{part}-{ROCM_RUNTIME_VERSION}"
        wheel = write_zip(
            folder / f"{name}-py3-none-linux_x86_64.whl", files | {f"{name}.dist-info/METADATA": ""}
        )
        index.publish(f"amd/rocm-sdk-{part.replace('_', '-')}", wheel)


def test_amds_runtime_comes_along_where_none_fits_and_remove_frees_everything(index, tmp_path, radeon):
    publish_rocm(index, tmp_path, "gfx1100")
    lay_rocm(radeon.root, kernels=["gfx942"])
    install("rocm", radeon)
    search_path = launches("rocm", radeon.gpus, radeon)[0].environment["LD_LIBRARY_PATH"]
    assert f"{store.rocm_runtime_home()}/_rocm_sdk_core/lib" in search_path and "/opt/" not in search_path
    assert remove_engine("rocm") > 0
    assert (stored_files(), remove_engine("rocm")) == ([], 0)


def test_a_system_runtime_that_fits_is_used(index, tmp_path, radeon):
    publish_rocm(index, tmp_path, "gfx1100")
    lay_rocm(radeon.root)
    install("rocm", radeon)
    assert len(index.requests) == 1 and launches("rocm", radeon.gpus, radeon)


def test_a_card_with_an_override_gets_the_kernels_it_will_run_and_others_keep_theirs(
    index, tmp_path, machine_with
):
    publish_rocm(index, tmp_path, "gfx1030", "gfx1100")
    first, second = machine_with("gfx1100"), machine_with("gfx1031")
    install("rocm", first)
    install("rocm", second)
    assert sum(name.startswith("llama") for name, _ in index.requests) == 1
    assert all(launches("rocm", machine.gpus, machine) for machine in (first, second))


def test_an_incomplete_runtime_is_not_installed(index, tmp_path, machine_with):
    publish_rocm(index, tmp_path, "gfx1100", libraries=("libamdhip64.so.8", *ROCM_7[1:]))
    assert "rocm-sdk-device-gfx1201" in refusal(install, "rocm", machine_with("gfx1201")).title
    assert "libamdhip64.so.7" in refusal(install, "rocm", machine_with("gfx1100")).title
    assert not store.rocm_runtime_home().exists()


def test_nothing_is_downloaded_for_a_card_that_the_wheel_leaves_out(index, tmp_path, machine_with):
    publish_rocm(index, tmp_path)
    finding = refusal(install, "rocm", machine_with("gfx906"))
    assert (finding.cause, "build" in finding.fix, index.requests) == ("unsupported_gfx", True, [])


def test_windows_takes_the_wheel_that_carries_its_libraries(index, tmp_path, machine_with):
    libraries = engine_files("rocm", windows=True) | kernel_files(["gfx1102"])
    index.publish("hip-radeon/llama-cpp-python", make_wheel(tmp_path, libraries))
    machine = machine_with("gfx1102", os="windows")
    write_files(machine.root, {"Windows/System32/amdhip64_7.dll": b""})
    install("rocm", machine)
    assert (find_engines()[0].folder / "rocblas/library/TensileLibrary_lazy_gfx1102.dat").is_file()
