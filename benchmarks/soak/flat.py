"""Memory, descriptors and threads over many loads and many messages."""

import psutil

from benchmarks.soak.promises import check_next_message, check_no_traceback, check_nothing_lost
from radeonchat.base.text import MIB

MESSAGES_IN_A_CHAT = 20
# After the first fifth, in which code and caches warm up.
ALLOWED_GROWTH = {"app MiB": 10, "worker MiB": 10, "app files": 2, "worker files": 2, "app threads": 3}


def _sample(app):
    window, [worker] = psutil.Process(app.process.pid), app.workers()
    return {
        "app MiB": round(window.memory_info().rss / MIB, 1),
        "worker MiB": round(worker.memory_info().rss / MIB, 1),
        "app files": window.num_fds(),
        "worker files": worker.num_fds(),
        "app threads": window.num_threads(),
    }


def _load(app, number):
    app.do("menu", "unload")
    app.until(lambda seen: not seen["running"], "the unload")
    app.load(app.computer.model)


def _message(app, number):
    if number % MESSAGES_IN_A_CHAT == 0:
        app.do("menu", "new_chat")
    check_next_message(app)


def stays_flat(app, loads, messages):
    app.start()
    check_next_message(app)
    flat = True
    for name, step, count in (("loads", _load, loads), ("messages", _message, messages)):
        samples = []
        for number in range(count):
            step(app, number)
            if (number + 1) % max(1, count // 5) == 0:
                samples.append(_sample(app))
                print(f"{number + 1:5} {name}: {samples[-1]}", flush=True)
        for measure, allowed in ALLOWED_GROWTH.items() if samples else ():
            if (growth := samples[-1][measure] - samples[0][measure]) > allowed:
                print(f"NOT FLAT: {measure} grew by {growth:.1f} over the {name}")
                flat = False
    check_nothing_lost(app)
    app.quit()
    check_no_traceback(app)
    return flat
