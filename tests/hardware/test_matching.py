"""Joining an engine's devices to the system's GPUs where Windows gives no address, and their budgets."""

from dataclasses import replace

import msgspec
import pytest

from radeonchat.hardware import detect, detection, match_gpu
from radeonchat.runtime.loading.budgets import device_budget
from radeonchat.worker.protocol import Device
from radeonchat.worker.vulkan_loader import VulkanDevice, with_loader_facts
from tests.support.windows_gpus import GIB, Adapter, FakeWindows

CARD = Adapter("AMD Radeon RX 7600 XT", 0x7480, 0xC0, luid=7)


def loader_entry(position, name=CARD.name, **facts):
    return VulkanDevice(position, name, None, False, None, "", False)._replace(**facts)


def devices(count, **facts):
    return [Device(f"Vulkan{number}", "vulkan", CARD.name, GIB, GIB, **facts) for number in range(count)]


@pytest.mark.parametrize(("visible", "buses"), [("", ["08", "03"]), ("2", ["03"]), ("2,1", ["03", "08"])])
def test_twins_are_told_apart_by_windows_id(monkeypatch, visible, buses):
    monkeypatch.setattr(detection, "THIS_OS", "windows")
    FakeWindows(monkeypatch, CARD, replace(CARD, luid=8, address=(8, 0, 0)))
    known = [loader_entry(0, "Another GPU"), loader_entry(1, luid=8), loader_entry(2, luid=7)]
    joined = with_loader_facts(devices(len(buses)), known, visible)
    assert [match_gpu(detect().gpus, None, one.description, one.luid).pci[5:7] for one in joined] == buses


def test_a_card_under_two_drivers_is_radvs():
    known = [loader_entry(0, pci="0000:03:00.0"), loader_entry(1, pci="0000:03:00.0", is_radv=True)]
    assert [one.vulkan_index for one in with_loader_facts(devices(1, pci="0000:03:00.0"), known, "")] == [1]


@pytest.mark.parametrize(("set_aside", "ram"), [(96, 32), (64, 64), (48, 16)])
def test_rocm_on_windows_counts_the_memory_set_aside_for_an_apu(monkeypatch, set_aside, ram):
    monkeypatch.setattr(detection, "THIS_OS", "windows")
    FakeWindows(
        monkeypatch, Adapter("AMD Radeon(TM) 8060S Graphics", 0x1586, 0xC1, dedicated=set_aside * GIB)
    )
    machine = msgspec.structs.replace(detect(), ram_total=ram * GIB, ram_available=(ram - 6) * GIB)
    device = Device("ROCm0", "rocm", "8060S", 128 * GIB, 128 * GIB, integrated=True)
    budget = device_budget(device, machine.gpus[0], "rocm", machine)
    assert budget.dedicated_bytes == set_aside * GIB < budget.free_bytes
