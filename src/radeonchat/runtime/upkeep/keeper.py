"""Once a second, on the pool's thread: unloads idle models, and runs game mode and recovery."""

import time
from collections.abc import Callable, Sequence

from radeonchat.runtime.pool.pool import Pool

TICK_SECONDS = 1.0


class Keeper:
    def __init__(self, pool: Pool, chores: Sequence[Callable[[float], None]]) -> None:
        self._pool, self._chores = pool, chores
        self._ticking = False
        pool.subscribers.add(lambda _state: self._wind())

    def _wind(self) -> None:
        state = self._pool.state
        has_work = state.findings or any(host.loaded or host.paused_for for host in state.hosts.values())
        if has_work and not self._ticking:
            self._ticking = True
            self._pool.thread.later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._ticking = False
        self._wind()
        minutes = self._pool.settings.current.idle_unload_minutes
        for host in self._pool.hosts.values():
            if host.ready and minutes and host.idle_seconds > minutes * 60:
                host.retiring = True
        for chore in self._chores:
            chore(time.monotonic())
