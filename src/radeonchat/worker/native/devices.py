"""The GPUs that the engine can use."""

import ctypes
import os
from functools import cache

from radeonchat.worker.native import library
from radeonchat.worker.protocol import Device, Devices
from radeonchat.worker.vulkan_loader import list_vulkan_devices, with_loader_facts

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
        gpus.append(device)
    visible = os.environ.get("GGML_VK_VISIBLE_DEVICES", "")
    return Devices(tuple(with_loader_facts(gpus, known, visible)), len(known))
