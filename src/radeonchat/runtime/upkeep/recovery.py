"""Moves an idle model back to the best place once what kept it from there has gone."""

import asyncio
import threading
from functools import partial

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.text import MIB
from radeonchat.diagnosis import has_trait
from radeonchat.models import read_model
from radeonchat.planning import Budget, Plan
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.pool.selection import Selection
from radeonchat.runtime.previews import Previews
from radeonchat.runtime.state import Loaded
from radeonchat.runtime.upkeep.steady import Steady

FREE_SECONDS = 5.0  # memory must stay free this long
LOOK_SECONDS = 30.0  # between looks at drivers, engines and files, while something is wrong with them
_PATIENCE_IN_GAME_MODE = 6  # a game frees its memory for a while between levels
IDLE_SECONDS = 1.0
_WORTH_A_RELOAD = 1.1
_FREED = 256 * MIB


def free_bytes(budget: Budget | None) -> int:
    return sum(gpu.free_bytes for gpu in budget.gpus) if budget else 0


class Recovery:
    def __init__(self, pool: Pool, selection: Selection, previews: Previews) -> None:
        self._pool, self._selection, self._previews = pool, selection, previews
        self._freed, self._wrong = Steady(), Steady()
        self._load_id = 0
        self._least_free = 0  # since the load
        self._moved_at = 0  # the free memory that made it move; the same again would bring nothing
        self._moving = False
        self._least_spare: dict[Host, int] = {}  # beside the chat models, since that embedder was loaded
        self._looking: Job[None] | None = None

    def tick(self, now: float) -> None:
        pool, host = self._pool, self._pool.selected
        self._look_now_and_then(now)
        if pool.budget:
            self._look_after_embedders(pool.budget)
        if host and host.failure and host.loaded_under and host.loaded_under.outlook is None:
            host.loaded_under = host.loaded_under._replace(outlook=host.outlook)
        if host is None or host.loaded_under is None or host.loads or pool.budget is None:
            return
        free = free_bytes(pool.budget)
        if self._load_id != host.load_id:
            self._load_id, self._least_free = host.load_id, free
            self._moved_at, self._moving = self._moved_at if self._moving else 0, False
        self._least_free = min(self._least_free, free)
        if free < free_bytes(host.loaded_under.budget) - _FREED:
            self._moved_at = 0
        if running := host.ready:
            seconds = FREE_SECONDS * (_PATIENCE_IN_GAME_MODE if pool.settings.current.game_mode else 1)
            has_room = self._freed.holds(self._has_more_room(host, running.loaded, pool.budget), now, seconds)
            can_improve = has_room or self._has_better_engine(host, running.loaded)
            if can_improve and host.idle_seconds > IDLE_SECONDS:
                self._moved_at, self._moving, self._freed = free, True, Steady()
                pool.thread.start(partial(pool.reload, host))
        elif host.failure in host.findings and self._would_load_now(host, pool.budget):
            host.findings = ()

    def _has_better_engine(self, host: Host, loaded: Loaded) -> bool:
        assert host.loaded_under is not None
        then, now = host.loaded_under.outlook, host.outlook
        misses_the_gpu = loaded.backend == "cpu" and host.options.backend is None
        hampered = loaded.fell_back or misses_the_gpu or "wrong_results" in loaded.setbacks
        if then is None or now is None:
            return False
        return (hampered and now != then) or now.winner not in (None, then.winner)

    def _has_more_room(self, host: Host, loaded: Loaded, budget: Budget) -> bool:
        assert host.loaded_under is not None
        if host.state.is_spilled:
            # The driver need not bring evicted memory back by itself.
            plan = self._previews.plan_in(budget, host.state, host.options)
            has_freed = free_bytes(budget) > self._least_free + _FREED
            return has_freed and self._keeps(host, loaded.plan, plan, 1.0)
        then = host.loaded_under.budget
        for_memory = any(has_trait(c, "too_large") or c == "no_layers_offloaded" for c in loaded.setbacks)
        if free_bytes(budget) < max(free_bytes(then), self._moved_at) + _FREED or then is None:
            return False
        if loaded.backend == "cpu" and not (loaded.fell_back and for_memory):
            return False
        before, plan = (self._previews.plan_in(each, host.state, host.options) for each in (then, budget))
        returns = (plan.gpus and not loaded.plan.gpus) or (plan.fits and not loaded.plan.fits)
        lead = 0.0 if returns or (for_memory and plan.context > before.context) else _WORTH_A_RELOAD
        return (plan != before or bool(returns)) and self._keeps(host, loaded.plan, plan, lead)

    @staticmethod
    def _keeps(host: Host, old: Plan, new: Plan, lead: float) -> bool:
        """Whether the new plan holds the conversation, and is that much faster."""
        holds_the_chat = new.context >= min(old.context, host.tokens_in_use)
        return (
            new.fits
            and holds_the_chat
            and new.expected_tokens_per_second >= lead * old.expected_tokens_per_second
        )

    def _would_load_now(self, host: Host, budget: Budget) -> bool:
        assert host.loaded_under is not None and host.failure is not None
        then = host.loaded_under.budget
        if has_trait(host.failure.cause, "too_large") and then and then != budget:
            before, plan = (self._previews.plan_in(each, host.state, host.options) for each in (then, budget))
            # A driver can refuse a plan that seemed to fit.
            return plan.fits and (not before.fits or free_bytes(budget) > free_bytes(then) + _FREED)
        known = host.loaded_under.outlook
        return not has_trait(host.failure.cause, "model_fault") and known not in (None, host.outlook)

    def _look_after_embedders(self, budget: Budget) -> None:
        hosts = self._pool.hosts.values()
        on_cpu = [host for host in hosts if host.ready and "embedder_on_cpu" in host.ready.loaded.setbacks]
        spare = free_bytes(budget) - self._pool.held_bytes
        self._least_spare = {host: min(spare, self._least_spare.get(host, spare)) for host in on_cpu}
        for host, least in self._least_spare.items():
            if spare > max(least, 0) + _FREED + host.model.bytes and host.idle_seconds > IDLE_SECONDS:
                host.retiring = True  # its next request finds it a place

    # ---- Causes that end outside the app: a driver or an engine is installed, a drive is plugged in ----

    def _look_now_and_then(self, now: float) -> None:
        state = self._pool.state
        wrong = state.trouble == "Fell back" or any(finding.severity != "info" for finding in state.findings)
        if self._wrong.holds(wrong, now, LOOK_SECONDS) and (self._looking is None or self._looking.done()):
            self._wrong, self._looking = Steady(), self._pool.thread.start(self._look)

    async def _look(self, _cancel: threading.Event) -> None:
        pool, host, unreadable = self._pool, self._pool.selected, self._pool.unreadable
        await self._selection.look_again()
        failure = host.failure if host and host.failure in host.findings else None
        try:
            if host and failure and has_trait(failure.cause, "model_fault"):
                model = await asyncio.to_thread(read_model, host.model.path)
                was_absent = failure.cause in ("file_not_found", "missing_shard")
                if was_absent or model.fingerprint != host.model.fingerprint:
                    host.set_finding(failure.cause, None)
            if unreadable:
                await asyncio.to_thread(unreadable)
                pool.notices = () if pool.unreadable is unreadable else pool.notices
        except RadeonChatError:
            return  # it is still so
