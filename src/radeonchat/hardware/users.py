"""Turns each process's memory on a GPU into a list of programs."""

from collections import defaultdict
from collections.abc import Iterable

from radeonchat.hardware.machine import Gpu, GpuUser

_MAX_NAME_LENGTH = 80


def by_program(processes: Iterable[GpuUser], gpu: Gpu) -> tuple[GpuUser, ...]:
    """The largest first. Only on an integrated GPU does shared memory make a program a user."""
    groups: defaultdict[str, list[GpuUser]] = defaultdict(list)
    for process in processes:
        # A process chooses its own name, which ends up in terminals and banners.
        name = "".join(filter(str.isprintable, process.name))[:_MAX_NAME_LENGTH].strip()
        groups[name or f"process {process.pids[0]}"].append(process)
    programs = [
        GpuUser(
            name,
            sum(process.bytes for process in group),
            sum(process.shared_bytes for process in group),
            tuple(pid for process in group for pid in process.pids),
        )
        for name, group in groups.items()
    ]
    return tuple(
        sorted((one for one in programs if held_bytes(one, gpu)), key=lambda one: -held_bytes(one, gpu))
    )


def held_bytes(user: GpuUser, gpu: Gpu) -> int:
    """What this program keeps from a model."""
    return user.bytes + user.shared_bytes * gpu.integrated
