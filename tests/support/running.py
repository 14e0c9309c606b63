"""Fixtures and helpers for tests that run the real worker."""

import threading
import time
from contextlib import closing, contextmanager

import psutil

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Message, Request, Sampling
from radeonchat.runtime import HostState, Runtime, State

WAIT = 900  # software Vulkan compiles its shaders for minutes on a cold, busy machine
GREEDY = Sampling(temperature=0)


@contextmanager
def running(model, settings=None, **load_options):
    with closing(Runtime(settings or SettingsStore())) as runtime:
        runtime.load(model, LoadOptions(**{"backend": "cpu", "threads": 1} | load_options)).result(WAIT)
        yield runtime


def state_of(model, machine=None, budget=None, **host):
    """The state in which that model is selected."""
    return State(machine, budget, model.path, {model.path: HostState(model, **host)})


def chat(*texts, system=None, **options):
    """A greedy request in which the user and the assistant take turns."""
    messages = [Message.of("system", system)] if system else []
    messages += [Message.of("assistant" if index % 2 else "user", text) for index, text in enumerate(texts)]
    return Request(tuple(messages), **{"sampling": GREEDY, "max_tokens": 12} | options)


def endless(*texts, **options):
    """For a tiny model, whose first three tokens are those that end a reply."""
    never_ending = Sampling(temperature=0, logit_bias=tuple((token, -100.0) for token in range(3)))
    return chat(*texts, **{"sampling": never_ending, "max_tokens": None} | options)


def wait_until(condition, seconds=WAIT):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return value


def workers(parent=None):
    found = []
    for child in psutil.Process(parent).children(recursive=True):
        try:
            if "--worker" in child.cmdline():
                found.append(child)
        except psutil.Error:
            continue
    return found


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def start_reply(runtime, request, until, client="chat"):
    """Returns the job once `until` has accepted one of its events."""
    seen = threading.Event()
    job = runtime.complete(request, lambda event: until(event) and seen.set(), client=client)
    assert seen.wait(WAIT)
    return job
