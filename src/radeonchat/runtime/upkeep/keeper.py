"""Looks after the hosts once a second, on the pool's thread."""

from radeonchat.runtime.pool.pool import Pool

TICK_SECONDS = 1.0


class Keeper:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._ticking = False
        pool.subscribers.add(lambda _state: self._wind())

    def _wind(self) -> None:
        if not self._ticking and any(host.running or host.paused_for for host in self._pool.hosts.values()):
            self._ticking = True
            self._pool.thread.later(TICK_SECONDS, self._tick)

    def _tick(self) -> None:
        self._ticking = False
        self._wind()
        minutes = self._pool.settings.current.idle_unload_minutes
        for host in self._pool.hosts.values():
            if host.ready and minutes and host.idle_seconds > minutes * 60:
                host.retiring = True
