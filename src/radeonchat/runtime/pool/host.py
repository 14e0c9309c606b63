"""One model: its worker, the thread that the worker lives by, and its requests."""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.load_options import LoadOptions
from radeonchat.diagnosis import has_trait
from radeonchat.inference import Reply, ReplyEvent, Vectors
from radeonchat.models import ModelInfo
from radeonchat.planning import Budget
from radeonchat.runtime.learned.winners import Outlook
from radeonchat.runtime.loading.attempt import as_seen_on
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.pool.turns import Ticket, Turns
from radeonchat.runtime.state import HostState, Phase
from radeonchat.worker import protocol

T = TypeVar("T")


class Conditions(NamedTuple):
    """Of a load, to tell later whether another would go better."""

    budget: Budget | None
    outlook: Outlook | None


class Owner(Protocol):
    note_lone_reply: Callable[["Host", Reply], None]

    def post(self, message: Callable[..., object], *arguments: object) -> None: ...

    def changed(self) -> None: ...

    def note_fault(self, host: "Host", running: Running, finding: Finding) -> None: ...


class Host:
    """Only the pool's thread touches it."""

    def __init__(self, owner: Owner, model: ModelInfo, options: LoadOptions) -> None:
        self._owner = owner
        self._thread = ThreadPoolExecutor(1, "host")
        self.model, self.options = model, options
        self.outlook: Outlook | None = None
        self.loaded_under: Conditions | None = None
        self.failure: Finding | None = None  # of its last load
        self.is_spilled = self.had_long_chat = False
        self.tokens_in_use = 0  # by its last reply, with the prompt
        self.wanted = threading.Event()  # a request is waiting
        self.running: Running | None = None
        self.retiring = False  # it takes nothing new, and is unloaded once its requests have ended
        self.loads: set[threading.Event] = set()  # each stops a load that has begun or waits to
        self.load_id = 0
        self.step: tuple[Phase, float | None] | None = None  # of the load under way
        self.findings: tuple[Finding, ...] = ()
        self.paused_for = ""
        self.waiting = Turns()
        self.active: list[Ticket] = []
        self.cache_keys: set[str] = set()  # the chats whose prompts its worker may hold
        self.last_used = time.monotonic()
        self.tokens_per_second: float | None = None
        self._overlapped = False

    @property
    def ready(self) -> Running | None:
        return None if self.retiring or self.loads else self.running

    @property
    def idle_seconds(self) -> float:
        return 0.0 if self.active or self.waiting or self.loads else time.monotonic() - self.last_used

    @property
    def state(self) -> HostState:
        recorders = [ticket.recorder for ticket in self.active]
        phase, progress = self.step or ("ready" if self.running else "idle", None)
        if any(recorder.writing for recorder in recorders):
            phase = "writing"
        elif recorders:
            phase, progress = "reading", recorders[0].progress
        elif self.loads and not self.step:
            phase = "checking"
        speed = next((each.tokens_per_second for each in recorders if each.tokens_per_second), None)
        return HostState(
            model=self.model,
            options=self.options,
            phase=phase,
            progress=progress,
            loaded=self.running.loaded if self.running else None,
            findings=self.findings,
            tokens_per_second=speed or self.tokens_per_second,
            load_id=self.load_id,
            active=len(self.active),
            waiting=len(self.waiting),
            paused_for=self.paused_for,
            outlook=self.outlook,
            is_spilled=self.is_spilled and self.running is not None,
            had_long_chat=self.had_long_chat,
        )

    def set_finding(self, cause: str, finding: Finding | None) -> None:
        """Replaces whatever was found with that cause."""
        others = tuple(old for old in self.findings if old.cause != cause)
        self.findings = (*others, finding) if finding else others

    # ---- The worker ----

    async def on_its_thread(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(work))

    def in_background(self, work: Callable[[], object]) -> None:
        with suppress(RuntimeError):  # the program is ending
            self._thread.submit(work)

    def report(self, phase: Phase, fraction: float | None) -> None:
        """For the host's thread, while it loads."""
        self._owner.post(setattr, self, "step", (phase, None if fraction is None else round(fraction, 2)))

    def adopt(self, running: Running, findings: tuple[Finding, ...]) -> None:
        self.running, self.findings, self.last_used = running, findings, time.monotonic()
        self.is_spilled = False
        running.worker.on_death(partial(self._owner.post, self._lose, running))
        running.worker.on_projector(partial(self._owner.post, self._note_projector, running))

    async def unload(self, save_seconds: float) -> None:
        """Saves the chats' prompt caches, and returns once the process has gone."""
        running, has_chats, self.retiring = self.running, any(self.cache_keys), True

        def end() -> None:
            if running:
                with running.worker as worker, suppress(RadeonChatError, Cancelled):
                    if has_chats:
                        worker.call(protocol.SaveCache(), protocol.Done, patience=save_seconds)

        await self.on_its_thread(end)
        if self.running and not self.paused_for:
            self.findings = ()
        self.running, self.retiring = None, False
        self.cache_keys.clear()

    def release(self) -> None:
        """Ends its thread, and with it any worker."""
        self._thread.shutdown(wait=False)

    def _note_projector(self, running: Running, projector: protocol.ProjectorLoaded) -> None:
        if self.running and self.running.worker is running.worker:
            self.running = running._replace(loaded=replace(running.loaded, projector=projector))
            if projector.no_room:
                title = "Pictures are read on the CPU, which is slower: the GPU had no room for that."
                fix = "A shorter context makes room."
                self.set_finding("projector_on_cpu", Finding("projector_on_cpu", title, fix, "info"))

    def _lose(self, running: Running, finding: Finding) -> None:
        """After an engine's fault the device may be lost to that process, so all its requests end."""
        if not (self.running and self.running.worker is running.worker):
            return
        finding = as_seen_on(running.loaded.backend, finding)
        ended, self.active, self.running, self.findings = self.active, [], None, ()
        self._owner.note_fault(self, running, finding)
        if not ended and not self.retiring:
            fix = "The next message loads the model again."
            self.findings = (replace(finding, fix=fix, severity="warning"),)
        self.in_background(running.worker.close)
        self._owner.changed()
        for ticket in ended:
            _end(ticket, None if ticket.job.cancelling.is_set() else finding)

    # ---- Requests ----

    def interrupt(self, *, waiting_too: bool) -> None:
        """Stops its load and the replies under way."""
        for cancel in self.loads:
            cancel.set()
        for ticket in [*(self.waiting if waiting_too else ()), *self.active]:
            ticket.job.cancel()

    def refuse_waiting(self, error: Exception) -> None:
        """They hear of it once the state shows why."""
        while ticket := self.waiting.take():
            self._owner.post(ticket.job.fail, error)

    def fill_slots(self) -> None:
        running = self.ready
        while running and len(self.active) < running.loaded.plan.slots and (ticket := self.waiting.take()):
            self._overlapped = bool(self.active)
            self.active.append(ticket)
            self.cache_keys.add(ticket.cache_key)
            self.set_finding("back_on_gpu", None)
            self._submit(running, ticket)
        if self.waiting:
            self.wanted.set()
        else:
            self.wanted.clear()

    def _submit(self, running: Running, ticket: Ticket) -> None:
        def on_event(event: ReplyEvent) -> None:
            if ticket.recorder.add(event, running.loaded.backend):
                self._owner.post(lambda: None)

        answer = Reply if isinstance(ticket.command, protocol.Complete) else Vectors
        sent: Job[Any] = running.worker.submit(ticket.command, answer, on_event)
        sent.add_done_callback(partial(self._owner.post, self._settle, running, ticket))
        ticket.job.on_cancel(sent.cancel)

    def _settle(self, running: Running, ticket: Ticket, sent: Job[Any]) -> None:
        if ticket not in self.active:
            return
        self.last_used, problem = time.monotonic(), sent.problem
        if problem and not has_trait(problem.cause, "refusal"):
            self._lose(running, problem)
            return
        self.active.remove(ticket)
        try:
            answer = sent.result()
        except (RadeonChatError, Cancelled) as error:
            self._owner.changed()
            if problem and not ticket.recorder.started:
                ticket.job.fail(error)
            else:
                _end(ticket, problem)
            return
        if isinstance(answer, Reply):
            self.tokens_in_use = answer.prompt_tokens + answer.tokens
            if answer.tokens > 1 and answer.tokens_per_second:
                self.tokens_per_second = answer.tokens_per_second
            if not self._overlapped:
                self._owner.note_lone_reply(self, answer)
        self._owner.changed()
        ticket.job.finish(answer)


def _end(ticket: Ticket, problem: Finding | None) -> None:
    """A reply keeps its text. Without a problem, it was cancelled."""
    if isinstance(ticket.command, protocol.Embed):
        ticket.job.fail(RadeonChatError(problem) if problem else Cancelled())
    elif problem:
        ticket.job.finish(ticket.recorder.cut_short("error", replace(problem, action="retry")))
    else:
        ticket.job.finish(ticket.recorder.cut_short("cancelled"))
