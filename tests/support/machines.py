"""Lays out a Linux machine's sys/, proc/ and dev/ in a folder, for `hardware.detect(root)`.

    machine = detect(lay_out(tmp_path, RAPHAEL_IGPU, RX_7900_XTX))

Cards get their render and KFD nodes in the order given. Vary one with `dataclasses.replace`.
The tree has links and colons in its names, so it cannot be made on Windows.
"""

import os
from dataclasses import dataclass
from pathlib import Path

MIB, GIB = 2**20, 2**30


@dataclass(frozen=True)
class Card:
    device: int
    revision: int = 0
    target: int | None = None  # KFD's gfx_target_version; None leaves the card without a KFD node
    vram: int | None = None
    pci: str = "0000:03:00.0"
    gtt: int = 16 * GIB
    apu: bool = False
    vendor: int = 0x1002
    driver: str | None = "amdgpu"
    graphics_block: str | None = None
    unique_id: int = 0
    display: bool = True


RX_9070_XT = Card(0x7550, 0xC0, 120001, 16 * GIB, graphics_block="12.0.1", unique_id=0x9070)
RX_7900_XTX = Card(0x744C, 0xC8, 110000, 24 * GIB, graphics_block="11.0.0", unique_id=0x7900)
RX_7600_XT = Card(0x7480, 0xC0, 110002, 16 * GIB, graphics_block="11.0.2")
RX_6800_XT = Card(0x73BF, 0xC1, 100300, 16 * GIB, graphics_block="10.3.0", unique_id=0x6800)
RX_6700_XT = Card(0x73DF, 0xC1, 100301, 12 * GIB, graphics_block="10.3.2")
VEGA_56 = Card(0x687F, 0xC3, 90000, 8 * GIB)
RX_580 = Card(0x67DF, 0xE7, None, 8 * GIB)
RAPHAEL_IGPU = Card(0x164E, 0xC9, 100306, 512 * MIB, "0000:12:00.0", apu=True, graphics_block="10.3.6")
RADEON_780M = Card(0x15BF, 0xC1, 110003, 2 * GIB, "0000:c4:00.0", apu=True, graphics_block="11.0.1")
STRIX_HALO = Card(0x1586, 0xC1, 110501, 512 * MIB, "0000:c5:00.0", 96 * GIB, True, graphics_block="11.5.1")
GEFORCE = Card(0x2684, pci="0000:01:00.0", vendor=0x10DE, driver="nvidia")
INTEL_IGPU = Card(0x4680, pci="0000:00:02.0", vendor=0x8086, driver="i915")

BY_GFX = {
    "gfx1201": RX_9070_XT,
    "gfx1100": RX_7900_XTX,
    "gfx1102": RX_7600_XT,
    "gfx1030": RX_6800_XT,
    "gfx1031": RX_6700_XT,
    "gfx900": VEGA_56,
    "gfx803": RX_580,
    "gfx1036": RAPHAEL_IGPU,
    "gfx1103": RADEON_780M,
    "gfx1151": STRIX_HALO,
}
NODES = "sys/class/kfd/kfd/topology/nodes"


def lay_out(root: Path, *cards: Card, ram=32 * GIB, available=None, cores=8, kernel="6.18.7") -> Path:
    available = ram * 7 // 8 if available is None else available
    processors = (
        f"processor\t: {number}\nmodel name\t: Test CPU\nphysical id\t: 0\ncore id\t\t: {number % cores}\n"
        for number in range(2 * cores)
    )
    write(root, "proc/cpuinfo", "\n".join(processors))
    write(root, "proc/meminfo", f"MemTotal:  {ram // 1024} kB\nMemAvailable:  {available // 1024} kB")
    write(root, "proc/stat", "cpu  100 0 100 800 0 0 0 0 0 0")
    write(root, "proc/sys/kernel/osrelease", kernel)
    (root / "sys/class/drm").mkdir(parents=True, exist_ok=True)
    if any(card.driver == "amdgpu" for card in cards):
        write(root, "dev/kfd", "")
        write(
            root, f"{NODES}/0/properties", f"cpu_cores_count {2 * cores}\nsimd_count 0\ngfx_target_version 0"
        )
    for number, card in enumerate(cards):
        _add_pci_device(root, card, number)
        if card.driver == "amdgpu":
            _add_amdgpu_files(device_folder(root, card), card)
        if card.driver == "amdgpu" and card.target is not None:
            _add_kfd_node(root, card, number)
    return root


def device_folder(root: Path, card: Card) -> Path:
    return root / "sys/devices/pci0000:00" / card.pci


def write(folder: Path, name: str, content) -> None:
    """By rename, so that a running monitor never reads half a value."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.parent.parent / f".{path.name}.unfinished"
    unfinished.write_text(f"{content}\n")
    unfinished.replace(path)


def hold_memory(
    root: Path, card: Card, pid: int, *, vram: int, gtt=0, evicted=None, descriptor=7, client=None, name=None
):
    """Shows a process's buffers in its fdinfo. Without `evicted`, as older kernels do."""
    lines = ["pos:\t0", "drm-driver:\tamdgpu", f"drm-client-id:\t{client or pid}", f"drm-pdev:\t{card.pci}"]
    lines += [f"drm-memory-vram:\t{vram // 1024} KiB", f"drm-memory-gtt: \t{gtt // 1024} KiB"]
    if evicted is not None:
        lines.append(f"amd-evicted-vram:\t{evicted // 1024} KiB")
    write(root, f"proc/{pid}/fdinfo/{descriptor}", "\n".join(lines))
    if name:
        write(root, f"proc/{pid}/comm", name[:15])
        write(root, f"proc/{pid}/cmdline", f"/usr/bin/{name}\0--an-option\0")


def _link(path: Path, target: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    target.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))


def _add_pci_device(root: Path, card: Card, number: int) -> None:
    folder = device_folder(root, card)
    for name in ("vendor", "device", "revision"):
        write(folder, name, f"{getattr(card, name):#06x}")
    write(folder, "class", "0x030000")
    write(folder, "power/runtime_status", "active")
    write(folder, "power/control", "auto")
    driver = f"DRIVER={card.driver}\n" if card.driver else ""
    ids = f"PCI_CLASS=30000\nPCI_ID={card.vendor:04X}:{card.device:04X}\nPCI_SLOT_NAME={card.pci}"
    write(folder, "uevent", driver + ids)
    _link(root / "sys/bus/pci/devices" / card.pci, folder)
    if card.driver:
        _link(folder / "driver", root / "sys/bus/pci/drivers" / card.driver)
    if card.driver in (None, "vfio-pci"):
        return
    for node in (f"card{number + 1}", f"renderD{128 + number}"):
        _link(root / "sys/class/drm" / node, folder / "drm" / node)
        _link(folder / "drm" / node / "device", folder)
        write(root, f"dev/dri/{node}", "")
    connector = folder / f"drm/card{number + 1}/card{number + 1}-DP-1"
    _link(root / "sys/class/drm" / connector.name, connector)
    write(connector, "enabled", "enabled" if card.display else "disabled")


def _add_amdgpu_files(folder: Path, card: Card) -> None:
    values = {
        "mem_info_vram_total": card.vram,
        "mem_info_vram_used": 300 * MIB,
        "mem_info_vis_vram_total": card.vram,
        "mem_info_gtt_total": card.gtt,
        "mem_info_gtt_used": 40 * MIB,
        "gpu_busy_percent": 3,
        "hwmon/hwmon4/temp1_input": 41000,
        "hwmon/hwmon4/power1_average": 17_000_000,
    }
    if card.apu:
        values["hwmon/hwmon4/in1_input"] = 900
    else:
        values |= {"mem_info_vram_vendor": "samsung", "hwmon/hwmon4/freq2_input": 96_000_000}
    if card.graphics_block:
        for name, part in zip(("major", "minor", "revision"), card.graphics_block.split("."), strict=True):
            values[f"ip_discovery/die/0/GC/0/{name}"] = part
    for name, value in values.items():
        write(folder, name, value)


def _add_kfd_node(root: Path, card: Card, number: int) -> None:
    node = root / NODES / str(len(list((root / NODES).iterdir())))
    domain, bus, slot = card.pci.partition(".")[0].split(":")
    properties = {
        "simd_count": 64,
        "gfx_target_version": card.target,
        "vendor_id": card.vendor,
        "device_id": card.device,
        "location_id": int(bus, 16) << 8 | int(slot, 16) << 3,
        "domain": int(domain, 16),
        "drm_render_minor": 128 + number,
        "unique_id": card.unique_id,
    }
    write(node, "properties", "\n".join(f"{key} {value}" for key, value in properties.items()))
    write(node, "gpu_id", 4000 + number)
    pool = max(card.gtt, card.vram) if card.apu else card.vram
    write(node, "mem_banks/0/properties", f"heap_type 1\nsize_in_bytes {pool}")
