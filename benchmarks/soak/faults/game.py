"""A game takes the card, and game mode steps aside. The model must come back by itself."""

import signal

from benchmarks.soak.app import Broken
from benchmarks.soak.computer import GAME
from benchmarks.soak.faults.processes import reach_the_load, signal_workers, strike
from benchmarks.soak.promises import check_next_message
from radeonchat.base.text import MIB

_TWISTS = ("game ends", "message", "app killed", "worker frozen", "worker killed")


def _push_the_model_out(app):
    [worker], held = app.workers(), app.seen["on_card"]
    app.computer.show_on_card(worker.pid, held)
    _wait_for_readings(app)
    app.computer.show_on_card(worker.pid, held, evicted=200 * MIB)


def _wait_for_readings(app):
    before = app.do("look")["readings"]
    app.until(lambda seen: seen["readings"] > before + 1, "two readings")


def game_started(app, random):
    computer, twist, spills = app.computer, random.choice(_TWISTS), random.random() < 0.4
    if spills:
        app.do("menu", "unload")  # a guest or an embedder would be on the card too
        app.until(lambda seen: not seen["running"], "the unload")
    app.load(computer.other_model if spills else computer.model)
    app.do("menu", "new_chat")
    if spills:
        _push_the_model_out(app)
    else:
        _wait_for_readings(app)
    app.set(model_titles=False)  # on a busy machine that request could come after the pause, and end it
    app.send(reply_tokens=random.choice([4, 150]))
    app.aim(lambda seen: seen["requests"] or not seen["busy"])
    try:
        computer.start_game()
        if app.settle()["ending"] != "length":
            raise Broken("lost", "game mode cut a reply short")
        if twist == "worker frozen":
            signal_workers(app, signal.SIGSTOP)
        app.until(lambda seen: seen["trouble"] == f"Paused for {GAME}" and not seen["running"], "the pause")
        if app.workers():
            raise Broken("orphan", "a worker stayed on the card")
        if twist == "app killed":
            strike(app, twist)
        if twist in ("message", "app killed") and check_next_message(app)["backend"] != "cpu":
            raise Broken("missed", "the card was not full")
    finally:
        computer.end_game()
    if twist == "worker killed":
        app.aim(lambda seen: seen["phase"] != "idle")
        reach_the_load(app, random)
        strike(app, twist)
    else:
        app.until(lambda seen: seen["backend"] == "vulkan" and not seen["trouble"], "the model's return")
    app.set(model_titles=True)
    app.load(computer.model)
    return twist, "spilled" if spills else "card full"
