import os
import shutil
import sys
from dataclasses import replace

import pytest

from radeonchat.hardware import backend_obstacle, detect, preferred_gpu, usable_bytes
from tests.support import machines as m
from tests.support.machines import GIB, MIB, NODES, device_folder, lay_out, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="lays out a Linux file tree")


def essentials(gpu):
    return gpu.pci, gpu.vendor, gpu.gfx, gpu.vram_bytes, gpu.integrated


def obstacles(machine):
    found = (backend_obstacle(machine.gpus[0], backend, machine) for backend in ("vulkan", "rocm", "cpu"))
    return tuple(finding and finding.cause for finding in found)


@pytest.mark.parametrize(("gfx", "card"), m.BY_GFX.items())
def test_each_chip_is_described(tmp_path, gfx, card):
    machine = detect(lay_out(tmp_path, card))
    assert [essentials(gpu) for gpu in machine.gpus] == [(card.pci, "amd", gfx, card.vram, card.apu)]
    assert (machine.ram_total, machine.ram_available, machine.cpu_cores) == (32 * GIB, 28 * GIB, 8)
    assert machine.findings == ()


@pytest.mark.parametrize(
    ("revision", "name"), [(0xC8, "RX 7900 XTX"), (0xCE, "RX 7900 GRE"), (1, "RX 7900 series")]
)
def test_the_revision_names_the_product(tmp_path, revision, name):
    assert detect(lay_out(tmp_path, replace(m.RX_7900_XTX, revision=revision))).gpus[0].short_name == name


def test_a_card_newer_than_the_table_is_named_by_libdrm_and_kfd(tmp_path):
    lay_out(tmp_path, m.Card(0x7F01, 0xC0, 130001, 32 * GIB))
    write(tmp_path, "usr/share/libdrm/amdgpu.ids", "1.0.0\n7F01,\tC0,\tAMD Radeon RX Future")
    machine = detect(tmp_path)
    assert (machine.gpus[0].name, machine.gpus[0].gfx) == ("AMD Radeon RX Future", "gfx1301")
    assert not machine.gpus[0].integrated and obstacles(machine) == (None, None, None)


def test_an_unknown_apu_with_a_large_carve_out_is_integrated(tmp_path):
    assert detect(lay_out(tmp_path, m.Card(0x1F00, 0, 130500, 64 * GIB, apu=True))).gpus[0].integrated


def test_the_graphics_block_is_not_taken_for_the_target(tmp_path):
    card = m.Card(0x7F01, vram=GIB, graphics_block="11.0.3")
    assert detect(lay_out(tmp_path, card)).gpus[0].gfx == "gfx1101"


def test_targets_are_written_in_hex(tmp_path):
    assert detect(lay_out(tmp_path, m.Card(0x1F00, 0, 90012, GIB, apu=True))).gpus[0].gfx == "gfx90c"


@pytest.mark.parametrize("order", [1, -1])
def test_a_card_beats_an_igpu_with_more_memory(tmp_path, order):
    cards = [replace(m.STRIX_HALO, vram=64 * GIB, pci="0000:01:00.0"), m.VEGA_56][::order]
    machine = detect(lay_out(tmp_path, *cards))
    card = preferred_gpu(machine, None)
    assert card.gfx == "gfx900"
    assert (card.kfd_index, card.kfd_node) == (cards.index(m.VEGA_56), cards.index(m.VEGA_56) + 1)


def test_twins_stay_distinct_and_the_choice_sticks(tmp_path):
    twin = replace(m.RX_7900_XTX, pci="0001:0a:00.0", unique_id=0xBEEF)
    machine = detect(lay_out(tmp_path, twin, m.RX_7900_XTX))
    assert [(gpu.pci, gpu.uuid, gpu.kfd_index) for gpu in machine.gpus] == [
        ("0000:03:00.0", "GPU-0000000000007900", 1),
        ("0001:0a:00.0", "GPU-000000000000beef", 0),
    ]
    assert preferred_gpu(machine, "0001:0A:00.0") is machine.gpus[1]
    assert preferred_gpu(machine, "0000:77:00.0") is machine.gpus[0]


def test_other_vendors_are_listed_and_server_consoles_are_not(tmp_path):
    console = m.Card(0x2000, pci="0000:07:00.0", vendor=0x1A03, driver="ast")
    lay_out(tmp_path, m.INTEL_IGPU, console, m.GEFORCE, m.RX_580)
    write(
        tmp_path, f"proc/driver/nvidia/gpus/{m.GEFORCE.pci}/information", "Model: \t NVIDIA GeForce RTX 4090"
    )
    machine = detect(tmp_path)
    assert [(gpu.vendor, gpu.short_name, gpu.integrated) for gpu in machine.gpus] == [
        ("amd", "RX 580", False),
        ("nvidia", "RTX 4090", False),
        ("intel", "Intel Graphics", True),
    ]
    assert backend_obstacle(machine.gpus[1], "vulkan", machine) is None
    assert "only on AMD" in backend_obstacle(machine.gpus[1], "rocm", machine).title


@pytest.mark.parametrize("driver", [None, "vfio-pci", "radeon"])
def test_a_card_without_its_driver_is_listed_but_not_preferred(tmp_path, driver):
    machine = detect(lay_out(tmp_path, replace(m.RX_7900_XTX, driver=driver), m.RAPHAEL_IGPU))
    assert [gpu.gfx for gpu in machine.gpus] == ["gfx1036", "gfx1100"]
    assert preferred_gpu(machine, m.RX_7900_XTX.pci).gfx == "gfx1036"
    assert [(one.cause, one.severity) for one in machine.findings] == [("gpu_driver_missing", "warning")]


@pytest.mark.parametrize("card", [m.RX_7600_XT, m.STRIX_HALO], ids=["card", "apu"])
@pytest.mark.parametrize("damage", ["missing", "garbled", "unreadable"])
def test_one_bad_file_never_costs_the_gpu(tmp_path, card, damage):
    whole = essentials(detect(lay_out(tmp_path, card)).gpus[0])
    for path in [path for path in tmp_path.rglob("*") if path.is_file() or path.is_symlink()]:
        kept = path.rename(tmp_path / "kept")
        if damage == "garbled":
            path.write_bytes(b"\xff\x00 -1\n" + b"9" * 5000)
        elif damage == "unreadable":
            path.mkdir()
        found = [essentials(gpu) for gpu in detect(tmp_path).gpus]
        lost_vram = card.apu and path.name == "mem_info_vram_total"
        assert found == [(*whole[:3], None, True) if lost_vram else whole], path
        if damage == "unreadable":
            path.rmdir()
        kept.replace(path)


def test_a_chip_that_rocm_dropped_keeps_vulkan(tmp_path):
    assert obstacles(detect(lay_out(tmp_path, m.RX_580))) == (None, "unsupported_gfx", None)


def test_a_card_that_kfd_skipped_keeps_vulkan(tmp_path):
    machine = detect(lay_out(tmp_path, replace(m.RX_6800_XT, target=None)))
    assert machine.gpus[0].gfx == "gfx1030" and obstacles(machine) == (None, "unsupported_gfx", None)


@pytest.mark.parametrize(
    ("name", "expected", "severity"),
    [
        ("kfd", (None, "gpu_permission", None), "info"),
        ("renderD128", ("gpu_permission",) * 2 + (None,), "error"),
    ],
)
def test_a_refused_device_file_names_the_groups(tmp_path, monkeypatch, name, expected, severity):
    real = os.access  # root may open anything, so the refusal is faked
    monkeypatch.setattr(
        os, "access", lambda path, mode: real(path, mode) and not (mode and path.name == name)
    )
    machine = detect(lay_out(tmp_path, m.RX_7600_XT))
    (finding,) = machine.findings
    assert obstacles(machine) == expected and finding.severity == severity
    assert name in finding.title and "usermod -aG render,video" in finding.fix


def test_a_container_given_one_of_two_cards(tmp_path):
    lay_out(tmp_path, m.RX_7900_XTX, replace(m.RX_7600_XT, pci="0000:08:00.0"))
    (tmp_path / "dev/dri/renderD128").unlink()
    best = detect(tmp_path).gpus[0]
    assert (best.gfx, best.kfd_index, best.kfd_node) == ("gfx1102", 0, 2)


def test_a_container_without_kfd_keeps_vulkan(tmp_path):
    (lay_out(tmp_path, m.RX_7600_XT) / "dev/kfd").unlink()
    assert obstacles(detect(tmp_path)) == (None, "gpu_device_missing", None)


def test_a_containers_limits_count(tmp_path):
    lay_out(tmp_path)
    for name, value in {
        "memory.max": 4 * GIB,
        "memory.stat": f"anon {GIB}",
        "cpu.max": "250000 100000",
    }.items():
        write(tmp_path, f"sys/fs/cgroup/{name}", value)
    machine = detect(tmp_path)
    assert (machine.ram_total, machine.ram_available, machine.cpu_cores) == (4 * GIB, 3 * GIB, 3)


@pytest.mark.parametrize(
    ("mark", "content", "step"),
    [
        (".dockerenv", "", "--device"),
        ("proc/cpuinfo", "processor : 0\nflags : fpu hypervisor", "virtual machine"),
        ("dev/dxg", "", "Windows version"),
        ("other", "", "power cable"),
    ],
)
def test_no_gpu_gets_the_one_step_that_fits(tmp_path, mark, content, step):
    write(lay_out(tmp_path / "root"), mark, content)
    fix = detect(tmp_path / "root").findings[-1].fix
    assert [
        word for word in ("--device", "virtual machine", "Windows version", "power cable") if word in fix
    ] == [step]


def test_no_gpu_and_wsl_are_said(tmp_path):
    assert [finding.cause for finding in detect(tmp_path / "nothing").findings] == ["no_gpu_found"]
    write(lay_out(tmp_path), "dev/dxg", "")
    assert [finding.cause for finding in detect(tmp_path).findings] == ["wsl", "no_gpu_found"]


@pytest.mark.parametrize(
    ("vram", "gtt", "free", "vulkan", "rocm"),
    [
        (1, 96, 120, 97, 96),  # ROCm takes the larger pool, not the sum
        (1, 96, 20, 21, 20),  # other programs hold the RAM
        (64, 32, 10, 74, 64),  # the carve-out is not the system's to give away
    ],
)
def test_an_apus_memory_is_each_backends_own_pool(tmp_path, vram, gtt, free, vulkan, rocm):
    card = replace(m.STRIX_HALO, vram=vram * GIB, gtt=gtt * GIB)
    machine = detect(lay_out(tmp_path, card, ram=128 * GIB, available=free * GIB))
    assert [usable_bytes(machine.gpus[0], name, machine) / GIB for name in ("vulkan", "rocm")] == [
        vulkan,
        rocm,
    ]


def test_old_kernels_and_the_page_limit_shrink_an_apus_pool(tmp_path):
    lay_out(tmp_path, m.STRIX_HALO, ram=128 * GIB)
    write(tmp_path, "sys/module/ttm/parameters/pages_limit", 40 * GIB // 4096)
    machine = detect(tmp_path)
    assert usable_bytes(machine.gpus[0], "rocm", machine) == 40 * GIB
    write(tmp_path, f"{NODES}/1/mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {512 * MIB}")
    machine = detect(tmp_path)
    assert usable_bytes(machine.gpus[0], "rocm", machine) == 512 * MIB


@pytest.mark.parametrize("dkms_gib", [30, 60])
def test_the_dkms_drivers_own_page_limit_counts_and_the_kernels_does_not(tmp_path, dkms_gib):
    lay_out(tmp_path, m.STRIX_HALO, ram=128 * GIB)
    write(tmp_path, "sys/module/ttm/parameters/pages_limit", 40 * GIB // 4096)
    write(tmp_path, "sys/module/amdttm/parameters/pages_limit", dkms_gib * GIB // 4096)
    machine = detect(tmp_path)
    assert usable_bytes(machine.gpus[0], "rocm", machine) == dkms_gib * GIB


def test_a_card_is_found_without_the_bus_listing_or_without_drm(tmp_path):
    for number, folder in enumerate(("sys/bus/pci/devices", "sys/class/drm")):
        root = lay_out(tmp_path / str(number), m.RX_9070_XT)
        shutil.rmtree(root / folder)
        assert device_folder(root, m.RX_9070_XT).exists()
        assert [gpu.gfx for gpu in detect(root).gpus] == ["gfx1201"]
