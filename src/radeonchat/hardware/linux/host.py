"""The Linux machine as a whole."""

import math
import os
import sys
from pathlib import Path

from radeonchat.diagnosis import finding_for
from radeonchat.hardware.linux import files
from radeonchat.hardware.linux.gpus import find_gpus
from radeonchat.hardware.linux.sensors import GpuSensors
from radeonchat.hardware.machine import Enclosure, Gpu, Machine


class Linux:
    def __init__(self, root: Path) -> None:
        self._root = root

    def describe(self) -> Machine:
        kernel = files.text(self._root / "proc/sys/kernel/osrelease")
        processors = [
            files.pairs(block, ":") for block in files.text(self._root / "proc/cpuinfo").split("\n\n")
        ]
        total, available = self.memory()
        enclosure = self._enclosure(processors[0].get("flags", "").split())
        return Machine(
            os="linux",
            gpus=tuple(find_gpus(self._root, kernel)),
            ram_total=total or 0,
            ram_available=available or 0,
            cpu_cores=self._usable_cores([processor for processor in processors if "processor" in processor]),
            cpu_name=" ".join(processors[0].get("model name", "").split()),
            findings=(finding_for("wsl"),) if enclosure == "wsl" else (),
            root=self._root,
            os_version=kernel,
            enclosure=enclosure,
        )

    def memory(self) -> tuple[int | None, int | None]:
        """Within a container's limit."""
        info = files.pairs(files.text(self._root / "proc/meminfo"), ":")
        total = files.to_bytes(info.get("MemTotal"))
        available = files.to_bytes(info.get("MemAvailable") or info.get("MemFree"))
        limit = files.number(self._root / "sys/fs/cgroup/memory.max")
        if limit is None or total is None or available is None:
            return total, available
        held = files.to_number(
            files.pairs(files.text(self._root / "sys/fs/cgroup/memory.stat"), " ").get("anon")
        )
        return min(total, limit), min(available, max(0, limit - (held or 0)))

    def cpu_times(self) -> tuple[float, float] | None:
        fields = files.text(self._root / "proc/stat").partition("\n")[0].split()[1:9]
        ticks = [files.to_number(field) or 0 for field in fields]
        return (sum(ticks) - ticks[3] - ticks[4], sum(ticks)) if len(ticks) == 8 else None

    def sensors(self, gpu: Gpu) -> GpuSensors:
        return GpuSensors(gpu, self._root)

    def _enclosure(self, cpu_flags: list[str]) -> Enclosure | None:
        if files.exists(self._root / "dev/dxg"):
            return "wsl"
        if any(files.exists(self._root / mark) for mark in (".dockerenv", "run/.containerenv")):
            return "container"
        return "virtual_machine" if "hypervisor" in cpu_flags else None

    def _usable_cores(self, processors: list[dict[str, str]]) -> int:
        if sys.platform == "linux" and self._root == Path("/"):
            allowed = os.sched_getaffinity(0)
            processors = [
                each for each in processors if files.to_number(each["processor"]) in allowed
            ] or processors
        cores = len(
            {(each.get("physical id"), each.get("core id", each["processor"])) for each in processors}
        )
        quota, _, period = files.text(self._root / "sys/fs/cgroup/cpu.max").partition(" ")
        if (time := files.to_number(quota)) and (out_of := files.to_number(period)):
            cores = min(cores, math.ceil(time / out_of))
        return max(1, cores)
