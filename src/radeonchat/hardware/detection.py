"""Finds the machine's GPUs, and what keeps them from being used."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from radeonchat.base.findings import Finding, Severity
from radeonchat.hardware.backends import backend_obstacle, unusable_cards, why_no_gpu
from radeonchat.hardware.choice import best_first
from radeonchat.hardware.machine import Machine
from radeonchat.hardware.systems import THIS_OS, system_for


def detect(root: Path | None = None) -> Machine:
    """With `root`, describes the Linux machine whose sys/, proc/ and dev/ lie there. Never raises."""
    machine = system_for("linux" if root else THIS_OS, root or Path("/")).describe()
    machine = msgspec.structs.replace(machine, gpus=best_first(machine.gpus))
    return msgspec.structs.replace(machine, findings=(*machine.findings, *_problems(machine)))


def _problems(machine: Machine) -> Iterator[Finding]:
    if not machine.gpus and (absent := why_no_gpu(machine)):
        yield absent
    for gpu in machine.gpus:
        if obstacle := backend_obstacle(gpu, "vulkan", machine):
            severity: Severity = "warning" if unusable_cards(machine) and not gpu.integrated else "info"
            yield obstacle if gpu is machine.gpus[0] else msgspec.structs.replace(obstacle, severity=severity)
        elif (obstacle := backend_obstacle(gpu, "rocm", machine)) and obstacle.cause != "unsupported_gfx":
            # Debian and Ubuntu keep /dev/kfd from every new user, which matters only to one who wants ROCm.
            severity = "info" if obstacle.cause == "gpu_permission" else "warning"
            yield msgspec.structs.replace(obstacle, severity=severity)
