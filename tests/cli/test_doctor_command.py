import json
import sys

import pytest

from radeonchat.app.doctor import report as doctor
from radeonchat.base.settings import SettingsStore
from radeonchat.cli.main import run
from radeonchat.hardware import detect
from tests.support import machines as m
from tests.support.machines import GIB, lay_out, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux file tree")


@pytest.fixture
def report(capsys, tmp_path):
    def of(*options, sysroot=True):
        assert run(["doctor", *(["--sysroot", str(tmp_path)] * sysroot), *options]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed) if options else printed

    return of


def causes(report):
    return [finding["cause"] for finding in report["findings"]]


def test_the_json_of_a_card_beside_an_igpu(report, tmp_path):
    lay_out(tmp_path, m.RAPHAEL_IGPU, m.RX_580)
    found = report("--json")
    card = found["gpus"][1]
    assert [gpu["gfx"] for gpu in found["gpus"]] == ["gfx1036", "gfx803"]
    assert (card["vendor"], card["name"], card["vram_bytes"]) == ("amd", "AMD Radeon RX 580", 8 * GIB)
    assert found["preferred"] == card["pci"] and card["integrated"] is False and causes(found) == []
    assert (
        card["backends"]["rocm"]["state"] == "unavailable" and "gfx803" in card["backends"]["rocm"]["reason"]
    )
    assert card["backends"]["vulkan"]["reason"] is None


def test_the_users_choice_is_the_preferred_gpu(report, tmp_path):
    lay_out(tmp_path, m.RAPHAEL_IGPU, m.RX_7900_XTX)
    settings = SettingsStore()
    settings.update(gpu=m.RAPHAEL_IGPU.pci)
    settings.flush()
    assert report("--json")["preferred"] == m.RAPHAEL_IGPU.pci


def test_a_machine_without_a_gpu(report):
    found = report("--json")
    assert (found["gpus"], found["preferred"], causes(found)) == ([], None, ["no_gpu_found"])


def test_vulkan_and_rocm_are_reported(report, tmp_path):
    lay_out(tmp_path, m.RX_7600_XT)
    write(tmp_path, "opt/rocm-6.4.1/lib/libamdhip64.so.6", "")
    write(tmp_path, "usr/share/vulkan/icd.d/lvp_icd.x86_64.json", "{}")
    found = report("--json")
    assert causes(found) == ["vulkan_driver_missing"] and "6.4.1" in [
        each["version"] for each in found["rocm"]
    ]
    write(tmp_path, "usr/share/vulkan/icd.d/radeon_icd.x86_64.json", "{}")
    text = report()
    assert "only a part, without rocBLAS" in text
    assert "RADV (Mesa), lavapipe" in text and "/dev/kfd" in text and "No problems found." in text


def test_a_gpu_that_no_installed_engine_serves_is_a_finding(report, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "detect", lambda root: detect(lay_out(tmp_path, m.RX_7600_XT)))
    assert causes(report("--json", sysroot=False)) == ["engine_missing"]


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_leftovers_are_named_without_anything_private(report, monkeypatch, options):
    settings = SettingsStore()
    settings.update(api_key="open-sesame")
    settings.flush()
    monkeypatch.setenv("HIP_PATH", "/home/ada/open-sesame/hf_abcdefgh12345678")
    monkeypatch.setenv("HSA_OVERRIDE_GFX_VERSION", "\x1b[2J10.3.0")
    printed = str(report(*options))
    assert "HIP_PATH" in printed and "HSA_OVERRIDE_GFX_VERSION" in printed
    assert not any(private in printed for private in ("/ada", "sesame", "hf_abc", "\x1b"))


def test_a_sysroot_that_does_not_exist_is_refused(capsys, tmp_path):
    assert run(["doctor", "--sysroot", str(tmp_path / "gone"), "--json"]) != 0
    assert "does not exist" in json.loads(capsys.readouterr().out)["error"]["message"]


def test_the_engine_is_asked_what_it_sees(report, lavapipe):
    assert "llvmpipe" in report(sysroot=False).partition("Vulkan sees")[2]


def test_a_card_that_the_engine_cannot_see_lacks_its_driver(report, lavapipe, tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "detect", lambda root: detect(lay_out(tmp_path, m.RX_7600_XT)))
    monkeypatch.delenv("GGML_VK_VISIBLE_DEVICES")
    found = report("--json", sysroot=False)
    assert causes(found)[0] == "vulkan_driver_missing" and found["engine_devices"] == []
