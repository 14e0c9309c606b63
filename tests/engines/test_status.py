"""Where each backend stands, and what is offered."""

import sys
import threading

import pytest
from msgspec.structs import replace

from radeonchat.app.engine_work import needed_engine
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.engines import backend_status, backend_statuses, install_engine, launches
from radeonchat.engines.launching.no_device import why_not_listed
from radeonchat.engines.launching.observations import Observation, note
from radeonchat.hardware import detect
from tests.support import machines
from tests.support.fake_engines import HIP_7, LINUX_WHEEL_TARGETS, install, lay_engine, lay_rocm, write_files

pytestmark = [
    pytest.mark.usefixtures("pip_engine"),
    pytest.mark.skipif(sys.platform == "win32", reason="describes Linux machines"),
]
CRASH = Finding("engine_crashed", "The engine crashed.")


def rocm_status(machine):
    return backend_statuses(machine, next(iter(machine.gpus), None))[1]


@pytest.mark.parametrize(
    ("gfx", "linux", "windows"),
    [
        ("gfx1102", "installable", "installable"),
        ("gfx1031", "installable", "installable"),
        ("gfx1034", "installable", "buildable"),
        ("gfx1010", "buildable", "buildable"),
        ("gfx900", "buildable", "buildable"),
        ("gfx1036", "buildable", "buildable"),
        ("gfx803", "unavailable", "unavailable"),
    ],
)
def test_where_rocm_stands_for_each_card(machine_with, gfx, linux, windows):
    write_files(machine_with().root, {"Windows/System32/amdhip64_7.dll": b""})
    for system, state in (("linux", linux), ("windows", windows)):
        status = rocm_status(machine_with(gfx, os=system))
        assert (status.state, bool(status.download_bytes)) == (state, state == "installable")
        assert state == "installable" or gfx in status.summary


def test_only_what_is_missing_is_offered(machine_with):
    machine = machine_with("gfx1100")
    vulkan, both, cpu = backend_statuses(machine, machine.gpus[0])
    assert (vulkan.state, cpu.state, cpu.removable_bytes) == ("installable", "untested", 0)
    assert "the engine and AMD's ROCm runtime" in both.summary
    install("rocm", gfx=LINUX_WHEEL_TARGETS)
    runtime_only = rocm_status(machine)
    assert runtime_only.state == "installable" and 0 < runtime_only.download_bytes < both.download_bytes
    lay_rocm(machine.root)
    assert rocm_status(machine).state == "untested" and rocm_status(machine).removable_bytes


def test_rocm_is_unavailable_without_a_gpu_or_without_any_rocblas_for_it(machine_with):
    assert rocm_status(machine_with()).state == "unavailable"
    install("rocm", gfx=["gfx900"])
    lay_rocm((vega := machine_with("gfx900")).root)
    assert (rocm_status(vega).state, rocm_status(vega).reason.cause) == ("unavailable", "unsupported_gfx")


def test_a_download_is_not_offered_for_what_it_cannot_cure(machine_with):
    install("vulkan")
    folder = install("rocm", windows=True, needs=HIP_7)
    write_files(folder, {"libhipblas.dll": b"", "rocblas.dll": b""})
    old_driver = rocm_status(machine_with("gfx1100", os="windows"))
    assert old_driver.state == "unavailable" and "driver" in old_driver.summary
    machine = machine_with("gfx1100")
    vulkan = backend_statuses(machine, replace(machine.gpus[0], render_access="denied"))[0]
    assert (vulkan.state, vulkan.reason.cause, vulkan.removable_bytes > 0) == (
        "needs_permission",
        "gpu_permission",
        True,
    )


@pytest.mark.parametrize(("gfx", "promises_a_driver"), [("gfx1102", True), ("gfx1030", False)])
def test_windows_offers_no_download_to_a_driver_without_hip_7(machine_with, index, gfx, promises_a_driver):
    machine = machine_with(gfx, os="windows")
    write_files(machine.root, {"Windows/System32/amdhip64_6.dll": b""})
    status = rocm_status(machine)
    assert (status.state, status.download_bytes) == ("unavailable", None) and "Vulkan" in status.reason.fix
    assert ("Adrenalin" in status.reason.fix) == promises_a_driver
    with pytest.raises(RadeonChatError, match="Vulkan"):
        install_engine("rocm", machine, machine.gpus[0], lambda _: None, threading.Event())
    write_files(machine.root, {"Windows/System32/amdhip64_7.dll": b""})
    assert ("Vulkan is the safe choice" in rocm_status(machine).summary) != promises_a_driver


@pytest.mark.parametrize(
    ("kernel", "state"),
    [
        ("6.8.0-51-generic", "unavailable"),
        ("6.14.0-1017-oem", "unavailable"),
        ("6.14.0-1018-oem", "installable"),
        ("6.17.0-14-generic", "unavailable"),
        ("6.17.0-19-generic", "installable"),
        ("6.18.3-arch1-1", "unavailable"),
        ("6.18.12-200.fc43.x86_64", "installable"),
        ("7.0-rc1", "installable"),
        ("", "installable"),
    ],
)
def test_strix_halo_is_offered_rocm_only_on_a_kernel_that_runs_it(tmp_path, kernel, state):
    status = rocm_status(detect(machines.lay_out(tmp_path, machines.STRIX_HALO, kernel=kernel)))
    assert status.state == state and (state == "installable" or "6.18.4" in status.summary)


def test_a_kernel_that_shows_the_fix_counts_and_rules_out_older_rocm(tmp_path):
    properties = (
        machines.lay_out(tmp_path, machines.STRIX_HALO, kernel="6.12.0") / machines.NODES / "1/properties"
    )
    properties.write_text(properties.read_text() + "cwsr_size 19185664\nctl_stack_size 16384\n")
    install("rocm")
    lay_rocm(tmp_path, "7.1.1")
    status = rocm_status(detect(tmp_path))
    assert (
        status.state == "installable" and "7.1.1" in status.summary and "AMD's ROCm runtime" in status.summary
    )
    lay_rocm(tmp_path, "7.11.0")
    assert rocm_status(detect(tmp_path)).state == "untested"


def test_the_state_is_the_last_observation_of_this_engine_on_this_gpu_and_driver(machine_with):
    folder, machine = install("vulkan"), machine_with("gfx1100", "gfx1102")
    gpu, other = machine.gpus
    (launch,) = launches("vulkan", [gpu], machine)

    def state(of=gpu):
        return backend_status("vulkan", machine, of).state

    seen = [state()]
    for step, observation in [
        ("test", Observation("failed", CRASH)),
        ("test", Observation("passed")),
        ("listing", Observation("no_gpu", CRASH)),
        ("listing", Observation()),
    ]:
        note(launch, gpu, step, observation)
        seen.append(state())
    assert seen == ["untested", "failed", "passed", "no_gpu", "passed"]
    assert state(other) == state(replace(gpu, driver_version="newer")) == "untested"
    write_files(folder, {"libllama.so": b"another build"})
    assert state() == "untested"


def test_a_failed_engine_gives_way_to_the_next_and_is_named(machine_with, pip_engine):
    broken, machine = install("vulkan"), machine_with("gfx1100")
    lay_engine(pip_engine, "vulkan")
    note(launches("vulkan", machine.gpus, machine)[0], machine.gpus[0], "test", Observation("failed", CRASH))
    status = backend_status("vulkan", machine, machine.gpus[0])
    assert (status.state, status.engine.origin) == ("untested", "pip") and str(broken) in status.notes[
        0
    ].title


def test_vulkan_is_the_one_step_needed_and_only_where_there_is_a_gpu(machine_with):
    machine = machine_with("gfx1100")
    assert needed_engine(machine, machine.gpus[0]).backend == "vulkan"
    assert needed_engine(machine_with(), None) is None
    install("vulkan")
    assert needed_engine(machine, machine.gpus[0]) is None


@pytest.mark.parametrize(
    ("drivers", "asked_for", "cause"),
    [(0, True, "vulkan_driver_missing"), (0, False, "no_gpu_found"), (1, True, "no_gpu_found")],
)
def test_with_no_gpu_only_someone_who_asked_for_vulkan_hears_of_its_driver(
    machine_with, drivers, asked_for, cause
):
    assert why_not_listed("vulkan", None, machine_with(), "", drivers, asked_for).cause == cause
