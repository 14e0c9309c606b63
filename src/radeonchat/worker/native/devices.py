"""The GPUs that the engine can use."""

import ctypes
from functools import cache

from msgspec.structs import replace

from radeonchat.worker.native import library
from radeonchat.worker.protocol import Device, Devices
from radeonchat.worker.vulkan_loader import VulkanDevice, list_vulkan_devices

_DISCRETE, _INTEGRATED = 1, 2

_vulkan_devices = cache(list_vulkan_devices)


def list_devices(ask_vulkan: bool) -> Devices:
    known = _vulkan_devices() if ask_vulkan else []
    gpus = []
    for index in range(library.device_count()):
        properties = library.DeviceProperties()
        library.read_device_properties(library.device_at(index), ctypes.byref(properties))
        if properties.type not in (_DISCRETE, _INTEGRATED):
            continue
        name = properties.name.decode()
        device = Device(
            name=name,
            backend=name.rstrip("0123456789").lower(),
            description=properties.description.decode(errors="replace").strip(),
            free_bytes=properties.free,
            total_bytes=properties.total,
            pci=properties.pci.decode().lower() if properties.pci else None,
            integrated=properties.type == _INTEGRATED,
        )
        gpus.append(_with_loader_facts(device, known) if device.backend == "vulkan" else device)
    return Devices(tuple(gpus), len(known))


def _with_loader_facts(device: Device, known: list[VulkanDevice]) -> Device:
    same = [d for d in known if device.pci in (None, d.pci) and d.name.strip() == device.description]
    if not same:
        return device
    # A card under two drivers is listed twice; like ggml, take RADV.
    match = max(same, key=lambda candidate: candidate.is_radv)
    return replace(
        device,
        software=match.software,
        max_allocation=match.max_allocation,
        # Two identical cards without addresses cannot be told apart here.
        vulkan_index=match.position if device.pci or len(same) == 1 else None,
        driver=match.driver,
    )
