"""The worker's own handler and the real engine, stepped by the test instead of a process."""

import os
import queue
import random
from functools import cache

import numpy as np
from msgspec.structs import replace

from radeonchat.inference import Delta, Message, Request, Sampling
from radeonchat.worker import loading, protocol
from radeonchat.worker.calls import Call
from radeonchat.worker.handler import CommandHandler

# The engine keeps a bare pointer to the log's callback, so one log serves the whole test run.
loading.start_engine = cache(loading.start_engine)


def words(count, seed):
    """Text of `count` tokens for the tiny models."""
    return "".join(random.Random(seed).choices("BCDFGHJKLMNPQRSTVWXZ", k=count))


def ask(*texts, system=None, **options):
    """A greedy request in which the user and the assistant take turns."""
    messages = [Message.of("system", system)] if system else []
    for index, text in enumerate(texts):
        role = "assistant" if index % 2 else "user"
        messages.append(Message.of(role, text) if isinstance(text, str) else Message(role, text))
    defaults = {"sampling": Sampling(temperature=0), "max_tokens": 12, "speculation": False}
    return Request(tuple(messages), **defaults | options)


class Asked(Call):
    def __init__(self):
        self.events = []
        super().__init__(self.events.append)

    @property
    def written(self):
        return max((event.tokens for event in self.events if isinstance(event, Delta)), default=0)


class Worker:
    def __init__(self, path, disk=None, **spec):
        self._inbox, self.announced = queue.SimpleQueue(), []
        self._handler = CommandHandler(self._inbox.put, self.announced.append)
        self.spec = protocol.LoadSpec(os.fsencode(path), **{"threads": 1, "micro_batch": 128} | spec)
        store = disk and protocol.DiskCache(os.fsencode(disk), "model", 2**28)
        self.placement = self.call(protocol.Load(self.spec, store))

    def as_on_vulkan(self):
        """Turns on what the slots' keeper does only there, and returns the keeper."""
        keeper = self._handler._running._caches
        keeper._context.idle_cells_cost = True
        return keeper

    def submit(self, command):
        call = Asked()
        try:
            self._handler.handle(
                call, protocol.Complete(command) if isinstance(command, Request) else command
            )
        except Exception as error:
            call.fail(error)
        return call

    def submit_together(self, *requests):
        """All are ready before the next step, so that what follows does not depend on timing."""
        calls = [self.submit(request) for request in requests]
        counted = self.submit(protocol.Count(request=ask("")))
        while not (counted.done() and self._inbox.empty()):
            self._inbox.get(timeout=120)()
        return calls

    def run_until(self, condition):
        while not condition():
            if not self._handler.step() and not condition():
                self._inbox.get(timeout=120)()
            while not self._inbox.empty():
                self._inbox.get()()

    def wait(self, *calls):
        self.run_until(lambda: all(call.done() for call in calls))
        return [call.result() for call in calls]

    def call(self, command):
        return self.wait(self.submit(command))[0]


def assert_as_if_fresh(worker, request):
    """Returns the reply, having checked its first token's probabilities against a new worker's."""
    request = replace(request, logprobs=512, max_tokens=1)
    fresh = Worker(os.fsdecode(worker.spec.path), projector=worker.spec.projector)
    reply, expected = worker.call(request), fresh.call(request)
    ours, theirs = (
        np.array([p for _, p in sorted(each.logprobs[0].alternatives)]) for each in (reply, expected)
    )
    assert np.linalg.norm(ours - theirs) < 0.03 * np.linalg.norm(theirs - theirs.mean())
    return reply
