"""Models whose replies the test writes itself, and a session without Qt on top of them."""

import json
import queue
import time
from pathlib import Path

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import ChatSession, Draft
from radeonchat.inference import Delta, ModelRef, Reply, Started, ToolCall

PATIENCE_SECONDS = 120


class Script:
    """The model's side of a real Job. Once cancelled, it goes on until `finish`, if it `lingers`."""

    def __init__(self, request, on_event, lingers):
        self.job, self.request, self._on_event, self.lingers = Job(), request, on_event, lingers
        self._started, self._text, self._reasoning, self._tokens = False, "", "", 0

    def start(self, prompt_tokens=20, dropped=(), backend="cpu"):
        self._started = self.job.begin()
        if not self.lingers:
            self.job.on_cancel(lambda: self.finish("cancelled"))
        self._on_event(Started(prompt_tokens, 0, tuple(dropped), backend))

    def write(self, text="", reasoning=""):
        if not self._started:
            self.start()
        self._text += text
        self._reasoning += reasoning
        self._tokens += 1
        self._on_event(Delta(text, reasoning, self._tokens))

    def finish(self, reason="stop", error=None, **fields):
        facts = {"tokens": self._tokens, "tokens_per_second": 31.0, "error": error} | fields
        self.job.finish(Reply(self._text, reason, self._reasoning, **facts))

    def call(self, *calls):
        """Ends the reply with calls, each a name and its arguments."""
        self.write()
        texts = [(name, given if isinstance(given, str) else json.dumps(given)) for name, given in calls]
        self.finish(
            "tool_calls", tool_calls=tuple(ToolCall(f"call_{n}", *each) for n, each in enumerate(texts))
        )

    def refuse(self, finding):
        self.job.fail(RadeonChatError(finding))


class ScriptedReplies:
    """Mixed into the real runtime, it replaces the replies and nothing else."""

    jobs = ()
    title_jobs = ()
    lingers = False

    def complete(self, request, on_event=None, *, client="chat"):
        script = Script(request, on_event or (lambda event: None), self.lingers)
        if client == "titles":
            self.title_jobs += (script,)
        else:
            self.jobs += (script,)
        return script.job


class ScriptedRuntime(ScriptedReplies):
    """Its tokens are four characters long."""

    selected_model = ModelRef(Path("/models/tiny.gguf"), "Tiny")
    context = 4096
    forgotten = ()

    def count(self, request):
        job = Job()
        job.run(
            lambda _cancel: len("".join([*(m.text for m in request.messages), *map(str, request.tools)])) // 4
        )
        return job

    def embedder(self):
        return None

    def forget_chat(self, cache_key):
        self.forgotten += (cache_key,)
        (job := Job()).finish(None)
        return job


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
        self.session.model_changed()

    @property
    def job(self):
        """The latest request, once the turn has gathered what it needs."""
        self.wait_until(lambda: not self.session.busy or self.session.activity.phase != "retrieving")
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
        self.settle()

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
        self.wait_until(lambda: found)
        return found[0]

    def open(self, name):
        self.session.open(next(chat.id for chat in self.history.chats if chat.name == name))
        self.settle()

    def close(self):
        self.session.close()
        self.settings.flush()
