"""Gives the GPU's memory to a program that needs it while the models are idle, and comes back afterwards."""

import threading
from functools import partial

from radeonchat.base.findings import Finding
from radeonchat.base.text import MIB, format_bytes
from radeonchat.planning import Plan
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.previews import Previews
from radeonchat.runtime.upkeep.recovery import free_bytes
from radeonchat.runtime.upkeep.steady import Steady
from radeonchat.runtime.upkeep.watch import Card, Watch

NEED_SECONDS = 2.0  # the other program must need the card this long
IDLE_SECONDS = 15.0  # since the last reply, so that a chat or a tool loop is not unloaded between its turns
FREE_SECONDS = 30.0  # the card must stay free this long, which outlasts a loading screen
_SOON_SECONDS = 600.0  # leaving again this soon after a return doubles the wait
_LONGEST_WAIT_SECONDS = 1800.0
_FULL = 256 * MIB  # with less than this free, the driver puts new memory into RAM
_GROWTH = 512 * MIB

_OFFER = Finding(
    "game_mode_available",
    "Game mode can hand the GPU's memory to a game by itself.",
    "An idle model then steps aside, and comes back when the card is free or when you write.",
    "info",
    action="enable_game_mode",
)


class GameMode:
    def __init__(self, pool: Pool, watch: Watch, previews: Previews, *, interactive: bool) -> None:
        self._pool, self._watch, self._previews, self._interactive = pool, watch, previews, interactive
        self._needed, self._free = Steady(), Steady()
        self._wait = FREE_SECONDS
        self._returned_at: float | None = None
        self._left: tuple[Plan, int] | None = None  # the selected model's plan, and the free memory then

    def tick(self, now: float) -> None:
        pool, host = self._pool, self._pool.selected
        if host:
            self._offer(host)
        wanted = [card for card in self._watch.cards.values() if _is_wanted(card)]
        if self._needed.holds(wanted and pool.settings.current.game_mode, now, NEED_SECONDS):
            self._step_aside(wanted[0], now)
        has_room = host and host.paused_for and not (host.running or host.loads) and self._has_room(host)
        if self._free.holds(has_room, now, self._wait) and host:
            self._returned_at, self._free = now, Steady()
            pool.thread.start(partial(self._come_back, host, host.paused_for))

    def _offer(self, host: Host) -> None:
        settings = self._pool.settings
        if settings.current.game_mode or not host.state.is_spilled:
            host.set_finding(_OFFER.cause, None)
        elif self._interactive and not settings.current.game_mode_offered:
            host.set_finding(_OFFER.cause, _OFFER)
            settings.update(game_mode_offered=True)

    def _step_aside(self, card: Card, now: float) -> None:
        program = card.largest_user.name if card.largest_user else "another program"
        for host in self._pool.hosts.values():
            running = host.ready
            if not (running and card.gpu.pci in running.held and host.idle_seconds >= IDLE_SECONDS):
                continue
            host.retiring = True
            if host is self._pool.selected:
                again = self._returned_at is not None and now - self._returned_at < _SOON_SECONDS
                self._wait = min(2 * self._wait, _LONGEST_WAIT_SECONDS) if again else FREE_SECONDS
                self._left = running.loaded.plan, free_bytes(self._pool.budget)
                title = (
                    f"Game mode gave {format_bytes(sum(running.held.values()))} of GPU memory to {program}."
                )
                fix = "The model comes back when the card is free, or with your next message."
                host.paused_for, host.findings = program, (Finding("paused_for_game", title, fix, "info"),)

    def _has_room(self, host: Host) -> bool:
        budget = self._pool.budget
        if self._left is None or budget is None or free_bytes(budget) < self._left[1] + _FULL:
            return False
        before, plan = self._left[0], self._previews.plan_in(budget, host.state, host.options)
        as_fast = plan.expected_tokens_per_second >= 0.9 * before.expected_tokens_per_second
        as_long = plan.context >= min(before.context, host.tokens_in_use)
        return plan.fits and plan.layers >= before.layers * 0.9 and as_fast and as_long

    async def _come_back(self, host: Host, program: str, cancel: threading.Event) -> None:
        if host.paused_for:
            await self._pool.reload(host, cancel)
            if not host.waiting and host.running and host.running.targets:
                title = f"The GPU is free again after {program}, so the model is back on it."
                host.set_finding("back_on_gpu", Finding("back_on_gpu", title, severity="info"))


def _is_wanted(card: Card) -> bool:
    """Another program has pushed a model out, or has grown until the card is full."""
    reading = card.reading
    if not card.held or card.gpu.integrated or reading is None:
        return False
    full = reading.vram_total and reading.vram_used and reading.vram_total - reading.vram_used < _FULL
    return card.grown >= (_FULL if card.spilled else _GROWTH) and bool(card.spilled or full)
