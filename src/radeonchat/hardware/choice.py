"""Which GPU to use, and which of the OS's GPUs an engine means."""

import re
from collections.abc import Iterable, Sequence

from radeonchat.hardware.machine import Gpu, Machine, short_name

_PCI_ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})\.([0-7])")


def best_first(gpus: Iterable[Gpu]) -> tuple[Gpu, ...]:
    def drawbacks(gpu: Gpu) -> tuple[object, ...]:
        unreachable = not gpu.has_driver or gpu.render_access == "missing"
        # Whole GiB, since cards of one size differ by a few reserved MiB.
        gib = round((gpu.vram_bytes or 0) / 2**30)
        return (unreachable, gpu.integrated, gpu.vendor != "amd", -gib, -(gpu.bandwidth_gbps or 0), gpu.pci)

    return tuple(sorted(gpus, key=drawbacks))


def preferred_gpu(machine: Machine, chosen: str | None = None) -> Gpu | None:
    """The user's choice while it is present, else the best GPU that has a driver."""
    usable = [gpu for gpu in machine.gpus if gpu.has_driver]
    address = normal_address(chosen or "")
    return next((gpu for gpu in usable if gpu.pci == address), usable[0] if usable else None)


def match_gpu(gpus: Sequence[Gpu], pci: str | None, description: str, luid: int | None = None) -> Gpu | None:
    """By Windows' id or the address; without either, by name, if only one GPU fits."""
    if luid and (same := [gpu for gpu in gpus if gpu.luid == luid]):
        return same[0]
    if pci:
        address = normal_address(pci)
        if same := [gpu for gpu in gpus if gpu.pci == address]:
            return same[0]
        gpus = [gpu for gpu in gpus if not _PCI_ADDRESS.fullmatch(gpu.pci)]
    gpus = [gpu for gpu in gpus if gpu.has_driver]
    words = re.findall(r"\w+", description.lower())
    vendor = "amd" if "radeon" in words else next((w for w in words if w in ("amd", "nvidia", "intel")), None)
    for fitting in (
        [gpu for gpu in gpus if gpu.short_name.lower() == short_name(description).lower()],
        [gpu for gpu in gpus if gpu.gfx in words],
        [gpu for gpu in gpus if gpu.vendor == vendor],
    ):
        if fitting:
            return fitting[0] if len(fitting) == 1 else None
    return None


def normal_address(text: str) -> str:
    """ "3:00.0" and "00000000:03:00.0" become "0000:03:00.0". Other text stays as it is."""
    match = _PCI_ADDRESS.fullmatch(text.strip().lower())
    return pci_address(*(int(part or "0", 16) for part in match.groups())) if match else text


def pci_address(domain: int, bus: int, device: int, function: int) -> str:
    return f"{domain:04x}:{bus:02x}:{device:02x}.{function:x}"
