"""The list of graphics adapters."""

import ctypes
import itertools
import uuid
from ctypes import byref, c_int32, c_uint8, c_uint32, c_uint64, c_void_p

from msgspec import Struct

from radeonchat.hardware.windows.native import Library, from_wide

_FACTORY1 = uuid.UUID("770aae78-f26f-4dba-a829-253c83d1b387").bytes_le
_DEVICE = uuid.UUID("54ec77fa-1377-44e6-8c32-88fd5f44c84c").bytes_le
# Slots in the objects' method tables.
_RELEASE, _CHECK_INTERFACE_SUPPORT, _GET_DESC1, _ENUM_ADAPTERS1 = 2, 9, 10, 12
_SOFTWARE_FLAG = 2


class AdapterDesc1(ctypes.Structure):
    _fields_ = (
        ("description", c_uint8 * 256),
        ("vendor", c_uint32),
        ("device", c_uint32),
        ("subsystem", c_uint32),
        ("revision", c_uint32),
        ("dedicated_video", c_uint64),
        ("dedicated_system", c_uint64),
        ("shared_system", c_uint64),
        ("luid_low", c_uint32),
        ("luid_high", c_uint32),
        ("flags", c_uint32),
    )


class Adapter(Struct, frozen=True):
    name: str
    vendor: int
    device: int
    revision: int
    dedicated_bytes: int
    shared_bytes: int
    luid: int
    driver_version: str | None


def hardware_adapters() -> list[Adapter]:
    factory = c_void_p()
    Library("dxgi.dll").require("CreateDXGIFactory1", _FACTORY1, byref(factory))
    found = []
    for index in itertools.count():
        adapter = c_void_p()
        if _method(factory, _ENUM_ADAPTERS1, index, byref(adapter)) < 0:
            break
        found.append(_describe(adapter))
        _method(adapter, _RELEASE)
    _method(factory, _RELEASE)
    return [adapter for adapter in found if adapter]


def _describe(adapter: c_void_p) -> Adapter | None:
    desc, version = AdapterDesc1(), c_uint64()
    if _method(adapter, _GET_DESC1, byref(desc)) < 0 or desc.flags & _SOFTWARE_FLAG:
        return None
    _method(adapter, _CHECK_INTERFACE_SUPPORT, _DEVICE, byref(version))
    parts = (str(version.value >> shift & 0xFFFF) for shift in (48, 32, 16, 0))
    return Adapter(
        name=from_wide(bytes(desc.description)).strip(),
        vendor=desc.vendor,
        device=desc.device,
        revision=desc.revision,
        dedicated_bytes=desc.dedicated_video,
        shared_bytes=desc.shared_system,
        luid=desc.luid_high << 32 | desc.luid_low,
        driver_version=".".join(parts) if version.value else None,
    )


def _method(this: c_void_p, slot: int, *arguments: object) -> int:
    """Calls a COM method, and gives its HRESULT. Every argument here fits a pointer's register."""
    table = ctypes.cast(this, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
    prototype = ctypes.CFUNCTYPE(c_int32, *[c_void_p] * (1 + len(arguments)))
    return int(prototype(table[slot])(this, *arguments))
