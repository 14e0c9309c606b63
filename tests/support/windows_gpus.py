"""Stands in for Windows' graphics libraries. They are real C functions that read and write raw bytes at the
documented offsets, so that a wrong struct layout in the product fails."""

import ctypes
import struct
import uuid
from ctypes import CFUNCTYPE, c_uint32, c_void_p
from dataclasses import dataclass, field
from types import SimpleNamespace

from radeonchat.hardware.windows import native

GIB = 2**30
NOT_FOUND, INVALID, MORE_DATA, NO_COUNTER = 0x887A0002, 0xC000000D, 0x800007D2, 0xC0000BB9
FACTORY1 = uuid.UUID("770aae78-f26f-4dba-a829-253c83d1b387")


@dataclass
class Adapter:
    name: str
    device: int
    revision: int = 0
    vendor: int = 0x1002
    dedicated: int = 16 * GIB
    shared: int = 16 * GIB
    luid: int = 0x1_0000_95CA
    address: tuple | None = (3, 0, 0)
    flags: int = 0
    type_bits: int = 3
    decicelsius: int = 0
    adl: dict = field(default_factory=dict)


def put(address, offset, layout, *values):
    content = struct.pack("<" + layout, *values)
    ctypes.memmove(address + offset, content, len(content))


def get(address, offset, layout):
    return struct.unpack("<" + layout, ctypes.string_at(address + offset, struct.calcsize("<" + layout)))


def c_function(function, returns=c_uint32):
    return CFUNCTYPE(returns, *[c_void_p] * function.__code__.co_argcount)(
        lambda *values: function(*values) or 0
    )


def low(value):
    """A 32-bit argument, out of its 64-bit register."""
    return (value or 0) & 0xFFFFFFFF


class FakeWindows:
    def __init__(self, monkeypatch, *adapters):
        self.adapters = adapters
        self.counters = {}  # by path: {instance: value or (status, value)}; a path not here cannot be added
        self.process_memory = {}  # by pid: (usage, budget)
        self.registry = {}
        self.open_handles = self.driver_calls = 0
        self._alive = []
        self.libraries = {
            "dxgi.dll": self._dxgi(),
            "gdi32.dll": self._gdi(),
            "kernel32.dll": self._kernel(),
            "pdh.dll": self._pdh(),
            "atiadlxx.dll": self._adl(),
        }
        monkeypatch.setattr(native, "library", self._load)
        monkeypatch.setattr(native, "registry_text", lambda key, name: self.registry.get((key[-4:], name)))

    def _load(self, name):
        if name not in self.libraries:
            raise FileNotFoundError(name)
        return self.libraries[name]

    def _count(self, change):
        self.open_handles += change

    def _com_object(self, methods):
        functions = {
            slot: c_function(method) for slot, method in (methods | {2: lambda this: self._count(-1)}).items()
        }
        table = (c_void_p * 15)(*(ctypes.cast(functions.get(slot), c_void_p) for slot in range(15)))
        this = c_void_p(ctypes.addressof(table))
        self._alive += [functions, table, this]
        self._count(1)
        return ctypes.addressof(this)

    def _dxgi(self):
        def create(iid, out):
            if ctypes.string_at(iid, 16) != FACTORY1.bytes_le:
                return INVALID
            put(out, 0, "Q", self._com_object({12: enumerate_adapters}))

        def enumerate_adapters(this, index, out):
            if low(index) >= len(self.adapters):
                return NOT_FOUND
            each = self.adapters[low(index)]

            def describe(this, desc):
                put(desc, 0, "256s", each.name.encode("utf-16-le"))
                put(desc, 256, "4I", each.vendor, each.device, 0, each.revision)
                put(desc, 272, "3Q", each.dedicated, 0, each.shared)
                put(desc, 296, "QI", each.luid, each.flags)

            def version(this, iid, out):
                put(out, 0, "4H", 5001, 31021, 0, 32)

            put(out, 0, "Q", self._com_object({9: version, 10: describe}))

        return SimpleNamespace(CreateDXGIFactory1=c_function(create))

    def _gdi(self):
        def open_adapter(request):
            luids = [each.luid for each in self.adapters]
            if (luid := get(request, 0, "Q")[0]) not in luids:
                return INVALID
            self._count(1)
            put(request, 8, "I", 100 + luids.index(luid))

        def query(request):
            handle, kind, data, size = get(request, 0, "IiQI")
            each = self.adapters[handle - 100]
            if (kind, size) == (6, 12):
                put(data, 0, "3I", *(each.address or [0xFFFFFFFF] * 3))
            elif (kind, size) == (15, 4):
                put(data, 0, "I", each.type_bits)
            elif (kind, size) == (62, 64):
                self.driver_calls += 1
                put(data, 48, "3I", 900, 555, each.decicelsius)
            else:
                return INVALID

        def memory(request):
            process, _adapter, group = get(request, 0, "QIi")
            usage, budget = self.process_memory[process - 2**40]
            put(request, 16, "2Q", *((0, 0) if group else (budget, usage)))

        return SimpleNamespace(
            D3DKMTOpenAdapterFromLuid=c_function(open_adapter),
            D3DKMTCloseAdapter=c_function(lambda request: self._count(-1)),
            D3DKMTQueryAdapterInfo=c_function(query),
            D3DKMTQueryVideoMemoryInfo=c_function(memory),
        )

    def _kernel(self):
        def open_process(access, inherit, pid):
            if low(pid) in self.process_memory:
                self._count(1)
                return 2**40 + low(pid)

        return SimpleNamespace(
            OpenProcess=c_function(open_process, c_void_p),
            CloseHandle=c_function(lambda handle: self._count(-1)),
        )

    def _pdh(self):
        added = []

        def open_query(source, user, out):
            self._count(1)
            put(out, 0, "Q", 2**41)

        def add(query, path, user, out):
            length = next(at for at in range(0, 999, 2) if get(path, at, "H") == (0,))
            if (name := ctypes.string_at(path, length).decode("utf-16-le")) not in self.counters:
                return NO_COUNTER
            added.append(name)
            put(out, 0, "Q", len(added))

        def array(counter, form, size, count, buffer):
            values = self.counters[added[counter - 1]]
            names = [(name + "\0").encode("utf-16-le") for name in values]
            at = 24 * len(values)
            put(size, 0, "I", at + sum(map(len, names)))
            put(count, 0, "I", len(values))
            if not low(form) & 0x200:
                return INVALID
            if not buffer:
                return MORE_DATA
            for number, (name, value) in enumerate(zip(names, values.values(), strict=True)):
                status, value = value if isinstance(value, tuple) else (0, value)
                put(buffer, 24 * number, "QI4xd", buffer + at, status, value)
                put(buffer, at, f"{len(name)}s", name)
                at += len(name)

        return SimpleNamespace(
            PdhOpenQueryW=c_function(open_query),
            PdhAddEnglishCounterW=c_function(add),
            PdhCollectQueryData=c_function(lambda query: 0),
            PdhGetFormattedCounterArrayW=c_function(array),
            PdhCloseQuery=c_function(lambda query: self._count(-1)),
        )

    def _adl(self):
        def create(allocator, connected_only, out):
            self._count(1)
            self.driver_calls += 1
            put(out, 0, "Q", 2**42)

        def info(context, array, size):
            if low(size) != 1572 * len(self.adapters):
                return INVALID
            for number, each in enumerate(self.adapters):
                put(array, 1572 * number + 4, "i", 10 + number)
                put(array, 1572 * number + 264, "3i", *(each.address or (0, 0, 0)))

        def sensors(context, index, out):
            for number, value in self.adapters[low(index) - 10].adl.items():
                put(out, 4 + 8 * number, "2i", 1, value)

        return SimpleNamespace(
            ADL2_Main_Control_Create=c_function(create),
            ADL2_Main_Control_Destroy=c_function(lambda context: self._count(-1)),
            ADL2_Adapter_NumberOfAdapters_Get=c_function(
                lambda context, out: put(out, 0, "i", len(self.adapters))
            ),
            ADL2_Adapter_AdapterInfo_Get=c_function(info),
            ADL2_New_QueryPMLogData_Get=c_function(sensors),
        )
