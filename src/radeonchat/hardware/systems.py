"""One interface over each OS's way of describing and reading a machine."""

import sys
from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from radeonchat.hardware.machine import Gpu, Machine, Os, Reading

THIS_OS: Os = "windows" if sys.platform == "win32" else "linux"


class GpuSensors(Protocol):
    def read(self, pids: Collection[int], with_users: bool) -> Reading: ...

    def close(self) -> None: ...


class System(Protocol):
    def describe(self) -> Machine: ...

    def memory(self) -> tuple[int | None, int | None]:
        """Total and available RAM."""

    def cpu_times(self) -> tuple[float, float] | None:
        """Busy and total time of all CPUs since boot."""

    def sensors(self, gpu: Gpu) -> GpuSensors: ...


def system_for(os: Os, root: Path) -> System:
    if os == "windows":
        from radeonchat.hardware.windows import Windows

        return Windows()
    from radeonchat.hardware.linux import Linux

    return Linux(root)
