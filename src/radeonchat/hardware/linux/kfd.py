"""The GPUs that the kernel offers to ROCm."""

from pathlib import Path

from msgspec import Struct

from radeonchat.hardware.choice import pci_address
from radeonchat.hardware.linux import files

_VRAM_HEAPS = ("1", "2")


class Node(Struct, frozen=True):
    number: int
    pci: str | None
    render_node: str | None
    gfx: str | None
    gpu_id: int | None
    device: int | None
    uuid: str | None
    pool_bytes: int | None
    reports_save_area: bool


def gpu_nodes(root: Path) -> list[Node]:
    folders = files.children(root / "sys/class/kfd/kfd/topology/nodes", r"[0-9]+")
    return [node for folder in folders if (node := _node(folder))]


def _node(folder: Path) -> Node | None:
    properties = files.pairs(files.text(folder / "properties"), " ")
    values = {key: files.to_number(value) or 0 for key, value in properties.items()}
    if not values.get("simd_count") and not values.get("gfx_target_version"):
        return None
    location, minor, unique = (values.get(key) for key in ("location_id", "drm_render_minor", "unique_id"))
    banks = [
        files.pairs(files.text(bank / "properties"), " ") for bank in files.children(folder / "mem_banks")
    ]
    sizes = [bank.get("size_in_bytes") for bank in banks if bank.get("heap_type") in _VRAM_HEAPS]
    return Node(
        number=int(folder.name),
        # A partitioned card puts the partition's number in place of the function, which is always 0.
        pci=pci_address(values.get("domain", 0), location >> 8, location >> 3 & 31, 0) if location else None,
        render_node=f"renderD{minor}" if minor else None,
        gfx=_gfx_name(values.get("gfx_target_version", 0)),
        gpu_id=files.number(folder / "gpu_id"),
        device=values.get("device_id"),
        uuid=f"GPU-{unique:016x}" if unique else None,
        pool_bytes=sum(files.to_number(size) or 0 for size in sizes) or None,
        reports_save_area={"cwsr_size", "ctl_stack_size"} <= values.keys(),
    )


def _gfx_name(version: int) -> str | None:
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version >= 10000 else None
