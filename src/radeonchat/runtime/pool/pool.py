"""The hosts and the memory that they share. Everything here runs on the pool's thread."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding
from radeonchat.base.jobs import Job, as_failure
from radeonchat.base.load_options import Backend, LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.hardware import Machine
from radeonchat.inference import Reply
from radeonchat.models import ModelInfo, read_model
from radeonchat.planning import Budget
from radeonchat.runtime.learned.speeds import SpeedHistory
from radeonchat.runtime.loading.extras import with_remembered_files
from radeonchat.runtime.loading.room import Crowded, Neighbour, without
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.loading.starter import Start, Starter
from radeonchat.runtime.pool.host import Conditions, Host
from radeonchat.runtime.pool.thread import PoolThread
from radeonchat.runtime.state import State
from radeonchat.runtime.subscribers import Subscribers

MAX_RUNNING = 4
_SAVE_SECONDS = 15.0
_SAVE_ON_EXIT_SECONDS = 3.0  # with this, the workers are still gone within five seconds of the app

log = logging.getLogger(__name__)


class Pool:
    def __init__(self, settings: SettingsStore, starter: Starter) -> None:
        self.settings, self.starter = settings, starter
        self.machine: Machine | None = None
        self.budget: Budget | None = None
        self.hosts: dict[Path, Host] = {}
        self.selected: Host | None = None
        self.notices: tuple[Finding, ...] = ()
        # Tries again what the notices say could not be read.
        self.unreadable: Callable[[], object] | None = None
        self.unusable: dict[Backend, str] = {}
        self.speeds = SpeedHistory()
        self.state = State()  # any thread may read this
        self.subscribers = Subscribers[State]()
        self.note_lone_reply: Callable[[Host, Reply], None] = lambda host, reply: None
        self.arrivals = asyncio.Lock()  # choices of a model and requests are taken in the order given
        self._changing = asyncio.Lock()
        self._loads_begun = 0
        self._loads_for_requests: dict[Host, Job[None]] = {}
        self._clearing: Job[None] | None = None
        self.thread = PoolThread(self._follow_change)
        self.post, self.changed = self.thread.post, self.thread.changed

    def add_host(self, model: ModelInfo, options: LoadOptions) -> Host:
        return self.hosts.setdefault(model.path, Host(self, model, options))

    @property
    def held_bytes(self) -> int:
        """Of GPU memory, by all hosts."""
        return sum(sum(host.running.held.values()) for host in self.hosts.values() if host.running)

    def dismiss(self, finding: Finding) -> None:
        self.notices = tuple(other for other in self.notices if other != finding)
        for host in self.hosts.values():
            host.findings = tuple(other for other in host.findings if other != finding)

    def _follow_change(self) -> None:
        for path, host in list(self.hosts.items()):
            host.fill_slots()
            self._load_if_wanted(host)
            host.retiring &= bool(host.running or host.loads)
            if not (host is self.selected or host.running or host.loads or host.waiting):
                self.hosts.pop(path).release()
        drained = any(host.retiring and host.running and not host.active for host in self.hosts.values())
        if drained and not self._changing.locked() and (self._clearing is None or self._clearing.done()):
            self._clearing = self.thread.start(self.clear_out)
        selected = self.selected.model.path if self.selected else None
        hosts = {path: host.state for path, host in self.hosts.items()}
        state = State(self.machine, self.budget, selected, hosts, self.notices, self.unusable, self.speeds)
        if state != self.state:
            self.state = state
            self.subscribers.tell(state)

    def _load_if_wanted(self, host: Host) -> None:
        if host in self._loads_for_requests:
            if not host.waiting:
                self._loads_for_requests.pop(host).cancel()
        elif host.waiting and not (host.running or host.loads or self.thread.closing):
            job = self._loads_for_requests[host] = self.thread.start(partial(self.reload, host))
            job.add_done_callback(partial(self.post, self._forget_load, host))

    def _forget_load(self, host: Host, job: Job[None]) -> None:
        if self._loads_for_requests.get(host) is job:
            del self._loads_for_requests[host]

    # ---- Loading and unloading, one host at a time ----

    @asynccontextmanager
    async def changing(self, cancel: threading.Event) -> AsyncIterator[None]:
        """Waits for the change before, and for retiring hosts to go."""
        self.changed()
        async with self._changing:
            await self.unload_retiring(cancel)
            if cancel.is_set():
                raise Cancelled
            yield

    async def clear_out(self, cancel: threading.Event) -> None:
        async with self.changing(cancel):
            return

    async def unload_retiring(self, cancel: threading.Event) -> None:
        while host := next((host for host in self.hosts.values() if host.retiring and host.running), None):
            await self.thread.until(lambda: not host.active, cancel)  # noqa: B023
            await host.unload(_SAVE_ON_EXIT_SECONDS if self.thread.closing else _SAVE_SECONDS)
            self.changed()

    @contextmanager
    def claiming(self, host: Host, cancel: threading.Event) -> Iterator[None]:
        """Keeps the host's requests waiting, and shows a failure."""
        host.loads.add(cancel)
        try:
            yield
        except Cancelled:
            raise
        except Exception as error:
            failed = as_failure(error)
            host.findings, host.failure, host.paused_for = (failed.finding,), failed.finding, ""
            host.loaded_under = Conditions(self.budget, host.outlook)
            host.refuse_waiting(failed)
            raise failed from None
        finally:
            host.loads.discard(cancel)
            host.step = None

    async def reload(self, host: Host, cancel: threading.Event) -> None:
        """Reads its files again too, since they may have changed while it was not running."""
        if self.hosts.get(host.model.path) is not host:
            raise Cancelled
        with self.claiming(host, cancel):
            host.retiring = True
            async with self.changing(cancel):
                path, kind, options = host.model.path, host.model.kind, host.options
                host.model, host.options, notes = await host.on_its_thread(
                    lambda: with_remembered_files(read_model(path, kind), options)
                )
                await self.load(host, cancel)
                host.findings += notes

    async def load(self, host: Host, cancel: threading.Event, *, strict: bool = False) -> Running:
        """Call it while `changing` and `claiming`."""
        if cancel.is_set():
            raise Cancelled
        self._loads_begun += 1
        host.load_id, host.retiring = self._loads_begun, False
        host.findings, host.paused_for, host.tokens_per_second = (), "", None
        while True:
            neighbours = self._neighbours(host)
            movable = [neighbour.path for neighbour in neighbours if neighbour.movable]
            start = partial(self.starter.start, host.model, host.options, host.report, cancel)
            try:
                if len(neighbours) >= MAX_RUNNING:
                    unselected = (other.path for other in neighbours if other.path != self.state.selected)
                    raise Crowded(movable[0] if movable else next(unselected))
                started = await host.on_its_thread(
                    partial(
                        start,
                        hurry=host.wanted,
                        neighbours=neighbours,
                        strict=strict,
                        long_chat=host.had_long_chat,
                    )
                )
            except Crowded as crowded:
                await self._displace(crowded.neighbour, host, cancel)
            else:
                self._adopt(host, started, neighbours)
                return started.running

    def _neighbours(self, host: Host) -> list[Neighbour]:
        """The least recently used first, and the selected model last."""
        others = sorted(self.hosts.values(), key=lambda other: (other is self.selected, -other.idle_seconds))
        return [
            other.running.as_neighbour(other.model.path, self._may_displace(host, other))
            for other in others
            if other.running and other is not host
        ]

    def _may_displace(self, host: Host, other: Host) -> bool:
        if host.model.kind == "embedding":
            return other.model.kind == "embedding"
        return other is not self.selected or self.settings.current.switch_models

    async def _displace(self, path: Path | None, newcomer: Host, cancel: threading.Event) -> None:
        if path and (host := self.hosts.get(path)):
            host.retiring = True
            await self.unload_retiring(cancel)
            if host is self.selected:
                title = f"{host.model.name} made room for {newcomer.model.name}, which a program asked for."
                host.findings = (Finding("displaced", title, "Your next message brings it back.", "info"),)

    def _adopt(self, host: Host, started: Start, neighbours: list[Neighbour]) -> None:
        running, findings = started.running, started.findings
        if host is not self.selected:
            findings = tuple(replace(each, title=f"{host.model.name}: {each.title}") for each in findings)
        host.outlook, self.machine = started.outlook, started.machine
        seen = without(running.setup.budget, neighbours)
        known = self.budget.gpus if self.budget else ()
        unseen = (gpu for gpu in known if all(gpu.id != other.id for other in seen.gpus))
        self.budget = replace(seen, gpus=(*seen.gpus, *unseen))
        host.loaded_under = Conditions(self.budget, host.outlook)
        host.adopt(running, findings)
        log.info("running %s: %s", host.model.architecture, host.state.summary)

    # ---- What hosts report ----

    def note_fault(self, host: Host, running: Running, finding: Finding) -> None:
        if finding.cause == "device_lost":
            host.in_background(
                partial(self.starter.records.note_device_loss, running.setup.model_key(host.model))
            )

    # ---- Ending ----

    def close(self, seconds: float) -> None:
        """For any other thread."""

        def interrupt_all() -> None:
            for host in list(self.hosts.values()):
                host.interrupt(waiting_too=True)

        async def unload_all() -> None:
            await self.thread.until(lambda: not any(host.active for host in self.hosts.values()))
            await asyncio.gather(*(host.unload(_SAVE_ON_EXIT_SECONDS) for host in self.hosts.values()))
            self.changed()
            for host in self.hosts.values():
                host.release()

        self.thread.close(interrupt_all, unload_all, seconds)
        for host in list(self.hosts.values()):
            if running := host.running:
                running.worker.close()
