"""Takes readings, once or every second."""

import logging
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import closing

import msgspec

from radeonchat.hardware.machine import Gpu, Machine, Reading
from radeonchat.hardware.systems import system_for

INTERVAL_SECONDS = 1.0

_Watched = tuple[tuple[Gpu, ...], frozenset[int]]

log = logging.getLogger(__name__)


class Sensors:
    """The readings of the machine and one GPU. Use it from one thread."""

    def __init__(self, gpu: Gpu | None, machine: Machine) -> None:
        self.gpu = gpu
        self._system = system_for(machine.os, machine.root)
        self._gpu_sensors = self._system.sensors(gpu) if gpu else None
        self._cpu_times: tuple[float, float] | None = None

    def read(self, pids: Collection[int] = (), with_users: bool = False) -> Reading:
        reading = self._gpu_sensors.read(pids, with_users) if self._gpu_sensors else Reading()
        total, available = self._system.memory()
        used = None if total is None or available is None else total - available
        return msgspec.structs.replace(
            reading,
            ram_total=total,
            ram_used=used,
            cpu_percent=self._cpu_percent(),
            pci=self.gpu.pci if self.gpu else None,
        )

    def close(self) -> None:
        if self._gpu_sensors:
            self._gpu_sensors.close()

    def _cpu_percent(self) -> float | None:
        """Since the reading before, so the first has none."""
        before, now = self._cpu_times, self._system.cpu_times()
        self._cpu_times = now
        if before is None or now is None or now[1] <= before[1]:
            return None
        return min(100.0, max(0.0, 100 * (now[0] - before[0]) / (now[1] - before[1])))


def read_once(
    gpu: Gpu | None, machine: Machine, pid: int | None = None, *, with_users: bool = False
) -> Reading:
    with closing(Sensors(gpu, machine)) as sensors:
        return sensors.read([pid] if pid else [], with_users)


class Monitor:
    """Calls `on_reading` on its own thread, while the readings are visible or a process is watched."""

    def __init__(
        self, machine: Machine, on_reading: Callable[[Reading], None], interval: float = INTERVAL_SECONDS
    ) -> None:
        self._machine, self._on_reading, self._interval = machine, on_reading, interval
        self._changed = threading.Condition()
        self._watched: _Watched = ((), frozenset())
        self._visible = self._closed = False
        self._thread = threading.Thread(target=self._run, name="monitor", daemon=True)
        self._thread.start()

    def watch_all(self, gpus: Iterable[Gpu], pids: Iterable[int]) -> None:
        """Each round reads each GPU in this order, or the machine alone if there is none."""
        with self._changed:
            self._watched = (tuple(gpus), frozenset(pids))
            self._changed.notify()

    def set_visible(self, visible: bool) -> None:
        with self._changed:
            self._visible = visible
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify()
        if threading.current_thread() is not self._thread:
            # A read can hang for as long as the driver resets the card.
            self._thread.join(2)

    def _run(self) -> None:
        sensors: list[Sensors] = []
        while watched := self._wait_until_wanted():
            gpus, pids = watched
            try:
                if [each.gpu for each in sensors] != list(gpus or [None]):
                    _close(sensors)
                    sensors += (Sensors(gpu, self._machine) for gpu in gpus or [None])
                for reading in [each.read(pids, with_users=True) for each in sensors]:
                    # A reading of the worker before must not be taken for the new one's.
                    if watched == self._watched:
                        self._on_reading(reading)
            except Exception:
                log.exception("a reading failed")
            with self._changed:
                self._changed.wait_for(lambda: self._closed, self._interval)
        _close(sensors)

    def _wait_until_wanted(self) -> _Watched | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._visible or self._watched[1])
            return None if self._closed else self._watched


def _close(sensors: list[Sensors]) -> None:
    while sensors:
        sensors.pop().close()
