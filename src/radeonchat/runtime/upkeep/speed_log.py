"""Adds replies to the speed history, where they can be compared with each other and with the estimate."""

import asyncio
import threading
from functools import partial

from radeonchat.base.findings import Finding
from radeonchat.inference import Reply
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool

FEWEST_TOKENS = 32
LONGEST_CHAT = 4096  # tokens; writing slows as a chat grows


class SpeedLog:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def note(self, host: Host, reply: Reply) -> None:
        """For a reply that had the worker to itself."""
        others_work = any(other.active for other in self._pool.hosts.values())
        typical = reply.tokens >= FEWEST_TOKENS and reply.prompt_tokens + reply.tokens <= LONGEST_CHAT
        if host.running and typical and reply.tokens_per_second and not (host.is_spilled or others_work):
            # Guessing from the chat's own text depends on that text, not on the machine.
            speed = reply.tokens_per_second / (reply.speedup if reply.drafter == "ngram" else 1)
            self._pool.thread.start(partial(self._store, host, host.running, speed))

    async def _store(self, host: Host, running: Running, speed: float, _cancel: threading.Event) -> None:
        starter = self._pool.starter
        slowdown = await asyncio.to_thread(starter.note_speeds, host.model, running, [speed])
        self._pool.speeds = await asyncio.to_thread(starter.speeds)
        if slowdown and host.running:
            title = f"{host.model.name} is {slowdown}."
            fix = "Another backend or setting may be faster now."
            host.set_finding(
                "slower_than_before", Finding("slower_than_before", title, fix, "info", action="find_fastest")
            )
