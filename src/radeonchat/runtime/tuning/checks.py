"""Checks that the user asks for: the race, and a fresh self-test."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import Backend
from radeonchat.diagnosis import finding_for
from radeonchat.hardware import Machine
from radeonchat.runtime.loading.self_test import check_cpu, switches_needed
from radeonchat.runtime.loading.setups import EngineSetup, find_setups
from radeonchat.runtime.loading.starter import chosen_gpu
from radeonchat.runtime.machine_cache import Winner
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.pool.selection import Selection
from radeonchat.runtime.state import Loaded
from radeonchat.runtime.tuning.race import Entrant, Race, run_race
from radeonchat.runtime.tuning.winners import store_winner
from radeonchat.worker.protocol import Measure, Speed

_MEASURE = Measure(prompt_tokens=1024, tokens=64, seconds=1.5)
_SAMPLES = 2

OnProgress = Callable[[str, float], None]


class Tuner:
    def __init__(self, pool: Pool, selection: Selection, *, interactive: bool) -> None:
        self._pool, self._selection, self._interactive = pool, selection, interactive
        self._records = pool.starter.records

    async def find_fastest(self, on_progress: OnProgress, cancel: threading.Event) -> Race:
        """Empties the pool, and leaves the winner on record. In the window the model then loads with it."""
        pool = self._pool
        async with pool.arrivals:
            host = self._selection.selected
            host.interrupt(waiting_too=False)
        on_progress("Loading the model", 0.0)
        with pool.claiming(host, cancel):
            async with pool.changing(cancel):
                holder = (host.running or await pool.load(host, cancel)).loaded
                host.step = ("measuring", None)
                for other in pool.hosts.values():
                    other.retiring = True
                await pool.unload_retiring(cancel)
                race = await host.on_its_thread(partial(self._race, host, holder, on_progress, cancel))
                if self._interactive:
                    on_progress("Loading the winner", 1.0)
                    host.options = replace(host.options, backend=None, flash_attention=None)
                    self._selection.remember(host.model.path, host.options)
                    await self._selection.load_claimed(host, cancel)
                return race

    def _race(self, host: Host, holder: Loaded, on_progress: OnProgress, cancel: threading.Event) -> Race:
        model, options, machine = host.model, host.options, self._pool.machine
        assert machine is not None
        entrants = [(holder.backend, holder.placement.flash_attention)]
        entrants += [
            (backend, flash)
            for backend in host.outlook.engines
            for flash in (True, False)
            if (backend, flash) != entrants[0]
        ]

        def measure(entrant: Entrant) -> list[Speed]:
            backend, flash = entrant
            # Everyone gets the same context, or the one with the least would look best.
            fair = replace(
                options,
                backend=backend,
                flash_attention=flash,
                context=holder.plan.context,
                kv_type=options.kv_type if flash else None,
            )
            start = self._pool.starter.start(model, fair, lambda *_: None, cancel, strict=True, racing=True)
            with start.running.worker as worker:
                # The first run compiles shaders and fills caches.
                return [worker.call(_MEASURE, Speed, cancel, stop_seconds=0) for _ in range(1 + _SAMPLES)][1:]

        race = run_race(entrants, measure, on_progress)
        # "On" is stored as the engine's own choice, which is on wherever the device supports it.
        flash_attention = None if race.winner.flash_attention else False
        # A CPU that won because no GPU could start, as beside a game, must not keep the GPU out afterwards.
        if any(run.backend != "cpu" and not run.problem for run in race.runs):
            gpu = chosen_gpu(machine, options, self._pool.settings.current)
            store_winner(self._records, model, machine, gpu, Winner(race.winner.backend, flash_attention))
        return race

    async def retest(self, cancel: threading.Event) -> None:
        async with self._pool.arrivals:
            await asyncio.to_thread(self._records.forget_tests)
            await asyncio.to_thread(self._records.forget_tuning)
            await self._selection.refresh()
        if self._pool.selected:
            await self._selection.load(None, None, False, cancel)

    async def self_test(
        self, backend: Backend, only_installed: bool, cancel: threading.Event
    ) -> Finding | None:
        async with self._pool.changing(cancel):
            machine = await self._selection.refresh()
            return await asyncio.to_thread(self._self_test, backend, machine, only_installed, cancel)

    def _self_test(
        self, backend: Backend, machine: Machine, only_installed: bool, cancel: threading.Event
    ) -> Finding | None:
        self._records.forget_tests()
        problem, device = None, self._pool.settings.current.gpu or None
        for setup in find_setups(backend, machine, device, False, self._records, cancel):
            try:
                if not isinstance(setup, EngineSetup):
                    raise RadeonChatError(setup)
                if only_installed and setup.launch.engine.origin not in ("installed", "built"):
                    continue
                if setup.targets:
                    switches_needed(setup, setup.targets[0], self._records, cancel)
                else:
                    check_cpu(setup, cancel)
            except RadeonChatError as error:
                problem = error.finding
            else:
                return None
        return problem or finding_for("engine_missing")
