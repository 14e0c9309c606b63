"""Who holds a GPU's memory, on described machines."""

import queue
import shutil
import sys
from contextlib import closing
from dataclasses import replace

import pytest

from radeonchat.hardware import Monitor, detect, held_bytes, read_once
from radeonchat.hardware.monitor import Sensors
from tests.support.machines import (
    GIB,
    MIB,
    RX_7600_XT,
    RX_7900_XTX,
    STRIX_HALO,
    device_folder,
    hold_memory,
    lay_out,
    write,
)

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="describes Linux machines")
CARD = RX_7900_XTX


def users(root, pid=None):
    machine = detect(root)
    return [(one.name, one.bytes) for one in read_once(machine.gpus[0], machine, pid, with_users=True).users]


def test_programs_are_named_and_summed_with_the_largest_first(tmp_path):
    root = lay_out(tmp_path, CARD)
    hold_memory(root, CARD, 10, vram=100 * MIB, name="firefox")
    hold_memory(root, CARD, 11, vram=50 * MIB, name="firefox")
    hold_memory(root, CARD, 12, vram=9 * GIB, name="Cyberpunk2077.exe")
    write(root, "proc/12/cmdline", "Z:\\games\\Cyberpunk 2077\\Cyberpunk2077.exe\0-skip\0")
    hold_memory(root, CARD, 13, vram=0, gtt=MIB, name="idle")
    hold_memory(root, CARD, 14, vram=GIB, name="worker")
    hold_memory(root, CARD, 15, vram=2 * MIB, name="\x1b[2Jevil\n")
    hold_memory(root, CARD, 16, vram=MIB)
    assert users(root, pid=14) == [
        ("Cyberpunk2077.exe", 9 * GIB),
        ("firefox", 150 * MIB),
        ("[2Jevil", 2 * MIB),
        ("process 16", MIB),
    ]


def test_a_client_counts_once_and_never_for_the_program_that_only_passed_it_on(tmp_path):
    root = lay_out(tmp_path, CARD)
    for pid, name, descriptor in [
        (1, "systemd", 7),
        (900, "gnome-shell", 7),
        (900, "gnome-shell", 8),
        (950, "sh", 7),
    ]:
        hold_memory(root, CARD, pid, vram=300 * MIB, name=name, client=5, descriptor=descriptor)
    assert users(root) == [("gnome-shell", 300 * MIB)]


def test_only_descriptors_of_the_card_are_read(tmp_path):
    root = lay_out(tmp_path, CARD)
    (root / "proc/10/fd").mkdir(parents=True)
    for descriptor, target in [(7, "/dev/dri/renderD128"), (8, "socket:[123]")]:
        hold_memory(root, CARD, 10, vram=GIB, name="game", descriptor=descriptor, client=descriptor)
        (root / f"proc/10/fd/{descriptor}").symlink_to(target)
    assert users(root) == [("game", GIB)]


def test_a_rocm_program_is_found_without_fdinfo(tmp_path):
    root = lay_out(tmp_path, CARD)
    write(root, "proc/77/comm", "ollama")
    write(root, "sys/class/kfd/kfd/proc/77/vram_4000", 5 * GIB)
    assert users(root) == [("ollama", 5 * GIB)]


def test_on_an_integrated_gpu_shared_memory_counts(tmp_path):
    root = lay_out(tmp_path, STRIX_HALO)
    hold_memory(root, STRIX_HALO, 10, vram=200 * MIB, name="desktop")
    hold_memory(root, STRIX_HALO, 11, vram=0, gtt=40 * GIB, name="comfyui")
    gpu = (machine := detect(root)).gpus[0]
    assert [held_bytes(one, gpu) for one in read_once(gpu, machine, with_users=True).users] == [
        40 * GIB,
        200 * MIB,
    ]


def test_processes_are_searched_again_once_memory_is_unaccounted_for(tmp_path):
    machine = detect(root := lay_out(tmp_path, CARD))
    with closing(Sensors(machine.gpus[0], machine)) as sensors:
        assert sensors.read(with_users=True).users == ()
        hold_memory(root, CARD, 20, vram=8 * GIB, name="game")
        assert sensors.read(with_users=True).users == ()
        write(device_folder(root, CARD), "mem_info_vram_used", 8 * GIB + 300 * MIB)
        assert [one.name for one in sensors.read(with_users=True).users] == ["game"]
        shutil.rmtree(root / "proc/20")
        assert sensors.read(with_users=True).users == ()


def test_each_gpu_has_its_own_reading_and_our_processes_are_summed(tmp_path):
    second = replace(RX_7600_XT, pci="0000:07:00.0")
    machine = detect(root := lay_out(tmp_path, CARD, second))
    hold_memory(root, CARD, 10, vram=4 * GIB)
    hold_memory(root, CARD, 11, vram=GIB)
    hold_memory(root, second, 10, vram=2 * GIB, descriptor=8, client=2)
    hold_memory(root, second, 30, vram=3 * GIB, name="game")
    readings = queue.SimpleQueue()
    with closing(Monitor(machine, readings.put, 0.01)) as monitor:
        monitor.watch_all(machine.gpus, [10, 11])
        seen = [readings.get(timeout=60) for _ in range(2)]
    assert [(one.pci, one.vram_ours, [user.name for user in one.users]) for one in seen] == [
        (CARD.pci, 5 * GIB, []),
        (second.pci, 2 * GIB, ["game"]),
    ]
