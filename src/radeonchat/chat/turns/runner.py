"""Carries out a turn's effects, and feeds it what comes of them. The window and `ask` share it."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.jobs import Job, start_job
from radeonchat.chat.links import Activity, Post
from radeonchat.chat.records.messages import ChatMessage, blobs_of, spans_of
from radeonchat.chat.turns.effects import (
    AskConsent,
    Cancel,
    Effect,
    Gather,
    Generate,
    Remove,
    Report,
    RunTool,
    Save,
)
from radeonchat.chat.turns.events import Accepted, Answered, Decided, Event, Failed
from radeonchat.chat.turns.materials import Materials
from radeonchat.chat.turns.turn import Action, advance, begin
from radeonchat.documents import Indexing
from radeonchat.inference import Delta, Reply, ReplyEvent, Started
from radeonchat.tools import Tool, ToolResult


class Listener(Protocol):
    def save(self, message: ChatMessage, pictures: dict[str, bytes]) -> None:
        """`pictures` are those of a tool's result, by SHA-256."""

    def remove(self, message: ChatMessage) -> None: ...

    def report(self, finding: Finding) -> None: ...

    def allows(self, tool: Tool) -> bool:
        """False makes the turn wait for a `Decided`."""

    def refresh(self) -> None:
        """Called once after each batch of the calls above."""


class TurnRunner:
    """Belongs to one thread, on which `post` must run what it is given. Other threads only enqueue."""

    def __init__(
        self,
        action: Action,
        path: Sequence[ChatMessage],
        left: str | None,
        materials: Materials,
        listener: Listener,
        post: Post,
    ) -> None:
        """`path` ends with the reply that is to be written."""
        self.turn, self._opening = begin(action, path[-1], left)
        self.replies: list[Reply] = []  # one for each round
        self.failure: Finding | None = None  # why the latest request gave no whole reply
        self._path = {message.id: message for message in path}
        self._materials, self._listener, self._post = materials, listener, post
        self._inbox: deque[Event | Indexing] = deque()
        self._posted = threading.Event()
        self._unsaved: dict[str, ChatMessage] = {}
        self._job: Job[Any] | None = None
        self._indexing: Indexing | None = None

    @property
    def path(self) -> list[ChatMessage]:
        return list(self._path.values())

    @property
    def activity(self) -> Activity:
        phase = self.turn.phase
        if phase == "retrieving" and self._indexing:
            return Activity(phase, self._indexing.fraction or None, f"{self._indexing.label}…")
        if phase == "running_tools":
            return Activity(phase, text=f"Running {self.turn.tool.name}…")
        return Activity(phase, text="Waiting for your decision…" if phase == "awaiting_approval" else "")

    def start(self) -> None:
        for effect in self._opening:
            self._perform(effect)
        self._drain()

    def handle(self, event: Event) -> None:
        self._inbox.append(event)
        self._drain()

    def _enqueue(self, event: Event | Indexing) -> None:
        self._inbox.append(event)
        if not self._posted.is_set():  # a thread that is behind gets one call for many tokens
            self._posted.set()
            self._post(self._drain)

    def _drain(self) -> None:
        self._posted.clear()
        if self.turn.phase == "ended":
            return
        while self._inbox:
            event = self._inbox.popleft()
            if isinstance(event, Indexing):
                self._indexing = event
                continue
            if isinstance(event, Reply):
                self.replies.append(event)
                self.failure = event.error
            elif isinstance(event, Failed):
                self.failure = event.finding
            self.turn, effects = advance(self.turn, event)
            for effect in effects:
                self._perform(effect)
        self._flush()
        self._listener.refresh()

    def _perform(self, effect: Effect) -> None:
        if isinstance(effect, Save):
            self._path[effect.message.id] = self._unsaved[effect.message.id] = effect.message
            return
        self._flush()
        match effect:
            case Remove(message):
                del self._path[message.id]
                self._listener.remove(message)
            case Report(finding):
                self._listener.report(finding)
            case Gather() if prepared := self._materials.at_hand(self.path):
                self._inbox.append(prepared)
            case Gather():
                self._await(start_job(partial(self._materials.gather, self.path, self._enqueue)), Failed)
            case Generate():
                self._generate()
            case AskConsent(tool) if self._listener.allows(tool):
                self._inbox.append(Decided(allowed=True))
            case RunTool(tool, arguments):
                self._await(start_job(partial(self._materials.run_tool, tool, arguments)), _call_failed)
            case Cancel() if self._job:
                self._job.cancel()

    def _flush(self) -> None:
        unsaved, self._unsaved = self._unsaved, {}
        for message in unsaved.values():
            new = blobs_of([message]) if message.role == "tool" else ()
            self._listener.save(message, {sha256: self._materials.pictures[sha256] for sha256 in new})

    def _generate(self) -> None:
        turn, models = self.turn, self._materials.models
        request, places = self._materials.request_for(self.path, turn.prepared, turn.prepared.retrieval)
        choice = "auto" if turn.rounds else request.tool_choice
        request = replace(request, continue_last=not turn.before.empty, tool_choice=choice)

        def on_event(event: ReplyEvent) -> None:
            if isinstance(event, Started):
                model = request.model or models.selected_model
                left_out = spans_of(places[index] for index in event.dropped if places[index] >= 0)
                name = model.name if model else ""
                self._enqueue(Accepted(name, event.backend, models.context, event.prompt_tokens, left_out))
            elif isinstance(event, Delta):
                self._enqueue(event)

        self._await(models.complete(request, on_event), Failed)

    def _await(self, job: Job[Any], on_failure: Callable[[Finding | None], Event]) -> None:
        def done(_: object) -> None:
            try:
                self._enqueue(job.result())
            except (Cancelled, RadeonChatError):
                self._enqueue(on_failure(job.problem))

        self._job = job
        job.add_done_callback(done)


def _call_failed(finding: Finding | None) -> Answered:
    return Answered(
        ToolResult(finding.title if finding else "The call was cancelled.", True, finding=finding)
    )
