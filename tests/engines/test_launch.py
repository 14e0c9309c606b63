import os
import sys
import threading

import pytest
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.engines import discovery, find_engines, install_from_file, launches, remove_engine, store
from radeonchat.engines.rocm.runtime import find_rocm_runtimes
from tests.support.fake_engines import (
    HIP_7,
    ROCM_6,
    ROCM_7,
    engine_files,
    install,
    kernel_files,
    lay_engine,
    lay_rocm,
    make_wheel,
    write_files,
)

pytestmark = [
    pytest.mark.usefixtures("pip_engine"),
    pytest.mark.skipif(sys.platform == "win32", reason="describes Linux machines"),
]


def rocm(machine):
    return launches("rocm", machine.gpus[:1], machine)


def reason(backend, machine):
    with pytest.raises(RadeonChatError) as caught:
        launches(backend, machine.gpus[:1], machine)
    return caught.value.finding


def overrides(launch):
    return {name: value for name, value in launch.environment.items() if name.startswith("HSA_OVERRIDE")}


# ---- Finding ----


def test_engines_come_in_order_and_never_from_another_version(tmp_path, monkeypatch):
    lay_engine(store.engines_root() / "0.3.16" / "rocm" / store.LIBRARY_FOLDER, "rocm")
    install("vulkan")
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(lay_engine(tmp_path / "mine", "cuda")))
    found = [(engine.origin, engine.backends) for engine in find_engines()]
    assert found == [("environment", ("cpu", "cuda")), ("installed", ("cpu", "vulkan")), ("pip", ("cpu",))]


def test_the_frozen_app_uses_its_own_engine_and_keeps_its_libraries_to_itself(
    tmp_path, monkeypatch, machine_with
):
    engine = lay_engine(tmp_path / "bundle" / "engine", "vulkan")
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "_MEIPASS", str(engine.parent), raising=False)
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{engine.parent}:/theirs")
    monkeypatch.setenv("LD_LIBRARY_PATH_ORIG", "/theirs")
    (launch,) = launches("vulkan", (), machine_with())
    assert (launch.engine.origin, launch.environment["LD_LIBRARY_PATH"]) == ("bundled", f"{engine}:/theirs")


def test_libraries_are_read_once_until_they_change_and_the_cache_is_disposable(pip_engine, home, monkeypatch):
    reads, inspect = [], discovery.inspect_members
    monkeypatch.setattr(discovery, "inspect_members", lambda members: reads.append(1) or inspect(members))
    assert find_engines() == find_engines() and len(reads) == 1
    lay_engine(pip_engine, "vulkan")
    assert find_engines()[0].backends == ("cpu", "vulkan")
    (cache,) = (home / "cache" / "engines").iterdir()
    cache.write_bytes(b'{"signature": "\xff')
    assert find_engines()[0].backends == ("cpu", "vulkan")
    cache.unlink(), cache.mkdir()
    assert find_engines()[0].backends == ("cpu", "vulkan")


def test_a_wrong_library_path_is_told_not_hidden(tmp_path, monkeypatch, machine_with):
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(tmp_path / "gone"))
    (launch,) = launches("cpu", (), machine_with())
    assert launch.engine.origin == "pip" and "gone" in launch.notes[0].title


@pytest.mark.parametrize(
    ("own", "cause"), [(None, "engine_missing"), ((), "cpu_only_build"), (("cuda",), "wrong_vendor_build")]
)
@pytest.mark.parametrize("backend", ["vulkan", "rocm"])
def test_why_there_is_no_engine(tmp_path, monkeypatch, machine_with, backend, own, cause):
    if own is not None:
        monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(lay_engine(tmp_path / "mine", *own)))
    finding = reason(backend, machine_with("gfx1102"))
    assert (finding.cause, finding.action) == (cause, "open_engines")


def test_the_cpu_prefers_avx_and_an_engine_linked_to_rocm_gets_its_libraries(machine_with):
    install("rocm", avx=False)
    home = lay_rocm((machine := machine_with()).root)
    fast, slow = launches("cpu", (), machine)
    assert (fast.engine.origin, slow.engine.origin) == ("pip", "installed")
    assert str(home / "lib") in slow.environment["LD_LIBRARY_PATH"]
    assert slow.environment["HIP_VISIBLE_DEVICES"] == "-1"


# ---- The environment ----


def test_stale_variables_go_and_tuning_stays(monkeypatch, machine_with):
    stale = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES"]
    stale += [
        "HSA_OVERRIDE_GFX_VERSION",
        "HSA_OVERRIDE_GFX_VERSION_1",
        "HIP_PATH",
        "CUDA_PATH",
        "GGML_BACKEND_PATH",
    ]
    kept = ["VK_DRIVER_FILES", "MESA_SHADER_CACHE_DIR", "GGML_VK_DISABLE_F16"]
    folder, machine = install("vulkan"), machine_with("gfx1100")
    before = launches("vulkan", machine.gpus, machine)[0]
    for name in stale:
        monkeypatch.setenv(name, "1")
    assert launches("vulkan", machine.gpus, machine)[0] == before
    for name in kept:
        monkeypatch.setenv(name, "1")
    after = launches("vulkan", machine.gpus, machine)[0]
    assert after.environment["LLAMA_CPP_LIB_PATH"] == str(folder) and set(kept) <= set(after.environment)
    assert after.fingerprint != before.fingerprint


def test_only_the_chosen_gpu_is_visible_by_uuid_where_it_has_one(machine_with):
    install("rocm")
    lay_rocm((machine := machine_with("gfx1036", "gfx1100")).root)
    card = machine.gpus[1]
    assert launches("rocm", [card], machine)[0].environment["ROCR_VISIBLE_DEVICES"] == "1"
    named = replace(card, uuid="GPU-00000000000000ab")
    assert launches("rocm", [named], machine)[0].environment["ROCR_VISIBLE_DEVICES"] == named.uuid


def test_an_override_is_set_and_shown_only_where_the_native_target_is_missing(machine_with):
    install("rocm")
    lay_rocm((machine := machine_with("gfx1031")).root, kernels=["gfx1030", "gfx1031"])
    (launch,) = rocm(machine)
    assert overrides(launch) == {"HSA_OVERRIDE_GFX_VERSION": "10.3.0"}
    assert "HSA_OVERRIDE_GFX_VERSION=10.3.0" in launch.notes[0].message
    for native in (["gfx1030", "gfx1031"], ["gfx10-3-generic"]):
        install("rocm", gfx=native)
        assert (overrides(rocm(machine)[0]), rocm(machine)[0].notes) == ({}, ())


def test_never_an_override_on_gfx1036(machine_with):
    install("rocm")
    lay_rocm((machine := machine_with("gfx1036")).root)
    finding = reason("rocm", machine)
    assert (finding.cause, finding.title) == (
        "unsupported_gfx",
        "ROCm has no kernels for this GPU (gfx1036).",
    )


def test_several_gpus_get_their_own_overrides_and_one_that_rocm_cannot_use_is_hidden(machine_with):
    install("rocm")
    lay_rocm((machine := machine_with("gfx1100", "gfx900", "gfx1032")).root)
    (launch,) = launches("rocm", machine.gpus, machine)
    assert launch.environment["ROCR_VISIBLE_DEVICES"] == "0,2"
    assert overrides(launch) == {"HSA_OVERRIDE_GFX_VERSION_3": "10.3.0"}
    assert [note.cause for note in launch.notes] == ["unsupported_gfx", "gfx_override"]


def test_windows_needs_the_drivers_hip_and_never_gets_an_override(machine_with):
    folder = install("rocm", windows=True, needs=HIP_7, gfx=["gfx1030", "gfx1102"])
    write_files(folder, {"libhipblas.dll": b"", "rocblas.dll": b""} | kernel_files(["gfx1030", "gfx1102"]))
    machine = machine_with("gfx1102", os="windows")
    write_files(machine.root, {"Windows/System32/amdhip64_6.dll": b""})
    assert "driver is too old" in reason("rocm", machine).title
    write_files(machine.root, {"Windows/System32/amdhip64_7.dll": b""})
    assert rocm(machine)[0].environment["PATH"].startswith(str(folder))
    assert reason("rocm", machine_with("gfx1034", os="windows")).cause == "unsupported_gfx"


# ---- The ROCm runtime ----


def test_a_runtime_must_have_the_right_libraries_and_kernels(machine_with):
    install("rocm")
    machine = machine_with("gfx1201")
    assert reason("rocm", machine).cause == "rocm_runtime_missing"
    lay_rocm(machine.root, "6.4.3", libraries=ROCM_6)
    old = reason("rocm", machine)
    assert old.cause == "rocm_runtime_missing" and "6.4.3" in old.title and "libamdhip64.so.7" in old.detail
    lay_rocm(machine.root, "7.10.0", kernels=["gfx1100"])
    assert reason("rocm", machine).cause == "unsupported_gfx"
    fitting = lay_rocm(machine.root, "7.2.4")
    (launch,) = rocm(machine)
    assert launch.environment["LD_LIBRARY_PATH"].split(":")[1:] == [str(fitting / "lib")]
    lay_rocm(machine.root, "7.11.0")
    assert rocm(machine)[0].fingerprint != launch.fingerprint == rocm(machine)[1].fingerprint


def test_a_distributions_rocm_needs_no_search_path(machine_with):
    folder, machine = install("rocm"), machine_with("gfx1100")
    files = dict.fromkeys(ROCM_7, b"") | {"rocblas/5.1.0/library/TensileLibrary_lazy_gfx1100.dat": b""}
    write_files(machine.root / "usr/lib/x86_64-linux-gnu", files)
    assert rocm(machine)[0].environment["LD_LIBRARY_PATH"] == str(folder)
    assert reason("rocm", machine_with("gfx1201")).cause == "unsupported_gfx"
    write_files(machine.root / "usr/lib/x86_64-linux-gnu", {"libamdhip64.so.7.1.52802": b""})
    assert [runtime.version for runtime in find_rocm_runtimes(machine)] == ["7.1"]


def test_in_doubt_the_worker_decides(machine_with):
    install("vulkan")
    install("rocm", gfx=[], needs=[])
    for machine in (machine_with(), machine_with(None), machine_with("gfx1036")):
        assert all(launches(backend, machine.gpus, machine) for backend in ("vulkan", "rocm"))


def test_a_missing_permission_is_the_reason(machine_with):
    install("rocm")
    machine = machine_with("gfx1100")
    machine = replace(machine, gpus=(replace(machine.gpus[0], compute_access="denied"),))
    assert reason("rocm", machine).cause == "gpu_permission"


# ---- The fast CPU library ----


def test_an_engine_without_avx_is_first_tried_with_the_cpu_library_of_another(pip_engine, machine_with):
    folder = write_files(install("rocm", avx=False), kernel_files(["gfx1100"]))
    os.link(folder / "libggml-cpu.so", folder / "libggml-cpu.so.1")
    slow = (folder / "libggml-cpu.so").read_bytes()
    lay_rocm((machine := machine_with("gfx1100")).root)
    swapped, plain = rocm(machine)
    assert plain.engine.folder == folder and (folder / "libggml-cpu.so").read_bytes() == slow
    links = swapped.engine.folder
    assert (
        swapped.environment["LLAMA_CPP_LIB_PATH"] == str(links) and swapped.fingerprint != plain.fingerprint
    )
    assert all(
        (links / name).samefile(pip_engine / "libggml-cpu.so")
        for name in ("libggml-cpu.so", "libggml-cpu.so.1")
    )
    assert all(
        (links / name).samefile(folder / name) for name in ("libggml-hip.so", *kernel_files(["gfx1100"]))
    )
    assert rocm(machine) == (swapped, plain)


def test_no_swap_without_a_donor_or_a_place_for_the_links(pip_engine, machine_with):
    install("rocm", avx=False)
    lay_rocm((machine := machine_with("gfx1100")).root)
    store.fast_cpu_home().write_text("in the way")
    assert len(rocm(machine)) == 1
    store.fast_cpu_home().unlink()
    lay_engine(pip_engine, avx=False)
    assert len(rocm(machine)) == 1


def test_another_install_leaves_the_links_that_a_worker_runs_from(tmp_path, machine_with):
    install("rocm", avx=False)
    lay_rocm((machine := machine_with("gfx1100")).root)
    in_use = rocm(machine)[0].engine.folder
    wheel = make_wheel(tmp_path, engine_files("vulkan"))
    install_from_file(wheel, "vulkan", machine, lambda _: None, threading.Event())
    assert rocm(machine)[0].engine.folder != in_use and (in_use / "libggml-hip.so").is_file()
    remove_engine("rocm")
    assert not in_use.exists()
