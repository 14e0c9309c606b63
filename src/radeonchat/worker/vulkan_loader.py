"""Asks the Vulkan loader for what ggml does not pass on: buffer limits, drivers, the raw device order."""

import ctypes
import re
import struct
import sys
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from radeonchat.worker.protocol import Device

_VULKAN_1_2 = (1 << 22) | (2 << 12)
_SOFTWARE = 4
# Values of VkStructureType.
_APPLICATION, _INSTANCE, _PROPERTIES_2 = 0, 1, 1000059001
_MAINTENANCE_3, _MAINTENANCE_4, _DRIVER, _PCI_BUS = 1000168000, 1000413001, 1000196000, 1000212000
_IDS = 1000071004
_BODY = 16  # every structure begins with its type and a pointer to the next
_RADV = 3


class VulkanDevice(NamedTuple):
    position: int
    name: str
    pci: str | None
    software: bool
    max_allocation: int | None
    driver: str
    is_radv: bool
    luid: int | None = None  # Windows' id of the adapter


def _structure(kind: int, following: "ctypes.Array[ctypes.c_char] | None") -> "ctypes.Array[ctypes.c_char]":
    memory = ctypes.create_string_buffer(2048)
    struct.pack_into("<I4xQ", memory, 0, kind, ctypes.addressof(following) if following else 0)
    return memory


def _text(memory: "ctypes.Array[ctypes.c_char]", offset: int) -> str:
    return memory.raw[offset : offset + 256].split(b"\0")[0].decode(errors="replace")


def _describe(loader: ctypes.CDLL, position: int, handle: int) -> VulkanDevice:
    # A driver skips the structures that it does not know, which leaves them as they are.
    ids = _structure(_IDS, None)
    bus = _structure(_PCI_BUS, ids)
    struct.pack_into("<I", bus, _BODY, 0xFFFFFFFF)
    driver = _structure(_DRIVER, bus)
    buffers = _structure(_MAINTENANCE_4, driver)
    allocations = _structure(_MAINTENANCE_3, buffers)
    properties = _structure(_PROPERTIES_2, allocations)
    loader.vkGetPhysicalDeviceProperties2(ctypes.c_void_p(handle), properties)
    address = struct.unpack_from("<4I", bus, _BODY)
    limits = struct.unpack_from("<Q", allocations, _BODY + 8) + struct.unpack_from("<Q", buffers, _BODY)
    luid, _node_mask, has_luid = struct.unpack_from("<QII", ids, _BODY + 32)
    return VulkanDevice(
        position=position,
        name=_text(properties, _BODY + 20),
        pci=None if address[0] == 0xFFFFFFFF else "{:04x}:{:02x}:{:02x}.{:x}".format(*address),
        software=struct.unpack_from("<I", properties, _BODY + 16)[0] == _SOFTWARE,
        max_allocation=min(filter(None, limits), default=None),
        driver=f"{_text(driver, _BODY + 4)} {_text(driver, _BODY + 260)}".strip(),
        is_radv=struct.unpack_from("<I", driver, _BODY)[0] == _RADV,
        luid=luid if has_luid else None,
    )


def list_vulkan_devices() -> list[VulkanDevice]:
    """Empty without a loader or a driver."""
    try:
        loader = ctypes.CDLL("vulkan-1.dll" if sys.platform == "win32" else "libvulkan.so.1")
    except OSError:
        return []
    application, settings = _structure(_APPLICATION, None), _structure(_INSTANCE, None)
    struct.pack_into("<I", application, 44, _VULKAN_1_2)
    struct.pack_into("<Q", settings, 24, ctypes.addressof(application))
    instance = ctypes.c_void_p()
    if loader.vkCreateInstance(settings, None, ctypes.byref(instance)) != 0:
        return []
    try:
        count, handles = ctypes.c_uint32(64), (ctypes.c_void_p * 64)()
        if loader.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
            return []
        return [_describe(loader, position, handles[position] or 0) for position in range(count.value)]
    finally:
        loader.vkDestroyInstance(instance, None)


def with_loader_facts(
    devices: Sequence[Device], known: Sequence[VulkanDevice], visible: str
) -> Iterator[Device]:
    """Joins ggml's devices to the loader's. `visible` is the value of GGML_VK_VISIBLE_DEVICES."""
    named = [int(number) for number in re.findall(r"\d+", visible) if int(number) < len(known)]
    left = [known[position] for position in named] or list(known)
    for device in devices:
        same = [
            one for one in left if device.pci in (None, one.pci) and one.name.strip() == device.description
        ]
        if device.backend != "vulkan" or not same:
            yield device
            continue
        # ggml keeps the loader's order, and of a card that two drivers list it takes RADV's entry.
        match = max(same, key=lambda candidate: candidate.is_radv)
        left = [one for one in left if one is not match and not (match.luid and one.luid == match.luid)]
        yield replace(
            device,
            software=match.software,
            max_allocation=match.max_allocation,
            vulkan_index=match.position,
            driver=match.driver,
            luid=match.luid,
        )
