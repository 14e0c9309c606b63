"""The faults. Each strikes for real, is lived with for a while, and is then put right as a user would."""

import os
import shutil
import signal
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.soak.app import Broken, wait_for

PHASES = {"loading": ("checking", "loading", "warming"), "reading": ("reading",), "writing": ("writing",)}


def reach_a_moment(app, random):
    """Sends a message, and returns at some point of its way. Gives the phase that the window showed."""
    moment = random.choice(["sent", "loading", "reading", "writing", "writing", "idle"])
    if random.random() < 0.4:
        app.do("menu", "new_chat")
    if moment == "loading":
        app.do("menu", "unload")
        app.until(lambda seen: not seen["loaded"], "the unload")
    app.send(reply_tokens=40 if moment == "idle" else 300, filler=120 if moment == "reading" else 2)
    if moment != "sent":
        app.until(lambda seen: seen["phase"] in PHASES.get(moment, ()) or not seen["busy"], moment)
    time.sleep(random.uniform(0, {"loading": 1.5, "idle": 0.5}.get(moment, 0.05)))
    return app.do("look")["phase"]


def signal_workers(app, number):
    for worker in wait_for(app.workers, "hang", "a worker to start"):
        with suppress(psutil.NoSuchProcess):
            worker.send_signal(number)


def send_another(app):
    app.settle()
    app.send()
    return app.settle()


def worker_killed(app, random):
    signal_workers(app, random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]))
    send_another(app)  # it may still meet the dying worker


def worker_frozen(app, random):
    signal_workers(app, signal.SIGSTOP)
    reaction = random.choice(["wait", "stop", "quit", "kill"])
    if not app.do("look")["busy"]:
        app.send()
    if reaction == "stop":
        app.do("menu", "stop")
    elif reaction != "wait":
        getattr(app, reaction)()
        app.start()
    if app.settle()["loaded"] and any(w.status() == psutil.STATUS_STOPPED for w in app.workers()):
        send_another(app)  # the reply had just left the worker, so nothing has met the fault yet


def app_killed(app, random):
    app.kill()
    app.start()


def _live_without_saving(app, random, obstacle):
    restart = random.random() < 0.3
    if restart:
        app.quit()
    with obstacle:
        if restart:
            app.start()
            app.choose_model()
        app.settle()
        app.send(filler=400)  # too long for the free room in the database's pages
        app.until(lambda seen: seen["unsaved"], "the warning that nothing is saved")
        if app.settle()["ending"] not in ("length", "stop", "context_full") and (
            "prompt_too_long" not in app.seen["causes"]
        ):
            raise Broken("next message", "no reply while the disk refused")
    app.until(lambda seen: not seen["unsaved"], "saving to resume")
    app.do("menu", "new_chat")


@contextmanager
def _filled(disk):
    ballast = disk / "ballast"
    try:
        with ballast.open("wb", buffering=0) as file:
            # Shrinking files, such as SQLite's journal, give a little room back.
            with suppress(OSError):
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(disk).free - 2**20)
            file.seek(0, os.SEEK_END)
            with suppress(OSError):
                while True:
                    file.write(bytes(4096))
        yield
    finally:
        ballast.unlink()


@contextmanager
def _read_only(disk):
    def set_modes(folders, files):
        for path in (disk, *disk.rglob("*")):
            with suppress(FileNotFoundError):
                path.chmod(folders if path.is_dir() else files)

    set_modes(0o500, 0o400)
    try:
        yield
    finally:
        set_modes(0o700, 0o600)


def disk_full(app, random):
    _live_without_saving(app, random, _filled(app.disk))


def read_only_folder(app, random):
    _live_without_saving(app, random, _read_only(app.disk))


def _live_without_model(app, random):
    try:
        app.settle()
        if random.random() < 0.5:
            app.do("menu", "unload")
        seen = send_another(app)
        if seen["ending"] not in ("length", "stop") and not seen["causes"]:
            raise Broken("unexplained", "no reply, and no reason given")
    finally:
        app.restore_model()


def model_removed(app, random):
    app.model.unlink()
    _live_without_model(app, random)


def model_truncated(app, random):
    os.truncate(app.model, random.choice([0, 100, random.randrange(app.model.stat().st_size)]))
    _live_without_model(app, random)


def download_cut(app, random):
    hub, size = app.hub, app.original_model.stat().st_size
    name = f"soak/tiny-{app.typed}"
    hub.add(name, {"tiny-F16.gguf": app.original_model})
    hub.cuts = [random.randrange(size // 3) for _ in range(random.randint(1, 3))]
    if random.random() < 0.3:
        hub.flow.clear()
        hub.stall_after = random.randrange(size * 3 // 4, size - 2**15)
        app.do("download", name)
        wait_for(lambda: list(app.disk.rglob("*.part")), "hang", "the download to begin")
        app.kill()
        hub.stall_after = None
        hub.flow.set()
        app.start()
    app.do("download", name)
    seen = app.until(lambda seen: seen["downloads"].get(name, ["running"])[0] != "running", "the download")
    app.do("close_dialogs")
    phase, path = seen["downloads"][name]
    if phase != "done" or Path(path).read_bytes() != app.original_model.read_bytes():
        raise Broken("download", f"it ended as {phase}")


def settings_garbled(app, random):
    path = app.disk / "config" / "settings.json"
    good = path.read_bytes()
    at = random.randrange(len(good))
    wrong_values = b'{"zoom": "big", "last_model": 7, "model_wishes": [], "geometry": "AAAA", "format": "x"}'
    flipped = good[:at] + random.randbytes(3) + good[at + 3 :]
    garbled = random.choice([b"", good[:at], bytes(len(good)), random.randbytes(500), flipped, wrong_values])
    path.write_bytes(garbled)
    if random.random() < 0.3:
        app.quit()
    else:
        app.kill()
        path.write_bytes(garbled)
    app.start()


BASIC_FAULTS = (
    worker_killed, worker_frozen, app_killed, disk_full, read_only_folder,
    model_removed, model_truncated, download_cut, settings_garbled,
)  # fmt: skip
