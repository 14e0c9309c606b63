"""What the app last saw of an engine is what every report says of it."""

import sys
from contextlib import closing
from dataclasses import replace

import pytest

from radeonchat.app.doctor import report as doctor
from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.engines import backend_status, backend_statuses
from radeonchat.hardware import detect
from radeonchat.runtime import Runtime
from tests.support.fake_engines import lay_rocm
from tests.support.machines import RAPHAEL_IGPU, RX_7600_XT, RX_9070_XT, lay_out, write
from tests.support.windows_gpus import Adapter

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="compiles a Linux library")


def states(computer):
    return [status.state for status in backend_statuses(computer.machine, computer.gpu)]


def examined(computer, monkeypatch):
    monkeypatch.setattr(doctor, "detect", lambda _root: computer.machine)
    return doctor.examine(Settings())


def test_a_crash_is_remembered_as_the_banner_told_it_and_other_results_stay(computer, monkeypatch):
    computer.has(RX_7600_XT)
    vulkan = computer.gpu_engine("vulkan")
    computer.gpu_engine("rocm", fault="segfault", rocm=lay_rocm(computer.root, loadable=True))
    assert states(computer) == ["untested"] * 3
    banner = computer.chat(backend="rocm").findings[0]
    assert states(computer)[:2] == ["passed", "failed"]
    reason = backend_status("rocm", computer.machine, computer.gpu).reason
    assert reason.title in banner.title and "self-test of ROCm" in banner.detail
    assert [one.title for one in examined(computer, monkeypatch).findings if one.cause == reason.cause] == [
        reason.title
    ]

    computed = len(vulkan.entries("compute"))
    assert computer.runtime.self_test("cpu").result() is None
    assert states(computer) == ["passed", "failed", "passed"]
    computer.chat(backend="vulkan", context=256)
    assert len(vulkan.entries("compute")) <= computed + 1  # the load, and no second self-test


def test_a_mesa_older_than_the_card_is_not_called_missing_or_ready(computer, monkeypatch):
    computer.has(RX_9070_XT)
    write(computer.root, "usr/share/vulkan/icd.d/radeon_icd.x86_64.json", "{}")
    computer.gpu_engine("vulkan", fault="no_device")
    report = examined(computer, monkeypatch)
    assert report.gpus[0].checks[0].status.state == "no_gpu"
    assert (
        "does not recognise the RX 9070 XT" in report.findings[0].title
        and "Update Mesa" in report.findings[0].fix
    )


def test_a_rocm_that_sees_no_card_gets_advice_about_rocm(computer):
    computer.has(RX_7600_XT)
    computer.gpu_engine("rocm", fault="no_device", rocm=lay_rocm(computer.root, loadable=True))
    problem = computer.runtime.self_test("rocm").result()
    assert states(computer)[1] == "no_gpu" and "update ROCm" in problem.fix and "Mesa" not in problem.fix


def test_a_card_without_a_driver_is_announced_while_the_integrated_gpu_runs(computer):
    computer.has(replace(RX_9070_XT, driver=None), RAPHAEL_IGPU)
    computer.gpu_engine("vulkan")
    state = computer.chat()
    (banner,) = [one for one in state.findings if one.severity != "info"]
    assert state.loaded.backend == "vulkan" and "No driver is running the RX 9070 XT" in banner.title


@pytest.mark.parametrize(
    ("cards", "cause"), [((), "no_gpu_found"), ((replace(RX_9070_XT, driver=None),), "gpu_driver_missing")]
)
def test_without_a_usable_gpu_nobody_is_told_to_install_vulkan(tmp_path, tiny_model, cards, cause):
    machine = detect(lay_out(tmp_path, *cards))
    with closing(Runtime(SettingsStore(), lambda: machine)) as runtime:
        runtime.load(tiny_model).result()
        (banner,) = runtime.state.findings
    assert banner.cause == cause and "Vulkan" not in banner.message


def test_a_card_that_amds_switching_layer_hides_is_listed_without_it(computer, monkeypatch):
    computer.runs_windows_with(monkeypatch, Adapter("AMD Radeon RX 7600 XT", 0x7480, 0xC0))
    computer.gpu_engine("vulkan", fault="hidden_by_layer")
    assert computer.chat().loaded.backend == "vulkan"


def test_a_gpu_that_accepts_all_work_and_does_none_is_caught(computer):
    computer.has(RX_7600_XT)
    computer.gpu_engine("vulkan", fault="computes_nothing")
    state = computer.chat()
    assert (state.loaded.backend, state.findings[0].cause, states(computer)[0]) == (
        "cpu",
        "wrong_results",
        "failed",
    )
