"""The Windows machine as a whole."""

import psutil

from radeonchat.hardware.machine import Gpu, Machine
from radeonchat.hardware.windows import native
from radeonchat.hardware.windows.gpus import find_gpus
from radeonchat.hardware.windows.sensors import GpuSensors

_PROCESSOR = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
_VERSION = r"SOFTWARE\Microsoft\Windows NT\CurrentVersion"


class Windows:
    def describe(self) -> Machine:
        total, available = self.memory()
        build = native.registry_text(_VERSION, "CurrentBuildNumber")
        return Machine(
            os="windows",
            gpus=tuple(find_gpus()),
            ram_total=total,
            ram_available=available,
            cpu_cores=psutil.cpu_count(logical=False) or psutil.cpu_count() or 1,
            cpu_name=native.registry_text(_PROCESSOR, "ProcessorNameString") or "",
            os_version=f"build {build}" if build else "",
        )

    def memory(self) -> tuple[int, int]:
        ram = psutil.virtual_memory()
        return ram.total, ram.available

    def cpu_times(self) -> tuple[float, float]:
        times = psutil.cpu_times()
        return times.user + times.system, times.user + times.system + times.idle

    def sensors(self, gpu: Gpu) -> GpuSensors:
        return GpuSensors(gpu)
