"""Checks that the user asks for: the race, and a fresh self-test."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial

from msgspec.structs import asdict, replace

from radeonchat import __version__
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.program import APP_NAME
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import Machine
from radeonchat.planning import alternatives
from radeonchat.runtime.learned.records import Winner
from radeonchat.runtime.learned.winners import Outlook, store_winner
from radeonchat.runtime.loading.budgets import budget_for
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.loading.self_test import check_cpu, switches_needed
from radeonchat.runtime.loading.setups import EngineSetup, find_setups
from radeonchat.runtime.loading.starter import with_settings
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.pool.selection import Selection
from radeonchat.runtime.tuning.race import Entrant, Race, Racecourse, Sample
from radeonchat.runtime.tuning.stopwatch import time_model
from radeonchat.worker.protocol import Measure

_MEASURE = Measure(prompt_tokens=1024, tokens=96, seconds=1.5)
_DEPTH = 4096  # a split that keeps attention on the GPU gains only in a longer chat

OnProgress = Callable[[str, float], None]


class Tuner:
    def __init__(self, pool: Pool, selection: Selection, *, interactive: bool) -> None:
        self._pool, self._selection, self._interactive = pool, selection, interactive
        self._starter = pool.starter

    async def find_fastest(
        self, on_progress: OnProgress, on_decided: Callable[[], None], cancel: threading.Event
    ) -> Race:
        """Empties the pool, and leaves the winner on record. In the window the model then loads with it."""
        pool = self._pool
        async with pool.arrivals:
            host = self._selection.selected
            host.interrupt(waiting_too=False)
        on_progress("Loading the model", 0.0)
        with pool.claiming(host, cancel):
            async with pool.changing(cancel):
                holder = host.running or await pool.load(host, cancel)
                await self._selection.look_again()
                host.step = ("measuring", None)
                for other in pool.hosts.values():
                    other.retiring = True
                await pool.unload_retiring(cancel)
                race = await host.on_its_thread(partial(self._race, host, holder, on_progress, cancel))
                on_decided()
                await self._selection.look_again()
                if self._interactive:
                    on_progress("Loading the winner", 1.0)
                    host.options = replace(host.options, backend=None, flash_attention=None)
                    self._selection.remember(host.model.path, host.options)
                    await self._selection.load_claimed(host, cancel)
                    host.findings += (race.unsaved,) if race.unsaved else ()
                return race

    def _race(self, host: Host, holder: Running, on_progress: OnProgress, cancel: threading.Event) -> Race:
        model, outlook = host.model, host.outlook or Outlook()
        machine, plan = holder.setup.machine, holder.loaded.plan
        # Everyone gets the same context, or the one with the least would look best.
        options = with_settings(
            replace(host.options, context=plan.context), machine, self._pool.settings.current
        )
        if "draft_failed" in holder.loaded.setbacks:
            options = replace(options, mtp=False, draft=None)
        if "expert_cache_failed" in holder.loaded.setbacks:
            options = replace(options, expert_cache=False)
        is_split = plan.gpus and plan.layers < plan.total_layers and not plan.has_experts
        depth = _DEPTH if is_split and plan.context > 2 * _DEPTH else 0
        starts: dict[Backend, Running] = {}

        def options_of(entrant: Entrant) -> LoadOptions:
            kv_type = options.kv_type if entrant.flash_attention else None
            fair = replace(options, backend=entrant.backend, flash_attention=entrant.flash_attention)
            return replace(fair, kv_type=kv_type, **entrant.fixed)

        def measure(entrant: Entrant) -> list[Sample]:
            start = self._starter.start(
                model, options_of(entrant), lambda *_: None, cancel, strict=True, racing=True
            )
            starts[entrant.backend] = start.running
            with start.running.worker:
                samples = time_model(start.running, machine, _MEASURE, depth, cancel)
            self._starter.note_speeds(model, start.running, [sample.tokens_per_second for sample in samples])
            return samples

        def variants_of(entrant: Entrant) -> list[Entrant]:
            base = options_of(entrant)
            found = alternatives(model, budget_for(starts[entrant.backend].setup.budget, base), base)
            return [entrant._replace(variant=name, changes=_difference(other, base)) for name, other in found]

        in_use = Entrant(holder.loaded.backend, holder.loaded.placement.flash_attention)
        everyone = (Entrant(backend, flash) for backend in outlook.engines for flash in (True, False))
        course = Racecourse(measure, on_progress)
        best = course.run(list(dict.fromkeys([in_use, *everyone])), variants_of)
        runs = course.runs()
        # "On" is stored as the engine's own choice, which is on wherever the device supports it.
        decided = replace(best.changes, flash_attention=None if best.flash_attention else False)
        on_gpus = [start for backend, start in starts.items() if backend != "cpu"]
        winner = Winner(best.backend, decided, bool(on_gpus))
        unsaved = store_winner(self._starter.tuning, model, outlook, winner)
        before = replace(outlook.winner.options, flash_attention=None) if outlook.winner else LoadOptions()
        changed = best[:2] != in_use[:2] or best.changes != before
        where = next((f"{each.loaded.device_name} ({each.driver})" for each in on_gpus), "the CPU")
        about = f"{model.name}, context {plan.context:,}, on {where.removesuffix(' ()')}."
        return Race(tuple(runs.values()), runs[best], changed, f"{about} {APP_NAME} {__version__}.", unsaved)

    async def retest(self, cancel: threading.Event) -> None:
        async with self._pool.arrivals:
            await asyncio.to_thread(self._starter.forget_tests)
            await self._selection.refresh()
        if self._pool.selected:
            await self._selection.load(None, None, False, cancel)

    async def self_test(
        self, backend: Backend, only_installed: bool, cancel: threading.Event
    ) -> Finding | None:
        async with self._pool.changing(cancel):
            machine = await asyncio.to_thread(self._starter.detect)
            problem = await asyncio.to_thread(self._self_test, backend, machine, only_installed, cancel)
            await self._selection.refresh()
            return problem

    def _self_test(
        self, backend: Backend, machine: Machine, only_installed: bool, cancel: threading.Event
    ) -> Finding | None:
        records = self._starter.records
        records.forget_tests(backend)
        problem, device = None, self._pool.settings.current.gpu or None
        for setup in find_setups(backend, machine, device, False, records, cancel):
            try:
                if not isinstance(setup, EngineSetup):
                    raise RadeonChatError(setup)
                if only_installed and setup.launch.engine.origin not in ("installed", "built"):
                    continue
                if setup.targets:
                    switches_needed(setup, setup.targets[0], records, cancel)
                else:
                    check_cpu(setup, cancel)
            except RadeonChatError as error:
                problem = error.finding
            else:
                return None
        return problem or finding_for("engine_missing")


def _difference(options: LoadOptions, base: LoadOptions) -> LoadOptions:
    return LoadOptions(
        **{name: value for name, value in asdict(options).items() if value != getattr(base, name)}
    )
