"""Watts and temperature from the AMD Display Library, which comes with the Adrenalin driver."""

import ctypes
from contextlib import suppress
from ctypes import byref, c_char, c_int32, c_void_p

from msgspec import Struct

from radeonchat.hardware.choice import pci_address
from radeonchat.hardware.windows.native import Library, Unavailable

# Sensor numbers, the most fitting first.
_TEMPERATURE = (8, 28, 27)  # edge, APU graphics, hotspot
_POWER = (73, 23)  # board, chip
_LOAD = 19


class AdapterInfo(ctypes.Structure):
    _fields_ = (
        ("size", c_int32),
        ("index", c_int32),
        ("udid", c_char * 256),
        ("bus", c_int32),
        ("device", c_int32),
        ("function", c_int32),
        ("rest", c_char * 1296),
    )


class SensorLog(ctypes.Structure):
    _fields_ = (("size", c_int32), ("sensors", c_int32 * 2 * 256))  # pairs of "supported" and a value


class CardSensors(Struct, frozen=True):
    temperature_c: float | None = None
    power_w: float | None = None
    gpu_percent: float | None = None


class Adl:
    def __init__(self, pci: str) -> None:
        self._adl, self._context = Library("atiadlxx.dll"), c_void_p()
        self._index: int | None = None
        self._lent: list[object] = []
        self._allocator = ctypes.CFUNCTYPE(c_void_p, c_int32)(self._allocate)
        with suppress(Unavailable):
            # 0 lists adapters without a display too.
            self._adl.require("ADL2_Main_Control_Create", self._allocator, 0, byref(self._context))
            self._index = self._find(pci)

    def read(self) -> CardSensors:
        if self._index is None:
            return CardSensors()
        log = SensorLog(size=ctypes.sizeof(SensorLog))
        try:
            self._adl.require("ADL2_New_QueryPMLogData_Get", self._context, self._index, byref(log))
        except Unavailable:
            return CardSensors()

        def first(*numbers: int) -> float | None:
            return next((float(log.sensors[number][1]) for number in numbers if log.sensors[number][0]), None)

        return CardSensors(first(*_TEMPERATURE) or None, first(*_POWER) or None, first(_LOAD))

    def close(self) -> None:
        if self._context:
            self._adl.call("ADL2_Main_Control_Destroy", self._context)
        self._context, self._index = c_void_p(), None

    def _allocate(self, size: int) -> int:
        block = ctypes.create_string_buffer(size)
        self._lent.append(block)
        return ctypes.addressof(block)

    def _find(self, pci: str) -> int | None:
        count = c_int32()
        self._adl.require("ADL2_Adapter_NumberOfAdapters_Get", self._context, byref(count))
        adapters = (AdapterInfo * max(0, count.value))()
        self._adl.require("ADL2_Adapter_AdapterInfo_Get", self._context, adapters, ctypes.sizeof(adapters))
        ours = (each for each in adapters if pci_address(0, each.bus, each.device, each.function) == pci)
        return next((int(adapter.index) for adapter in ours), None)
