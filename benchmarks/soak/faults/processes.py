"""The worker or the app is killed or frozen. Other faults borrow these blows, and their timing."""

import signal
import time
from contextlib import suppress

import psutil

from benchmarks.soak.app import wait_for

_LOADING = ("checking", "loading", "warming")


def reach_a_moment(app, random):
    """Sends a message, and returns at some point of its way. Gives the phase that the window showed."""
    moment = random.choice(["sent", "loading", "reading", "writing", "writing", "idle"])
    if random.random() < 0.5:
        app.do("menu", "new_chat")
    if moment == "loading":
        app.do("menu", "unload")
        app.until(lambda seen: not seen["running"], "the unload")
    app.send("héllo there " * (80 if moment == "reading" else 2), 8 if moment == "idle" else 40)
    if moment == "loading":
        return reach_the_load(app, random)
    if moment != "sent":
        app.aim(lambda seen: seen["phase"] == moment or not seen["busy"])
    time.sleep(random.uniform(0, 0.5 if moment in ("writing", "idle") else 0.02))
    return app.do("look")["phase"]


def reach_the_load(app, random):
    app.aim(lambda seen: seen["phase"] != "idle" or seen["causes"])
    phases = _LOADING[random.randrange(len(_LOADING)) :]
    app.aim(lambda seen: seen["phase"] in phases or seen["phase"] not in _LOADING)
    time.sleep(random.uniform(0, 0.4 if app.seen["phase"] == "checking" else 0.01))
    return app.do("look")["phase"]


def signal_workers(app, number):
    for worker in wait_for(app.workers, "hang", "a worker to start"):
        with suppress(psutil.NoSuchProcess):
            worker.send_signal(number)


def send_another(app):
    app.settle()
    app.send()
    return app.settle()


def strike(app, blow):
    if blow == "app killed":
        app.kill()
        app.start()
    elif blow == "worker killed":
        signal_workers(app, signal.SIGKILL)
        app.until(lambda seen: len(seen["running"]) <= len(app.workers()), "the death to be noticed")
    elif blow == "stopped":
        app.do("menu", "stop")
    else:
        raise ValueError(blow)


def worker_killed(app, random):
    phase, number = reach_a_moment(app, random), random.choice([signal.SIGKILL, signal.SIGTERM])
    signal_workers(app, number)
    send_another(app)  # it may still meet the dying worker
    return number.name, phase


def worker_frozen(app, random):
    phase, reaction = reach_a_moment(app, random), random.choice(["wait", "stop", "quit", "kill"])
    signal_workers(app, signal.SIGSTOP)
    if not app.do("look")["busy"]:
        app.send()
    if reaction == "stop":
        app.do("menu", "stop")
    elif reaction != "wait":
        getattr(app, reaction)()
        app.start()
    app.settle()
    with suppress(psutil.NoSuchProcess):
        if any(worker.status() == psutil.STATUS_STOPPED for worker in app.workers()):
            send_another(app)  # the reply had just left the worker, so nothing has met the fault yet
    return reaction, phase


def app_killed(app, random):
    phase = reach_a_moment(app, random)
    strike(app, "app killed")
    return "SIGKILL", phase
