"""Many commands under way in one real worker process."""

import os
import queue

import psutil
import pytest

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.inference import Delta, Reply
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker.protocol import Complete, Count, Counted, Done, Load, LoadSpec, Placement, WarmUp
from tests.worker.in_process import ask

WAIT = 120


@pytest.fixture
def worker(tiny):
    with WorkerProcess(os.environ) as process:
        process.call(Load(LoadSpec(os.fsencode(tiny()), context=2**17, threads=1, slots=4)), Placement)
        yield process


def start_endless(worker, **options):
    events = queue.SimpleQueue()
    job = worker.submit(Complete(ask("Hi", max_tokens=None)), Reply, events.put, **options)
    while not isinstance(events.get(timeout=WAIT), Delta):
        pass
    return job


def test_a_cancel_names_one_command(worker):
    first, *others = [start_endless(worker) for _ in range(4)]
    waiting = worker.submit(Complete(ask("No slot is free")), Reply)
    assert worker.call(Count(request=ask("BCD")), Counted).tokens > 3
    waiting.cancel()
    with pytest.raises(Cancelled):
        waiting.result(WAIT)
    first.cancel()
    assert first.result(WAIT).finish_reason == "cancelled"
    assert worker.call(Complete(ask("One is free now")), Reply).tokens == 12
    assert not any(job.done() for job in others)


def test_a_death_ends_every_command_with_its_cause(worker):
    deaths, jobs = [], [start_endless(worker) for _ in range(4)]
    worker.on_death(deaths.append)
    psutil.Process(worker.pid).kill()
    for job in jobs:
        with pytest.raises(RadeonChatError) as error:
            job.result(WAIT)
        assert [error.value.finding] == deaths
    with pytest.raises(RadeonChatError):
        worker.call(Complete(ask("Too late")), Reply)


def test_a_worker_that_takes_no_step_after_a_cancel_is_killed(worker):
    stopped, other = start_endless(worker, stop_seconds=0.3), start_endless(worker)
    psutil.Process(worker.pid).suspend()
    stopped.cancel()
    with pytest.raises(Cancelled):
        stopped.result(WAIT)
    with pytest.raises(RadeonChatError, match="stopped answering"):
        other.result(WAIT)
    assert not worker.alive


def test_a_warm_up_for_idle_moments_holds_no_reply_up_and_spoils_no_cache(worker):
    endless = start_endless(worker)
    warming = worker.submit(WarmUp("short", when_idle=True), Done)
    first = worker.call(Complete(ask("A question of some length")), Reply)
    assert not warming.done()
    endless.cancel()
    warming.result(WAIT)
    again = worker.call(Complete(ask("A question of some length")), Reply)
    assert (again.text, again.cached_tokens) == (first.text, first.prompt_tokens - 1)
