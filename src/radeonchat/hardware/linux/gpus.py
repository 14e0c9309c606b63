"""Describes each graphics device on the PCI bus. Nothing read here wakes a sleeping card."""

import os
import re
from pathlib import Path

import msgspec

from radeonchat.base.text import GIB
from radeonchat.hardware.cards import Card, find_card, gfx_of_graphics_block, target_info
from radeonchat.hardware.linux import files, kfd
from radeonchat.hardware.machine import Access, Gpu, vendor_name

_PCI_NAME = r"[0-9a-f]{4,8}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]"
_DISPLAY_CLASS = 0x03
# Server consoles (ASPEED, Matrox, Huawei) and the screens that virtual machines emulate.
_DISPLAY_ONLY = (0x1A03, 0x102B, 0x19E5, 0x1013, 0x1234, 0x1B36, 0x1414, 0x15AD, 0x80EE, 0x1D0F)
_NO_COMPUTE_DRIVERS = ("radeon", "vfio-pci", "pci-stub", "pciback")
_GENERIC_NAMES = {"nvidia": "NVIDIA GPU", "intel": "Intel Graphics"}


def find_gpus(root: Path, kernel: str) -> list[Gpu]:
    nodes = kfd.gpu_nodes(root)
    described = (_describe(root, pci, folder, nodes, kernel) for pci, folder in _device_folders(root).items())
    found = [gpu for gpu in described if gpu]
    found.sort(key=lambda gpu: (gpu.render_node is None, gpu.render_node, gpu.pci))
    return [msgspec.structs.replace(gpu, index=index) for index, gpu in enumerate(found)]


def _device_folders(root: Path) -> dict[str, Path]:
    """A card without a driver is only on the bus, and a container may show only the DRM class."""
    folders: dict[str, Path] = {}
    for node in files.children(root / "sys/class/drm", r"(card|renderD)[0-9]+"):
        folder = node / "device"
        names = (Path(os.path.realpath(folder)).name, _uevent(folder).get("PCI_SLOT_NAME", ""))
        if address := next((name for name in names if re.fullmatch(_PCI_NAME, name)), None):
            folders.setdefault(address, folder)
    for folder in files.children(root / "sys/bus/pci/devices", _PCI_NAME):
        pci_class = files.number(folder / "class", 16) or files.to_number(
            _uevent(folder).get("PCI_CLASS"), 16
        )
        if (pci_class or 0) >> 16 == _DISPLAY_CLASS:
            folders.setdefault(folder.name, folder)
    return folders


def _uevent(folder: Path) -> dict[str, str]:
    return files.pairs(files.text(folder / "uevent"), "=")


def _describe(root: Path, pci: str, folder: Path, nodes: list[kfd.Node], kernel: str) -> Gpu | None:
    uevent = _uevent(folder)
    uevent_vendor, _, uevent_device = uevent.get("PCI_ID", "").partition(":")
    vendor_id = files.number(folder / "vendor", 16) or files.to_number(uevent_vendor, 16)
    if vendor_id in _DISPLAY_ONLY:
        return None
    driver = files.link_name(folder / "driver") or uevent.get("DRIVER")
    vendor = "amd" if driver == "amdgpu" else vendor_name(vendor_id)
    module_version = files.text(root / f"sys/module/{driver}/version")
    gpu = Gpu(
        pci=pci,
        vendor=vendor,
        name=_other_name(root, pci, vendor),
        # Intel's own graphics always sit on the first bus, and its cards never do.
        integrated=vendor == "intel" and pci.startswith("0000:00:"),
        driver=driver,
        driver_version=(module_version or kernel or None) if driver else None,
        has_driver=driver not in _NO_COMPUTE_DRIVERS,
        render_node=next((path.name for path in files.children(folder / "drm", r"renderD[0-9]+")), None),
        sysfs=folder.relative_to(root).as_posix(),
    )
    if vendor != "amd":
        return gpu
    device = files.number(folder / "device", 16) or files.to_number(uevent_device, 16)
    return _with_amd_details(gpu, root, folder, device, nodes)


def _other_name(root: Path, pci: str, vendor: str) -> str:
    nvidia = files.pairs(files.text(root / f"proc/driver/nvidia/gpus/{pci}/information"), ":")
    return nvidia.get("Model") or _GENERIC_NAMES.get(vendor, "Graphics device")


def _with_amd_details(gpu: Gpu, root: Path, folder: Path, device: int | None, nodes: list[kfd.Node]) -> Gpu:
    by_render_node = [node for node in nodes if gpu.render_node and node.render_node == gpu.render_node]
    node = next(iter(by_render_node or [node for node in nodes if node.pci == gpu.pci]), None)
    render_node = gpu.render_node or (node.render_node if node else None)
    device, revision = device or (node.device if node else None), files.number(folder / "revision", 16)
    card = find_card(device, revision)
    gfx = (node.gfx if node else None) or _discovered_gfx(folder) or (card.gfx if card else None)
    vram, shared = files.number(folder / "mem_info_vram_total"), files.number(folder / "mem_info_gtt_total")
    target = target_info(gfx)
    integrated = target.integrated if target else _looks_integrated(folder, vram, shared)
    pool = node.pool_bytes if node else None
    page_limit = _mappable_bytes(root)
    # ROCm numbers only the GPUs whose device file it finds.
    visible = [other for other in nodes if files.exists(root / f"dev/dri/{other.render_node}")]
    return msgspec.structs.replace(
        gpu,
        name=_amd_name(root, folder, card, device, revision),
        gfx=gfx,
        # An integrated GPU's pool is usually shared RAM, so it says nothing about VRAM.
        vram_bytes=vram or (None if integrated else pool),
        integrated=integrated,
        shared_bytes=min(shared, page_limit) if shared and page_limit else shared,
        bandwidth_gbps=card.bandwidth_gbps if card else None,
        has_driver=gpu.has_driver and bool(gpu.driver or render_node),
        kfd_index=visible.index(node) if node in visible else None,
        kfd_node=node.number if node else None,
        kfd_id=node.gpu_id if node else None,
        uuid=node.uuid if node else None,
        rocm_pool_bytes=min(pool, page_limit) if pool and page_limit and pool > (vram or pool) else pool,
        reports_save_area=bool(node and node.reports_save_area),
        render_node=render_node,
        render_access=_access(root / "dev/dri" / render_node) if render_node else "ok",
        compute_access=_access(root / "dev/kfd") if node else "unsupported",
    )


def _mappable_bytes(root: Path) -> int | None:
    """AMD's DKMS driver brings its own memory manager, and the kernel's may be loaded beside it."""
    limits = (files.number(root / f"sys/module/{name}/parameters/pages_limit") for name in ("amdttm", "ttm"))
    return next((4096 * pages for pages in limits if pages), None)


def _discovered_gfx(folder: Path) -> str | None:
    for block in ("GC", "11"):
        parts = (folder / f"ip_discovery/die/0/{block}/0/{part}" for part in ("major", "minor", "revision"))
        if gfx := gfx_of_graphics_block(".".join(map(files.text, parts))):
            return gfx
    return None


def _looks_integrated(folder: Path, vram: int | None, shared: int | None) -> bool:
    """For a chip that the table lacks."""
    sensors = {path.name for hwmon in files.children(folder / "hwmon") for path in files.children(hwmon)}
    if "in1_input" in sensors:
        return True
    if "freq2_input" in sensors or any(
        files.exists(folder / name) for name in ("board_info", "mem_info_vram_vendor")
    ):
        return False
    return bool(vram and shared and vram <= 4 * GIB and shared >= max(8 * GIB, 4 * vram))


def _amd_name(root: Path, folder: Path, card: Card | None, device: int | None, revision: int | None) -> str:
    if card and card.exact:
        return card.name
    if device is not None and revision is not None:
        row = rf"^{device:04X},\s*{revision:02X},\s*(.+)$"
        if listed := re.search(row, files.text(root / "usr/share/libdrm/amdgpu.ids"), re.MULTILINE):
            return listed[1].strip()
    return card.name if card else files.text(folder / "product_name") or "AMD Radeon Graphics"


def _access(path: Path) -> Access:
    if not files.exists(path):
        return "missing"
    return "ok" if os.access(path, os.R_OK | os.W_OK) else "denied"
