import pytest

from radeonchat.hardware import Gpu, detect, harmful_variables, match_gpu, short_name, target_info
from radeonchat.hardware.cards import targets

CARD = Gpu("0000:03:00.0", "amd", "AMD Radeon RX 7600 XT", "gfx1102")
TWIN = Gpu("0000:08:00.0", "amd", "AMD Radeon RX 7600 XT", "gfx1102")
APU = Gpu("0000:c5:00.0", "amd", "AMD Radeon 8060S", "gfx1151", integrated=True)
NVIDIA = Gpu("0000:01:00.0", "nvidia", "NVIDIA GPU")
NO_ADDRESS = Gpu("adapter:7480:0", "amd", "AMD Radeon RX 7600 XT")


@pytest.mark.parametrize(
    ("gpus", "pci", "description", "expected"),
    [
        ([CARD, TWIN], "0000:08:00.0", "AMD Radeon RX 7600 XT", TWIN),
        ([CARD, APU], "00000000:C5:00.0", "", APU),
        ([CARD], "0000:09:00.0", "AMD Radeon RX 7600 XT", None),
        ([NO_ADDRESS], "0000:09:00.0", "AMD Radeon RX 7600 XT", NO_ADDRESS),
        ([APU, CARD], None, "AMD Radeon RX 7600 XT (RADV NAVI33)", CARD),
        ([CARD, APU], None, "AMD Radeon Graphics (RADV GFX1151)", APU),
        ([CARD, NVIDIA], None, "NVIDIA GeForce RTX 4070", NVIDIA),
        ([CARD, TWIN], None, "AMD Radeon RX 7600 XT", None),
        ([CARD], None, "llvmpipe (LLVM 19.1.1, 256 bits)", None),
    ],
)
def test_an_engines_device_is_joined_only_when_it_is_certain(gpus, pci, description, expected):
    assert match_gpu(gpus, pci, description) is expected


@pytest.mark.parametrize(
    ("description", "name"),
    [
        ("AMD Radeon RX 7600 XT (RADV NAVI33)", "RX 7600 XT"),
        ("AMD Radeon(TM) 8060S Graphics", "Radeon 8060S"),
        ("Radeon RX 580 Series", "RX 580"),
        ("AMD Radeon Graphics", "Radeon Graphics"),
        ("Intel(R) Arc(TM) A770 Graphics", "Intel Arc A770"),
        ("NVIDIA H200", "NVIDIA H200"),
    ],
)
def test_short_names(description, name):
    assert short_name(description) == name


def test_the_card_table_agrees_with_itself():
    ids = [key for target in targets().values() for key in target.cards]
    assert len(ids) == len(set(ids))
    for target in targets().values():
        assert all(key.partition(":")[0] in target.cards for key in target.cards)
        if target.override:
            assert target_info(target.override_gfx).gfx == "gfx" + target.override.replace(".", "")
    assert target_info("gfx1036").override is None and target_info("gfx9999") is None


def test_this_machine_can_be_described():
    machine = detect()
    assert 0 < machine.ram_available <= machine.ram_total and machine.cpu_cores >= 1


def test_harmful_leftovers_are_named_with_this_systems_fix(tmp_path):
    environment = {
        "HSA_OVERRIDE_GFX_VERSION": "10.3.0",
        "CUDA_VISIBLE_DEVICES": "0",
        "ROCR_VISIBLE_DEVICES": "",
        "HIP_PATH": str(tmp_path / "gone"),
        "ROCM_PATH": str(tmp_path),
        "EDITOR": "vi",
    }
    findings = list(harmful_variables(environment, "windows"))
    names = [finding.title.split()[0] for finding in findings]
    assert names == ["CUDA_VISIBLE_DEVICES", "HIP_PATH", "HSA_OVERRIDE_GFX_VERSION", "ROCR_VISIBLE_DEVICES"]
    assert all("Environment Variables" in finding.fix for finding in findings)
