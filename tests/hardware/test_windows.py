import ctypes
import os
from dataclasses import replace

import msgspec
import psutil
import pytest

from radeonchat.hardware import SpillWatch, backend_obstacle, detect, detection, read_once, usable_bytes
from radeonchat.hardware.windows import adl, d3dkmt, dxgi, pdh
from tests.support.windows_gpus import GIB, Adapter, FakeWindows

CARD = Adapter("AMD Radeon RX 7600 XT", 0x7480, 0xC0, decicelsius=615)
APU = Adapter("AMD Radeon(TM) 8060S Graphics", 0x1586, 0xC1, dedicated=64 * GIB, luid=7, address=(0xC5, 0, 0))
LUID, PID = "luid_0x00000001_0x000095CA_phys_0", 9524
LOAD = r"\GPU Engine(*)\Utilization Percentage"
DEDICATED, SHARED = (rf"\GPU Adapter Memory(*)\{name} Usage" for name in ("Dedicated", "Shared"))
OUR_DEDICATED, OUR_SHARED = (rf"\GPU Process Memory(*)\{name} Usage" for name in ("Dedicated", "Shared"))


@pytest.fixture
def windows(monkeypatch):
    monkeypatch.setattr(detection, "THIS_OS", "windows")
    return lambda *adapters: FakeWindows(monkeypatch, *adapters)


def read(pid=PID):
    machine = detect()
    return read_once(machine.gpus[0], machine, pid)


def memory_counters(ours, shared=GIB, others=GIB):
    return {
        DEDICATED: {LUID: ours + others, "luid_0x00000000_0x000095CA_phys_0": 77},
        SHARED: {LUID.lower(): shared + 5},
        OUR_DEDICATED: {f"pid_{PID}_{LUID}": ours, f"pid_95240_{LUID}": others},
        OUR_SHARED: {f"pid_{PID}_{LUID}": shared},
    }


@pytest.mark.parametrize(
    ("struct", "size", "offsets"),
    [
        (
            dxgi.AdapterDesc1,
            312,
            {"vendor": 256, "revision": 268, "shared_system": 288, "luid_low": 296, "flags": 304},
        ),
        (d3dkmt.OpenAdapterFromLuid, 12, {"adapter": 8}),
        (d3dkmt.QueryAdapterInfo, 24, {"type": 4, "data": 8, "size": 16}),
        (d3dkmt.PerformanceData, 64, {"memory_hz": 8, "fan_rpm": 48, "temperature_decicelsius": 56}),
        (
            d3dkmt.QueryVideoMemoryInfo,
            56,
            {"adapter": 8, "group": 12, "budget": 16, "usage": 24, "index": 48},
        ),
        (pdh.CounterItem, 24, {"status": 8, "value": 16}),
        (adl.AdapterInfo, 1572, {"index": 4, "bus": 264, "function": 272}),
        (adl.SensorLog, 2052, {"sensors": 4}),
    ],
)
def test_structs_have_the_documented_layout(struct, size, offsets):
    assert ctypes.sizeof(struct) == size
    assert {name: getattr(struct, name).offset for name in offsets} == offsets


def test_adapters_are_described_best_first(windows):
    fake = windows(
        APU,
        CARD,
        replace(CARD, luid=8, address=(8, 0, 0)),
        replace(CARD, luid=9, address=None, type_bits=0x42),  # a remote desktop's screen
        Adapter("Microsoft Basic Render Driver", 0x8C, vendor=0x1414, luid=10, address=None, flags=2),
        Adapter("Intel(R) UHD Graphics", 0x4680, vendor=0x8086, dedicated=2**27, luid=11, address=(0, 2, 0)),
    )
    fake.registry = {
        ("0001", "RadeonSoftwareVersion"): "26.10.1",
        ("0001", "DriverVersion"): "32.0.31021.5001",
    }
    machine = detect()
    assert [(gpu.pci, gpu.vendor, gpu.gfx, gpu.vram_bytes, gpu.integrated) for gpu in machine.gpus] == [
        ("0000:03:00.0", "amd", "gfx1102", 16 * GIB, False),
        ("0000:08:00.0", "amd", "gfx1102", 16 * GIB, False),
        ("0000:c5:00.0", "amd", "gfx1151", 64 * GIB, True),
        ("0000:00:02.0", "intel", None, 2**27, True),
    ]
    best = machine.gpus[0]
    assert (best.short_name, best.driver, best.driver_version) == (
        "RX 7600 XT",
        "Adrenalin 26.10.1",
        "32.0.31021.5001",
    )
    assert machine.findings == () and backend_obstacle(best, "rocm", machine) is None
    assert fake.open_handles == 0


def test_twins_without_addresses_stay_distinct(windows):
    del windows(CARD, replace(CARD, luid=8)).libraries["gdi32.dll"].D3DKMTQueryAdapterInfo
    assert [gpu.pci for gpu in detect().gpus] == ["adapter:7480:0", "adapter:7480:1"]


def test_a_card_without_its_driver_and_a_windows_without_dxgi(windows):
    fake = windows(replace(CARD, name="Microsoft Basic Display Adapter"))
    (finding,) = detect().findings
    assert (
        finding.cause == "gpu_driver_missing" and "RX 7600 XT" in finding.title and "Adrenalin" in finding.fix
    )
    del fake.libraries["dxgi.dll"]
    assert [finding.cause for finding in detect().findings] == ["no_gpu_found"]


def test_hip_gets_three_quarters_of_an_apus_shared_memory(windows):
    windows(APU)
    machine = msgspec.structs.replace(detect(), ram_available=14 * GIB)
    assert [usable_bytes(machine.gpus[0], name, machine) / GIB for name in ("vulkan", "rocm")] == [78, 76]


def test_readings_join_the_counters_and_amds_library(windows):
    fake = windows(APU, replace(CARD, adl={8: 58, 27: 80, 23: 120, 73: 165}))
    fake.counters = memory_counters(8 * GIB) | {
        LOAD: {
            f"pid_1_{LUID}_eng_0_engtype_3D": 20,
            f"pid_1_{LUID}_eng_3_engtype_Compute 0": 30,
            f"pid_{PID}_{LUID}_eng_3_engtype_Compute 0": 45,
            f"pid_2_{LUID}_eng_4_engtype_Copy": (0xC0000BBA, 99),
            "pid_1_luid_0x00000000_0x00000007_phys_0_eng_0_engtype_3D": 100,
            "_Total": 100,
        }
    }
    reading = read()
    assert (reading.vram_used, reading.vram_ours) == (9 * GIB, 8 * GIB)
    assert (reading.shared_used, reading.shared_ours) == (GIB + 5, GIB)
    assert (reading.gpu_percent, reading.temperature_c, reading.power_w) == (75, 58, 165)
    assert 0 < reading.ram_used < reading.ram_total and fake.open_handles == 0


def test_without_counters_or_amds_library_the_rest_is_unknown(windows):
    fake = windows(CARD)
    del fake.libraries["atiadlxx.dll"]
    fake.process_memory[PID] = (6 * GIB, 15 * GIB)
    reading = read()
    assert (reading.temperature_c, reading.vram_ours, reading.evicted) == (61.5, 6 * GIB, 0)
    assert {reading.vram_used, reading.gpu_percent, reading.power_w, reading.shared_used} == {None}


def test_a_powered_down_card_is_not_asked(windows):
    fake = windows(CARD)
    fake.counters = memory_counters(0, others=0)
    assert read().asleep and fake.driver_calls == 0


@pytest.mark.parametrize("sign", ["shared", "paged out", "budget"])
def test_a_game_pushes_the_model_out_and_leaves(windows, sign):
    fake = windows(CARD)
    watch = SpillWatch(detect().gpus[0], 8 * GIB)

    def spills(out):
        if sign == "budget":
            fake.process_memory[PID] = (8 * GIB, 8 * GIB - out)
        else:
            fake.counters = memory_counters(8 * GIB - out, GIB + out * (sign == "shared"))
        return [watch.update(read()) / GIB for _ in range(3)]

    assert spills(0) + spills(3 * GIB) + spills(0) == [0, 0, 0, 0, 0, 3, 3, 3, 0]


def test_programs_are_named_from_the_counters_and_none_holds_more_than_there_is(windows):
    fake = windows(CARD)
    fake.counters = memory_counters(8 * GIB)
    fake.counters[OUR_DEDICATED] |= {f"pid_{os.getpid()}_{LUID}": 40 * GIB, f"pid_95240_{LUID}": GIB // 2}
    machine = detect()
    users = read_once(machine.gpus[0], machine, PID, with_users=True).users
    assert [(user.name, user.bytes) for user in users] == [
        (psutil.Process().name(), GIB),
        ("process 95240", GIB // 2),
    ]
