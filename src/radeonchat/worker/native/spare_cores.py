"""How many cores other programs leave free.

The engine's threads spin while they wait for each other, so a single one that has lost its core to another
program slows every token many times over. Fewer threads are then much faster.
"""

import time

import psutil

_INTERVAL = 0.25


class SpareCores:
    def __init__(self) -> None:
        self._spare = psutil.cpu_count() or 1
        self._since, self._idle_or_ours = time.monotonic(), _idle_or_our_seconds()

    def count(self) -> int:
        now = time.monotonic()
        if now - self._since >= _INTERVAL:
            seconds = _idle_or_our_seconds()
            self._spare = max(1, int((seconds - self._idle_or_ours) / (now - self._since) + 0.4))
            self._since, self._idle_or_ours = now, seconds
        return self._spare


def _idle_or_our_seconds() -> float:
    system = psutil.cpu_times()
    return system.idle + float(getattr(system, "iowait", 0.0)) + time.process_time()
