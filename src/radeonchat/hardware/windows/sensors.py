"""One GPU's live readings, from the performance counters, the graphics kernel and AMD's library."""

from radeonchat.base.text import MIB
from radeonchat.hardware.machine import Gpu, Reading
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

    def read(self, pid: int | None) -> Reading:
        samples = self._counters.collect(self._luid)
        used = _total(samples["dedicated"])
        # The counters are Windows' own. Everything after them asks the driver, which could wake the card.
        if not self._gpu.integrated and used is not None and used < _EMPTY_CARD_BYTES:
            return Reading(vram_total=self._gpu.vram_bytes, vram_used=used, asleep=True)
        if self._adl is None and self._gpu.vendor == "amd":
            self._adl = Adl(self._gpu.pci)
        card = self._adl.read() if self._adl else CardSensors()
        load = busiest_engine(samples["load"])
        ours = shared_ours = evicted = None
        if pid:
            ours, shared_ours = (
                _total(samples["process_dedicated"], pid),
                _total(samples["process_shared"], pid),
            )
            wanted, granted = self._kernel.process_memory(pid) or (0, 0)
            if granted:
                evicted = max(0, wanted - granted)
                ours = min(wanted, granted) if ours is None else ours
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
        )

    def close(self) -> None:
        self._counters.close()
        if self._adl:
            self._adl.close()


def _total(samples: list[Sample], pid: int | None = None) -> int | None:
    values = [sample.value for sample in samples if sample.pid == pid]
    return int(sum(values)) if values else None
