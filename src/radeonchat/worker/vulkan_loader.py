"""Asks the Vulkan loader for what ggml does not pass on: buffer limits, drivers, the raw device order."""

import ctypes
import struct
import sys
from typing import NamedTuple

_VULKAN_1_2 = (1 << 22) | (2 << 12)
_SOFTWARE = 4
# Values of VkStructureType.
_APPLICATION, _INSTANCE, _PROPERTIES_2 = 0, 1, 1000059001
_MAINTENANCE_3, _MAINTENANCE_4, _DRIVER, _PCI_BUS = 1000168000, 1000413001, 1000196000, 1000212000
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


def _structure(kind: int, following: "ctypes.Array[ctypes.c_char] | None") -> "ctypes.Array[ctypes.c_char]":
    memory = ctypes.create_string_buffer(2048)
    struct.pack_into("<I4xQ", memory, 0, kind, ctypes.addressof(following) if following else 0)
    return memory


def _text(memory: "ctypes.Array[ctypes.c_char]", offset: int) -> str:
    return memory.raw[offset : offset + 256].split(b"\0")[0].decode(errors="replace")


def _describe(loader: ctypes.CDLL, position: int, handle: int) -> VulkanDevice:
    # A driver skips the structures that it does not know, which leaves them as they are.
    bus = _structure(_PCI_BUS, None)
    struct.pack_into("<I", bus, _BODY, 0xFFFFFFFF)
    driver = _structure(_DRIVER, bus)
    buffers = _structure(_MAINTENANCE_4, driver)
    allocations = _structure(_MAINTENANCE_3, buffers)
    properties = _structure(_PROPERTIES_2, allocations)
    loader.vkGetPhysicalDeviceProperties2(ctypes.c_void_p(handle), properties)
    address = struct.unpack_from("<4I", bus, _BODY)
    limits = struct.unpack_from("<Q", allocations, _BODY + 8) + struct.unpack_from("<Q", buffers, _BODY)
    return VulkanDevice(
        position=position,
        name=_text(properties, _BODY + 20),
        pci=None if address[0] == 0xFFFFFFFF else "{:04x}:{:02x}:{:02x}.{:x}".format(*address),
        software=struct.unpack_from("<I", properties, _BODY + 16)[0] == _SOFTWARE,
        max_allocation=min(filter(None, limits), default=None),
        driver=f"{_text(driver, _BODY + 4)} {_text(driver, _BODY + 260)}".strip(),
        is_radv=struct.unpack_from("<I", driver, _BODY)[0] == _RADV,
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
