"""How many cores other programs leave free.

The engine's threads spin while they wait for each other, so a single one that has lost its core to another
program slows every token many times over. Fewer threads are then much faster.
"""

import time

import psutil

_INTERVAL = 0.25
_GLANCE = 0.1  # several ticks of the system's accounting
_NEARLY_ALL = 0.75


class SpareCores:
    def __init__(self) -> None:
        self._spare = psutil.cpu_count() or 1
        self._since, self._idle_or_ours = time.monotonic(), _idle_or_our_seconds()
        self._worked_at = self._since

    def threads(self, most: int, *, may_wait: bool) -> int:
        """For the next batch. `note_work` follows it."""
        now = time.monotonic()
        if now - self._since >= _INTERVAL:
            self._measure()
            # Whatever held the cores during a pause may have ended, as a coding agent's build has.
            if may_wait and now - self._worked_at >= _INTERVAL and self._spare < _NEARLY_ALL * most:
                time.sleep(_GLANCE)
                self._measure()
        return min(most, self._spare)

    def note_work(self) -> None:
        self._worked_at = time.monotonic()

    def _measure(self) -> None:
        now, seconds = time.monotonic(), _idle_or_our_seconds()
        self._spare = max(1, int((seconds - self._idle_or_ours) / (now - self._since) + 0.4))
        self._since, self._idle_or_ours = now, seconds


def _idle_or_our_seconds() -> float:
    system = psutil.cpu_times()
    return system.idle + float(getattr(system, "iowait", 0.0)) + time.process_time()
