"""One GPU's live readings, from sysfs, hwmon and each process's fdinfo."""

from collections.abc import Collection
from pathlib import Path

from radeonchat.hardware.linux import files
from radeonchat.hardware.linux.processes import ProcessMemory
from radeonchat.hardware.machine import Gpu, Reading


class GpuSensors:
    def __init__(self, gpu: Gpu, root: Path) -> None:
        self._gpu, self._processes = gpu, ProcessMemory(gpu, root)
        self._device = root / (gpu.sysfs or f"sys/bus/pci/devices/{gpu.pci}")
        self._hwmon = next(iter(files.children(self._device / "hwmon")), self._device / "hwmon")

    def read(self, pids: Collection[int], with_users: bool) -> Reading:
        if files.text(self._device / "power/runtime_status") in ("suspended", "suspending"):
            return Reading(vram_total=self._gpu.vram_bytes, asleep=True)
        ours = self._processes.total(pids)
        used = files.number(self._device / "mem_info_vram_used")
        load = temperature = power = None
        # Asking the card itself restarts its idle timer, which would keep an unused one from sleeping.
        if pids or not self._may_fall_asleep():
            load = files.number(self._device / "gpu_busy_percent")
            temperature = self._sensor("temp1_input", "temp2_input", per_unit=1e3)
            power = self._sensor("power1_average", "power1_input", per_unit=1e6)
        return Reading(
            vram_total=self._gpu.vram_bytes,
            vram_used=used,
            vram_ours=ours.get("vram"),
            shared_used=files.number(self._device / "mem_info_gtt_used"),
            shared_ours=ours.get("shared"),
            evicted=ours.get("evicted"),
            gpu_percent=load,
            temperature_c=temperature,
            power_w=power,
            users=self._processes.users(pids, used) if with_users else (),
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
