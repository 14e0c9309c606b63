"""The user's choice of a model and its options. Everything here runs on the pool's thread."""

import asyncio
import threading
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding
from radeonchat.base.jobs import as_failure
from radeonchat.base.load_options import LoadOptions
from radeonchat.hardware import Machine
from radeonchat.models import ModelInfo, read_model, with_chosen_files
from radeonchat.runtime.learned.winners import race_offer
from radeonchat.runtime.loading.budgets import estimate_budget
from radeonchat.runtime.loading.extras import with_remembered_files
from radeonchat.runtime.pool.admission import no_model
from radeonchat.runtime.pool.host import Host
from radeonchat.runtime.pool.pool import Pool
from radeonchat.runtime.state import Loaded


class Selection:
    def __init__(self, pool: Pool, *, interactive: bool) -> None:
        self._pool, self._settings, self._interactive = pool, pool.settings, interactive

    async def refresh(self) -> None:
        pool = self._pool
        machine = await self.look_again()
        budget = await asyncio.to_thread(estimate_budget, machine, self._settings.current)
        if not any(host.running or host.loads for host in pool.hosts.values()):
            pool.budget = budget

    async def look_again(self) -> Machine:
        """At the machine, its engines and what has been measured on it."""
        pool = self._pool
        pool.machine = machine = await asyncio.to_thread(pool.starter.detect)
        pool.speeds = await asyncio.to_thread(pool.starter.speeds)
        if host := pool.selected:
            await self._look_ahead(host)
        return machine

    async def select(self, path: Path, cancel: threading.Event) -> ModelInfo:
        async with self._pool.arrivals:
            host = await self._choose(path, None, cancel)
            await self._look_ahead(host)
        await self._pool.clear_out(cancel)
        return host.model

    async def load(
        self, path: Path | None, options: LoadOptions | None, strict: bool, cancel: threading.Event
    ) -> Loaded:
        """Without a path, the selected model loads again."""
        pool = self._pool
        async with pool.arrivals:
            if path is None:
                path, options = self.selected.model.path, options or self.selected.options
            host = await self._choose(path, options, cancel)
            host.interrupt(waiting_too=False)
            host.retiring = True
        with pool.claiming(host, cancel):
            async with pool.changing(cancel):
                return await self.load_claimed(host, cancel, strict=strict)

    async def load_claimed(self, host: Host, cancel: threading.Event, *, strict: bool = False) -> Loaded:
        pool = self._pool
        running = await pool.load(host, cancel, strict=strict)
        if self._interactive and pool.machine and host.outlook:
            self._settings.update(last_model=str(host.model.path))
            pool.unusable = await asyncio.to_thread(pool.starter.unusable, host.options, pool.machine)
            offer = await asyncio.to_thread(race_offer, pool.starter.tuning, host.outlook, pool.unusable)
            host.findings += (offer,) if offer else ()
        return running.loaded

    async def unload(self, cancel: threading.Event) -> None:
        """Every model, with all its requests."""
        async with self._pool.arrivals:
            for host in list(self._pool.hosts.values()):
                _dismiss(host)
        await self._pool.clear_out(cancel)

    async def forget(self, path: Path, cancel: threading.Event) -> None:
        pool = self._pool
        async with pool.arrivals:
            if host := pool.hosts.get(path):
                _dismiss(host)
                pool.selected = None if host is pool.selected else pool.selected
            if self._interactive and self._settings.current.last_model == str(path):
                self._settings.update(last_model="")
        await pool.clear_out(cancel)

    async def stop(self, _cancel: threading.Event) -> None:
        async with self._pool.arrivals:
            if host := self._pool.selected:
                host.interrupt(waiting_too=bool(host.loads))

    @property
    def selected(self) -> Host:
        if self._pool.selected is None:
            raise no_model()
        return self._pool.selected

    def remember(self, path: Path, options: LoadOptions) -> None:
        """The options for that model, and the GPU for all."""
        stored = self._settings.current
        wishes = stored.model_wishes | {str(path): replace(options, device=None)}
        self._settings.update(model_wishes=wishes, gpu=options.device or stored.gpu)

    async def _choose(self, path: Path, options: LoadOptions | None, cancel: threading.Event) -> Host:
        """A file that cannot be read leaves the running model as it is."""
        pool = self._pool
        try:
            model, options, notices = await asyncio.to_thread(self._read, path, options)
        except Exception as error:
            failed = as_failure(error)
            pool.notices, pool.unreadable = (failed.finding,), partial(self._read, path, options)
            raise failed from None
        if cancel.is_set():
            raise Cancelled
        host = pool.add_host(model, options)
        if pool.selected and pool.selected is not host:
            _dismiss(pool.selected)
        host.retiring |= (host.model, host.options) != (model, options)
        host.model, host.options = model, options
        pool.selected, pool.notices, pool.unreadable = host, notices, None
        return host

    def _read(
        self, path: Path, options: LoadOptions | None
    ) -> tuple[ModelInfo, LoadOptions, tuple[Finding, ...]]:
        model = read_model(path)
        if options is not None:
            return with_chosen_files(model, options), options, ()
        return with_remembered_files(
            model, self._settings.current.model_wishes.get(str(model.path), LoadOptions())
        )

    async def _look_ahead(self, host: Host) -> None:
        pool, machine = self._pool, self._pool.machine
        if machine:
            host.outlook = await asyncio.to_thread(pool.starter.outlook, host.model, host.options, machine)
        if machine and self._interactive:
            pool.unusable = await asyncio.to_thread(pool.starter.unusable, host.options, machine)


def _dismiss(host: Host) -> None:
    host.interrupt(waiting_too=True)
    host.retiring, host.findings, host.paused_for = True, (), ""
