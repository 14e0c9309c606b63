"""One GPU's live readings, from sysfs, hwmon and the watched process's fdinfo."""

from collections import Counter
from pathlib import Path

from radeonchat.hardware.linux import files
from radeonchat.hardware.machine import Gpu, Reading

# Newer kernels write both spellings; the first one found counts.
_PROCESS_KEYS = {
    "vram": ("drm-resident-vram", "drm-memory-vram", "drm-resident-vram0", "drm-resident-local0"),
    "shared": ("drm-resident-gtt", "drm-memory-gtt", "drm-resident-system0"),
    "evicted": ("amd-evicted-vram",),
}


class GpuSensors:
    def __init__(self, gpu: Gpu, root: Path) -> None:
        self._gpu, self._root = gpu, root
        self._device = root / (gpu.sysfs or f"sys/bus/pci/devices/{gpu.pci}")
        self._hwmon = next(iter(files.children(self._device / "hwmon")), self._device / "hwmon")

    def read(self, pid: int | None) -> Reading:
        if files.text(self._device / "power/runtime_status") in ("suspended", "suspending"):
            return Reading(vram_total=self._gpu.vram_bytes, asleep=True)
        ours = self._process_memory(pid) if pid else {}
        load = temperature = power = None
        # Asking the card itself restarts its idle timer, which would keep an unused one from sleeping.
        if pid or not self._may_fall_asleep():
            load = files.number(self._device / "gpu_busy_percent")
            temperature = self._sensor("temp1_input", "temp2_input", per_unit=1e3)
            power = self._sensor("power1_average", "power1_input", per_unit=1e6)
        return Reading(
            vram_total=self._gpu.vram_bytes,
            vram_used=files.number(self._device / "mem_info_vram_used"),
            vram_ours=ours.get("vram"),
            shared_used=files.number(self._device / "mem_info_gtt_used"),
            shared_ours=ours.get("shared"),
            evicted=ours.get("evicted"),
            gpu_percent=load,
            temperature_c=temperature,
            power_w=power,
        )

    def close(self) -> None:
        """Nothing is held open."""

    def _may_fall_asleep(self) -> bool:
        if self._gpu.integrated or files.text(self._device / "power/control") != "auto":
            return False
        cards = files.children(self._device / "drm", r"card[0-9]+")
        connectors = (connector for card in cards for connector in files.children(card, r"card[0-9]+-.+"))
        return not any(files.text(connector / "enabled") == "enabled" for connector in connectors)

    def _sensor(self, *names: str, per_unit: float) -> float | None:
        values = (files.number(self._hwmon / name) for name in names)
        return next((value / per_unit for value in values if value), None)

    def _process_memory(self, pid: int) -> dict[str, int]:
        clients = {}
        for path in files.children(self._root / f"proc/{pid}/fdinfo"):
            if self._gpu.pci in (content := files.text(path)):
                info = files.pairs(content, ":")
                clients[info.get("drm-client-id")] = info
        totals: Counter[str] = Counter()
        for info in clients.values():
            for name, keys in _PROCESS_KEYS.items():
                size = files.to_bytes(next((info[key] for key in keys if key in info), None))
                if size is not None:
                    totals[name] += size
        # On some kernels ROCm's allocations show only here.
        rocm = files.number(self._root / f"sys/class/kfd/kfd/proc/{pid}/vram_{self._gpu.kfd_id}")
        if rocm and not self._gpu.integrated:
            totals["vram"] = max(totals["vram"], rocm - totals["evicted"])
        return dict(totals)
