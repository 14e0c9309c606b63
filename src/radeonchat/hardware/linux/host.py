"""The Linux machine as a whole."""

import math
import os
import sys
from pathlib import Path

from radeonchat.diagnosis import finding_for
from radeonchat.hardware.linux import files
from radeonchat.hardware.linux.gpus import find_gpus
from radeonchat.hardware.machine import Machine


def describe(root: Path) -> Machine:
    kernel = files.text(root / "proc/sys/kernel/osrelease")
    processors = [files.pairs(block, ":") for block in files.text(root / "proc/cpuinfo").split("\n\n")]
    total, available = memory(root)
    return Machine(
        os="linux",
        gpus=tuple(find_gpus(root, kernel)),
        ram_total=total or 0,
        ram_available=available or 0,
        cpu_cores=_usable_cores(root, [processor for processor in processors if "processor" in processor]),
        cpu_name=processors[0].get("model name", ""),
        findings=(finding_for("wsl"),) if files.exists(root / "dev/dxg") else (),
        root=root,
        os_version=kernel,
    )


def memory(root: Path) -> tuple[int | None, int | None]:
    """Total and available RAM, within a container's limit."""
    info = files.pairs(files.text(root / "proc/meminfo"), ":")
    total = files.to_bytes(info.get("MemTotal"))
    available = files.to_bytes(info.get("MemAvailable") or info.get("MemFree"))
    limit = files.number(root / "sys/fs/cgroup/memory.max")
    if limit is None or total is None or available is None:
        return total, available
    held = files.to_number(files.pairs(files.text(root / "sys/fs/cgroup/memory.stat"), " ").get("anon"))
    return min(total, limit), min(available, max(0, limit - (held or 0)))


def _usable_cores(root: Path, processors: list[dict[str, str]]) -> int:
    if sys.platform == "linux" and root == Path("/"):
        allowed = os.sched_getaffinity(0)
        processors = [
            each for each in processors if files.to_number(each["processor"]) in allowed
        ] or processors
    cores = len({(each.get("physical id"), each.get("core id", each["processor"])) for each in processors})
    quota, _, period = files.text(root / "sys/fs/cgroup/cpu.max").partition(" ")
    if (time := files.to_number(quota)) and (out_of := files.to_number(period)):
        cores = min(cores, math.ceil(time / out_of))
    return max(1, cores)


def cpu_times(root: Path) -> tuple[float, float] | None:
    """Busy and total time of all CPUs since boot."""
    fields = files.text(root / "proc/stat").partition("\n")[0].split()[1:9]
    ticks = [files.to_number(field) or 0 for field in fields]
    return (sum(ticks) - ticks[3] - ticks[4], sum(ticks)) if len(ticks) == 8 else None
