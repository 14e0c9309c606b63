"""A runtime whose replies the test writes itself, and a session without Qt on top of it."""

import queue
import time

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import ChatSession, Draft
from radeonchat.inference import Delta, Reply, Started
from radeonchat.runtime import State

PATIENCE_SECONDS = 120


class ScriptedJob(Job):
    def __init__(self, request, on_event):
        super().__init__()
        self.request, self._on_event = request, on_event
        self._started, self._text, self._reasoning, self._tokens = False, "", "", 0

    def start(self, prompt_tokens=20, dropped=()):
        self._started = self.begin()
        self.on_cancel(lambda: self.finish("cancelled"))
        self._on_event(Started(prompt_tokens, 0, tuple(dropped)))

    def write(self, text="", reasoning=""):
        if not self._started:
            self.start()
        self._text, self._reasoning, self._tokens = (
            self._text + text,
            self._reasoning + reasoning,
            self._tokens + 1,
        )
        self._on_event(Delta(text, reasoning, self._tokens))

    def finish(self, reason="stop", error=None):
        super().finish(
            Reply(
                self._text, reason, self._reasoning, tokens=self._tokens, tokens_per_second=31.0, error=error
            )
        )

    def refuse(self, finding):
        self.fail(RadeonChatError(finding))


class ScriptedReplies:
    """Mixed into the real runtime, it replaces the replies and nothing else."""

    jobs = ()

    def complete(self, request, on_event=None, *, client="chat"):
        self.jobs += (ScriptedJob(request, on_event),)
        return self.jobs[-1]


class ScriptedRuntime(ScriptedReplies):
    state = State()
    forgotten = ()

    def forget_chat(self, cache_key):
        self.forgotten += (cache_key,)


class Driver:
    """Plays the part of the window's thread."""

    def __init__(self, runtime=None, settings=None):
        self.runtime, self.settings = runtime or ScriptedRuntime(), settings or SettingsStore()
        self._posted = queue.SimpleQueue()
        self.changes = []
        self.session = ChatSession(lambda: self.runtime, self.settings, self._posted.put, self.changes.append)
        self.history = self.session.history
        self.session.start()
        self.settle()

    @property
    def job(self):
        return self.runtime.jobs[-1]

    @property
    def texts(self):
        return [message.text for message in self.session.messages]

    @property
    def causes(self):
        return [finding.cause for finding in self.session.findings]

    def settle(self):
        """Waits for the disk, and runs what was posted, until neither leads to more."""
        self.history.archive.save().result()
        while not self._posted.empty():
            self._posted.get()()
            self.history.archive.save().result()

    def wait_until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self._posted.get(timeout=max(0, deadline - time.monotonic()))()

    def send(self, text, *attachments):
        self.session.set_draft(Draft(text, attachments))
        self.session.send()

    def answer(self, text, reason="stop"):
        self.job.write(text)
        self.job.finish(reason)
        self.settle()

    def turn(self, question, answer):
        self.send(question)
        self.answer(answer)

    def search(self, query):
        found = []
        self.history.search(query, found.append)
        self.settle()
        return found[0]

    def open(self, name):
        self.session.open(next(chat.id for chat in self.history.chats if chat.name == name))
        self.settle()

    def close(self):
        self.session.close()
        self.settings.flush()
