"""Describes each adapter that Windows lists."""

import logging
import re

from radeonchat.base.text import MIB
from radeonchat.hardware.cards import find_card, target_info
from radeonchat.hardware.machine import Gpu, vendor_name
from radeonchat.hardware.windows import d3dkmt, dxgi, native

_MICROSOFT = 0x1414  # the basic and the remote display adapters
_DISPLAY_DRIVERS = r"SYSTEM\CurrentControlSet\Control\Class\{4d36e968-e325-11ce-bfc1-08002be10318}"
_DRIVER_KEYS = 16

log = logging.getLogger(__name__)


def find_gpus() -> list[Gpu]:
    try:
        adapters = dxgi.hardware_adapters()
    except native.Unavailable as error:
        log.warning("no list of adapters: %s", error)
        return []
    gpus: dict[str, Gpu] = {}
    for adapter in adapters:
        kernel = d3dkmt.KernelAdapter(adapter.luid)
        bits = kernel.type_bits()
        # A virtual screen (remote desktop, a dock) shows up as a second copy of the card that draws it.
        if adapter.vendor != _MICROSOFT and not bits & d3dkmt.INDIRECT_DISPLAY:
            twins = sum(pci.startswith(f"adapter:{adapter.device:04x}") for pci in gpus)
            pci = kernel.address() or f"adapter:{adapter.device:04x}:{twins}"
            gpus.setdefault(pci, _describe(adapter, pci, bits, len(gpus)))
    return list(gpus.values())


def _describe(adapter: dxgi.Adapter, pci: str, bits: int, index: int) -> Gpu:
    vendor = vendor_name(adapter.vendor)
    card = find_card(adapter.device, adapter.revision) if vendor == "amd" else None
    target = target_info(card.gfx if card else None)
    # A card without its driver keeps its ids, under Microsoft's name.
    has_driver = not adapter.name.startswith("Microsoft Basic")
    name = adapter.name if has_driver else ""
    return Gpu(
        pci=pci,
        vendor=vendor,
        name=name or (card.name if card else "Graphics device"),
        gfx=card.gfx if card else None,
        vram_bytes=adapter.dedicated_bytes or None,
        integrated=target.integrated if target else _looks_integrated(adapter, bits),
        shared_bytes=adapter.shared_bytes or None,
        driver=_adrenalin(adapter.driver_version) if vendor == "amd" and has_driver else None,
        driver_version=adapter.driver_version,
        bandwidth_gbps=card.bandwidth_gbps if card else None,
        index=index,
        has_driver=has_driver,
        luid=adapter.luid,
    )


def _looks_integrated(adapter: dxgi.Adapter, bits: int) -> bool:
    """For a chip that the table lacks. Only laptops set the hybrid bits."""
    if bits & (d3dkmt.HYBRID_INTEGRATED | d3dkmt.HYBRID_DISCRETE):
        return bool(bits & d3dkmt.HYBRID_INTEGRATED)
    named_like_an_apu = re.fullmatch(r"AMD Radeon(\(TM\))? (\d+[MS] )?Graphics", adapter.name)
    return bool(named_like_an_apu) or adapter.dedicated_bytes <= 512 * MIB


def _adrenalin(driver_version: str | None) -> str:
    """The name under which AMD publishes this driver."""
    for number in range(_DRIVER_KEYS):
        key = rf"{_DISPLAY_DRIVERS}\{number:04}"
        release = native.registry_text(key, "RadeonSoftwareVersion")
        if release and native.registry_text(key, "DriverVersion") == driver_version:
            return f"Adrenalin {release}"
    return "Adrenalin"
