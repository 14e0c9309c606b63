"""One GPU's live readings, from the performance counters, the graphics kernel and AMD's library."""

from collections.abc import Collection

import psutil

from radeonchat.base.text import MIB
from radeonchat.hardware.machine import Gpu, GpuUser, Reading
from radeonchat.hardware.users import by_program
from radeonchat.hardware.windows.adl import Adl, CardSensors
from radeonchat.hardware.windows.d3dkmt import KernelAdapter
from radeonchat.hardware.windows.pdh import Counters, Sample, busiest_engine

# Windows empties a card before it powers it down, and one desktop alone takes more than this.
_EMPTY_CARD_BYTES = 16 * MIB


class GpuSensors:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._luid = gpu, gpu.luid or 0
        self._counters, self._kernel = Counters(), KernelAdapter(self._luid)
        self._adl: Adl | None = None
        self._names: dict[int, str] = {}

    def read(self, pids: Collection[int], with_users: bool) -> Reading:
        samples = self._counters.collect(self._luid)
        used = _total(samples["dedicated"])
        # The counters are Windows' own. Everything after them asks the driver, which could wake the card.
        if not self._gpu.integrated and used is not None and used < _EMPTY_CARD_BYTES:
            return Reading(vram_total=self._gpu.vram_bytes, vram_used=used, asleep=True)
        if self._adl is None and self._gpu.vendor == "amd":
            self._adl = Adl(self._gpu.pci)
        card = self._adl.read() if self._adl else CardSensors()
        load = busiest_engine(samples["load"])
        ours, shared_ours = (
            _total(samples["process_dedicated"], pids),
            _total(samples["process_shared"], pids),
        )
        budgets = [budget for pid in pids if (budget := self._kernel.process_memory(pid)) and budget[1]]
        evicted = sum(max(0, wanted - granted) for wanted, granted in budgets) if budgets else None
        if ours is None and budgets:
            ours = sum(map(min, budgets))
        return Reading(
            vram_total=self._gpu.vram_bytes,
            vram_used=used,
            vram_ours=ours,
            shared_used=_total(samples["shared"]),
            shared_ours=shared_ours,
            evicted=evicted,
            gpu_percent=card.gpu_percent if load is None else load,
            temperature_c=card.temperature_c or self._kernel.temperature_c(),
            power_w=card.power_w,
            users=self._users(samples, pids, used) if with_users else (),
        )

    def _users(
        self, samples: dict[str, list[Sample]], ours: Collection[int], used: int | None
    ) -> tuple[GpuUser, ...]:
        pids = {
            sample.pid for sample in samples["process_dedicated"] if sample.pid and sample.pid not in ours
        }
        self._names = {pid: self._names.get(pid) or _process_name(pid) for pid in sorted(pids)}
        # These counters can run high, above all the desktop's, which counts every window's surface again.
        room = (
            max(0, used - (_total(samples["process_dedicated"], ours) or 0))
            if used
            else self._gpu.vram_bytes or 0
        )
        processes = (
            GpuUser(
                name,
                min(room, _total(samples["process_dedicated"], [pid]) or 0),
                _total(samples["process_shared"], [pid]) or 0,
                (pid,),
            )
            for pid, name in self._names.items()
        )
        return by_program(processes, self._gpu)

    def close(self) -> None:
        self._counters.close()
        if self._adl:
            self._adl.close()


def _total(samples: list[Sample], pids: Collection[int | None] = (None,)) -> int | None:
    values = [sample.value for sample in samples if sample.pid in pids]
    return int(sum(values)) if values else None


def _process_name(pid: int) -> str:
    try:
        return psutil.Process(pid).name()
    except psutil.Error:
        return ""
