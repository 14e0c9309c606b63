"""What the graphics kernel knows of one adapter: its address, its kind, its heat, and a process's budget."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_int32, c_uint8, c_uint32, c_uint64, c_void_p

from radeonchat.hardware.choice import pci_address
from radeonchat.hardware.windows.native import Library, Unavailable

_ADDRESS, _ADAPTER_TYPE, _PERFORMANCE = 6, 15, 62
_PROCESS_QUERY_INFORMATION = 0x400
HYBRID_DISCRETE, HYBRID_INTEGRATED, INDIRECT_DISPLAY = 1 << 4, 1 << 5, 1 << 6


class OpenAdapterFromLuid(ctypes.Structure):
    _fields_ = (("luid_low", c_uint32), ("luid_high", c_uint32), ("adapter", c_uint32))


class QueryAdapterInfo(ctypes.Structure):
    _fields_ = (("adapter", c_uint32), ("type", c_int32), ("data", c_void_p), ("size", c_uint32))


class Address(ctypes.Structure):
    _fields_ = (("bus", c_uint32), ("device", c_uint32), ("function", c_uint32))


class PerformanceData(ctypes.Structure):
    _fields_ = (
        ("index", c_uint32),
        ("memory_hz", c_uint64),
        ("max_memory_hz", c_uint64),
        ("max_overclocked_memory_hz", c_uint64),
        ("memory_bytes", c_uint64),
        ("pcie_bytes", c_uint64),
        ("fan_rpm", c_uint32),
        ("power_permille", c_uint32),
        ("temperature_decicelsius", c_uint32),
        ("power_state_override", c_uint8),
    )


class QueryVideoMemoryInfo(ctypes.Structure):
    _fields_ = (
        ("process", c_void_p),
        ("adapter", c_uint32),
        ("group", c_int32),
        ("budget", c_uint64),
        ("usage", c_uint64),
        ("reservation", c_uint64),
        ("available_for_reservation", c_uint64),
        ("index", c_uint32),
    )


class KernelAdapter:
    """Each question is answered with None, or 0, where Windows has no answer."""

    def __init__(self, luid: int) -> None:
        self._luid = luid
        self._gdi, self._kernel = Library("gdi32.dll"), Library("kernel32.dll")

    def address(self) -> str | None:
        address = Address()
        # Adapters that are not on the PCI bus answer with all bits set.
        if not self._query(_ADDRESS, address) or address.bus > 0xFF or address.device > 31:
            return None
        return pci_address(0, address.bus, address.device, address.function)

    def type_bits(self) -> int:
        bits = c_uint32()
        return bits.value if self._query(_ADAPTER_TYPE, bits) else 0

    def temperature_c(self) -> float | None:
        data = PerformanceData()
        return (data.temperature_decicelsius / 10 or None) if self._query(_PERFORMANCE, data) else None

    def process_memory(self, pid: int) -> tuple[int, int] | None:
        """The VRAM that the process asks for, and what Windows grants it."""
        try:
            with self._opened() as adapter, self._process(pid) as process:
                info = QueryVideoMemoryInfo(process=process, adapter=adapter)
                self._gdi.require("D3DKMTQueryVideoMemoryInfo", byref(info))
        except Unavailable:
            return None
        return info.usage, info.budget

    def _query(self, kind: int, answer: ctypes.Structure | c_uint32) -> bool:
        try:
            with self._opened() as adapter:
                query = QueryAdapterInfo(adapter, kind, ctypes.addressof(answer), ctypes.sizeof(answer))
                self._gdi.require("D3DKMTQueryAdapterInfo", byref(query))
        except Unavailable:
            return False
        return True

    @contextmanager
    def _opened(self) -> Iterator[int]:
        # Opened for each question, since a handle does not outlive a driver reset.
        request = OpenAdapterFromLuid(self._luid & 0xFFFFFFFF, self._luid >> 32)
        self._gdi.require("D3DKMTOpenAdapterFromLuid", byref(request))
        try:
            yield request.adapter
        finally:
            self._gdi.call("D3DKMTCloseAdapter", byref(c_uint32(request.adapter)))

    @contextmanager
    def _process(self, pid: int) -> Iterator[int]:
        handle = self._kernel.call("OpenProcess", _PROCESS_QUERY_INFORMATION, 0, pid, returns=c_void_p)
        if not handle:
            raise Unavailable("the process has gone")
        try:
            yield handle
        finally:
            self._kernel.call("CloseHandle", c_void_p(handle))
