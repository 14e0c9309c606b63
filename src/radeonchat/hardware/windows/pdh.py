"""The GPU performance counters that Task Manager shows."""

import ctypes
import re
from collections import defaultdict
from contextlib import suppress
from ctypes import byref, c_double, c_uint32, c_void_p

from msgspec import Struct

from radeonchat.hardware.windows.native import Library, Unavailable, from_wide, wide

_PATHS = {
    "load": r"\GPU Engine(*)\Utilization Percentage",
    "dedicated": r"\GPU Adapter Memory(*)\Dedicated Usage",
    "shared": r"\GPU Adapter Memory(*)\Shared Usage",
    "process_dedicated": r"\GPU Process Memory(*)\Dedicated Usage",
    "process_shared": r"\GPU Process Memory(*)\Shared Usage",
}
_DOUBLE_WITHOUT_CAP = 0x200 | 0x8000
_MORE_DATA = 0x800007D2
_GOOD_STATUSES = (0, 1)
_MAX_NAME_BYTES = 512
_INSTANCE = re.compile(
    r"(?:pid_(\d+)_)?luid_0x([0-9a-f]+)_0x([0-9a-f]+)(_phys_\d+(?:_eng_\d+)?)?", re.IGNORECASE
)


class CounterItem(ctypes.Structure):
    _fields_ = (("name", c_void_p), ("status", c_uint32), ("value", c_double))


class Sample(Struct, frozen=True):
    luid: int
    pid: int | None
    engine: str
    value: float


def parse_sample(instance: str, value: float) -> Sample | None:
    if not (match := _INSTANCE.match(instance)):
        return None
    pid, high, low, engine = match.groups()
    return Sample(int(high, 16) << 32 | int(low, 16), int(pid) if pid else None, engine or "", value)


def busiest_engine(samples: list[Sample]) -> float | None:
    """Compute work does not show on the 3D engine, so all engines count."""
    engines: defaultdict[str, float] = defaultdict(float)
    for sample in samples:
        engines[sample.engine] += sample.value
    return min(100.0, max(engines.values())) if engines else None


class Counters:
    def __init__(self) -> None:
        self._pdh, self._query = Library("pdh.dll"), c_void_p()
        self._counters: dict[str, c_void_p] = {}
        with suppress(Unavailable):
            self._pdh.require("PdhOpenQueryW", None, None, byref(self._query))
            for name, path in _PATHS.items():
                counter = c_void_p()
                # The plain call wants the names in the user's language.
                if not self._pdh.call("PdhAddEnglishCounterW", self._query, wide(path), None, byref(counter)):
                    self._counters[name] = counter

    def collect(self, luid: int) -> dict[str, list[Sample]]:
        """One adapter's samples by counter. Load appears from the second collection on."""
        samples: dict[str, list[Sample]] = {name: [] for name in _PATHS}
        if self._counters and not self._pdh.call("PdhCollectQueryData", self._query):
            for name, counter in self._counters.items():
                samples[name] = [sample for sample in self._samples(counter) if sample.luid == luid]
        return samples

    def close(self) -> None:
        if self._query:
            self._pdh.call("PdhCloseQuery", self._query)
        self._query, self._counters = c_void_p(), {}

    def _samples(self, counter: c_void_p) -> list[Sample]:
        size, count = c_uint32(), c_uint32()
        request = ("PdhGetFormattedCounterArrayW", counter, _DOUBLE_WITHOUT_CAP, byref(size), byref(count))
        if self._pdh.call(*request, None) != _MORE_DATA:
            return []
        buffer = ctypes.create_string_buffer(size.value)
        if self._pdh.call(*request, buffer):
            return []
        content, samples = buffer.raw, []
        for item in (CounterItem * count.value).from_buffer(buffer):
            # The names lie in the same buffer, behind the items.
            start = (item.name or 0) - ctypes.addressof(buffer)
            sample = parse_sample(from_wide(content[start : start + _MAX_NAME_BYTES]), item.value)
            if sample and item.status in _GOOD_STATUSES:
                samples.append(sample)
        return samples
