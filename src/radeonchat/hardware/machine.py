"""What detection and the sensors report. None always means unknown."""

import re
from pathlib import Path
from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding

Os = Literal["linux", "windows"]
# Of a Linux device file. "unsupported" is a GPU that the kernel offers no ROCm compute for.
Access = Literal["ok", "denied", "missing", "unsupported"]
# What stands between this system and the hardware.
Enclosure = Literal["wsl", "container", "virtual_machine"]

_VENDORS = {0x1002: "amd", 0x10DE: "nvidia", 0x8086: "intel"}


class Gpu(Struct, frozen=True):
    pci: str  # "0000:03:00.0"; where Windows gives no address, an id that starts with "adapter:"
    vendor: str  # "amd", "nvidia", "intel" or "other"
    name: str
    gfx: str | None = None
    vram_bytes: int | None = None  # on an integrated GPU, the RAM that the firmware set aside
    integrated: bool = False
    shared_bytes: int | None = None  # RAM that the GPU may map on demand
    driver: str | None = None
    driver_version: str | None = None
    bandwidth_gbps: float | None = None
    index: int = 0  # in the OS's own order
    has_driver: bool = True
    # Linux
    kfd_index: int | None = None  # as ROCR_VISIBLE_DEVICES counts
    kfd_node: int | None = None  # as HSA_OVERRIDE_GFX_VERSION_<n> counts
    kfd_id: int | None = None
    uuid: str | None = None  # "GPU-" and 16 hex digits, for ROCR_VISIBLE_DEVICES
    rocm_pool_bytes: int | None = None
    reports_save_area: bool = False  # the kernel tells ROCm how much room a paused queue needs
    render_node: str | None = None  # "renderD128"
    render_access: Access = "ok"
    compute_access: Access = "ok"
    sysfs: str | None = None  # the PCI device's folder, below Machine.root
    # Windows
    luid: int | None = None  # changes at every boot

    @property
    def short_name(self) -> str:
        return short_name(self.name)


class Machine(Struct, frozen=True):
    os: Os
    gpus: tuple[Gpu, ...]  # best first
    ram_total: int
    ram_available: int
    cpu_cores: int  # physical cores that this process may use
    cpu_name: str = ""
    findings: tuple[Finding, ...] = ()
    root: Path = Path("/")
    os_version: str = ""
    enclosure: Enclosure | None = None


class GpuUser(Struct, frozen=True):
    """A program that holds memory on a GPU: all processes of one name."""

    name: str
    bytes: int  # of VRAM
    shared_bytes: int = 0
    pids: tuple[int, ...] = ()


class Reading(Struct, frozen=True):
    """Memory is in bytes. "Ours" is the watched processes' part."""

    vram_total: int | None = None
    vram_used: int | None = None
    vram_ours: int | None = None
    shared_used: int | None = None
    shared_ours: int | None = None
    evicted: int | None = None  # ours that belongs in VRAM and is not there, by the driver's own count
    gpu_percent: float | None = None
    temperature_c: float | None = None
    power_w: float | None = None
    ram_total: int | None = None
    ram_used: int | None = None
    cpu_percent: float | None = None
    asleep: bool = False
    pci: str | None = None  # of the GPU that was read
    users: tuple[GpuUser, ...] = ()  # every other program that the system shows, the largest first


def vendor_name(pci_vendor_id: int | None) -> str:
    return _VENDORS.get(pci_vendor_id or 0, "other")


def short_name(description: str) -> str:
    """ "AMD Radeon RX 7600 XT (RADV NAVI33)" becomes "RX 7600 XT"."""
    name = re.sub(r"\((?:TM|R)\)|[™®]", " ", description, flags=re.IGNORECASE).partition("(")[0]
    name = re.sub(r"^(?:AMD|ATI|NVIDIA(?= GeForce)) ", "", " ".join(name.split()))
    name = re.sub(r"^(?:Radeon|GeForce) (?=RX |RTX |GTX |PRO |Pro |AI )", "", name)
    return re.sub(r"(?<=\d)(\w*) (?:Graphics|Series)$", r"\1", name) or description
