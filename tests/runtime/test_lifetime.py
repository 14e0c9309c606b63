"""Workers that die, freeze or are left behind."""

import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Message, Reply, Request
from radeonchat.runtime import Runtime
from radeonchat.runtime.process import worker_process as process
from radeonchat.worker.protocol import Complete, Devices, ListDevices
from tests.support.running import WAIT, chat, is_gone, running, start_reply, wait_until, workers
from tests.support.vision import picture

ENDLESS = chat("Hi", max_tokens=None)
ON_CPU = LoadOptions(backend="cpu")


def writing(event):
    return getattr(event, "tokens", 0) > 5


@pytest.mark.parametrize("fault", ["kill", "suspend"])
def test_a_fault_in_mid_reply_keeps_the_text_and_the_next_message_works(tiny, monkeypatch, fault):
    with running(tiny(), context=2**17) as runtime:
        job = start_reply(runtime, ENDLESS, writing)
        with monkeypatch.context() as patch:
            (worker,) = workers()
            getattr(worker, fault)()
            if fault == "suspend":
                patch.setattr(process, "FROZEN_SECONDS", 1)
            reply = job.result(WAIT)
        assert (reply.finish_reason, reply.error.action) == ("error", "retry")
        assert (reply.error.cause == "engine_hung") == (fault == "suspend")
        assert reply.text
        assert is_gone(worker)
        assert runtime.state.loaded is None
        assert runtime.complete(chat("Hi")).result(WAIT).tokens == 12


def test_a_worker_that_dies_while_idle_is_noticed(tiny):
    with running(tiny()) as runtime:
        workers()[0].kill()
        wait_until(lambda: runtime.state.findings)
        assert runtime.state.loaded is None


def test_stop_during_loading(smol_model):
    with closing(Runtime(SettingsStore())) as runtime:
        runtime.subscribe(lambda state: state.phase == "loading" and runtime.stop())
        with pytest.raises(Cancelled):
            runtime.load(smol_model, ON_CPU).result(WAIT)
        assert (runtime.state.phase, runtime.state.findings, workers()) == ("idle", (), [])


def test_the_old_worker_is_gone_before_the_next_model_loads(tiny):
    with running(tiny()) as runtime:
        (old,) = workers()
        gone = []
        runtime.subscribe(lambda state: state.phase == "loading" and gone.append(is_gone(old)))
        runtime.load(tiny("moe"), ON_CPU).result(WAIT)
    assert gone and all(gone)


def test_closing_during_loading(smol_model):
    runtime = Runtime(SettingsStore())
    runtime.load(smol_model, ON_CPU)
    started = wait_until(workers)
    runtime.close()
    wait_until(lambda: all(map(is_gone, started)), 5)


@pytest.mark.parametrize("frozen", [False, True])
def test_killing_the_app_ends_its_worker_and_no_other(tiny, frozen):
    command = [sys.executable, "-m", "radeonchat", "ask", tiny(), "Hi", "--backend", "cpu"]
    with running(tiny()):
        (bystander,) = workers()
        endless = ["--context", "131072", "--temperature", "0"]
        with subprocess.Popen([*command, *endless], stdout=subprocess.PIPE) as app:
            assert app.stdout.read(5)
            (worker,) = workers(app.pid)
            if frozen:
                worker.suspend()
            app.kill()
        wait_until(lambda: is_gone(worker), 5)
        assert not is_gone(bystander)


def test_a_worker_that_freezes_before_its_first_answer_is_given_up(monkeypatch):
    monkeypatch.setattr(process, "STARTING_SECONDS", 0.5)
    with (
        process.WorkerProcess(os.environ) as worker,
        pytest.raises(RadeonChatError, match="stopped answering"),
    ):
        psutil.Process(worker.pid).suspend()
        worker.call(ListDevices(), Devices)


def test_a_stop_that_waits_for_a_picture_ends_the_worker_only_once_nobody_else_needs_it():
    with process.WorkerProcess(os.environ) as worker:
        psutil.Process(worker.pid).suspend()  # it takes no step, as while a GPU encodes
        other = worker.submit(Complete(ENDLESS), Reply, stop_seconds=0)
        seeing = worker.submit(Complete(Request((Message("user", (picture(),)),))), Reply, stop_seconds=0)
        seeing.cancel()
        time.sleep(0.5)
        assert worker.alive
        other.cancel()
        wait_until(lambda: other.done() and seeing.done(), 60)
        assert not worker.alive
