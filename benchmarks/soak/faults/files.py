"""The disk refuses, or a file is damaged: the model, a download, the settings, the chats."""

import os
import shutil
import signal
from contextlib import contextmanager, suppress
from pathlib import Path

from benchmarks.soak.app import Broken, wait_for
from benchmarks.soak.faults.processes import reach_a_moment, send_another
from benchmarks.soak.promises import check_next_message


def _live_without_saving(app, random, obstacle):
    phase, restart = reach_a_moment(app, random), random.random() < 0.25
    if restart:
        app.quit()
    with obstacle as renew:
        if restart:
            app.start()
        app.settle()
        for _ in range(3):  # a file that was being written may have given its room back
            renew()
            if check_next_message(app)["unsaved"]:
                break
        else:
            raise Broken("unexplained", "no warning that nothing is saved")
    app.until(lambda seen: not seen["unsaved"], "saving to resume")
    return ("at the start", "") if restart else ("while running", phase)


@contextmanager
def _filled(disk):
    def fill():
        with suppress(OSError):
            os.posix_fallocate(file.fileno(), file.tell(), shutil.disk_usage(disk).free - 2**20)
        file.seek(0, os.SEEK_END)
        with suppress(OSError):
            while True:
                file.write(bytes(4096))

    try:
        with (disk / "ballast").open("wb", buffering=0) as file:
            fill()
            yield fill
    finally:
        (disk / "ballast").unlink()


@contextmanager
def _read_only(disk):
    def set_modes(folders=0o500, files=0o400):
        for path in (disk, *disk.rglob("*")):
            with suppress(FileNotFoundError):
                path.chmod(folders if path.is_dir() else files)

    set_modes()
    try:
        yield set_modes
    finally:
        set_modes(0o700, 0o600)


def disk_full(app, random):
    return _live_without_saving(app, random, _filled(app.computer.disk))


def read_only_folder(app, random):
    return _live_without_saving(app, random, _read_only(app.computer.disk))


def _live_without_model(app, random):
    try:
        app.settle()
        if unloaded := random.random() < 0.5:
            app.do("menu", "unload")
        seen = send_another(app)
        if (seen["draft"] or seen["ending"] not in ("length", "stop")) and not seen["causes"]:
            raise Broken("unexplained", "no reply, and no reason given")
    finally:
        app.computer.restore_model()
    return "then unloaded" if unloaded else "kept loaded"


def model_removed(app, random):
    phase = reach_a_moment(app, random)
    app.computer.model.unlink()
    return _live_without_model(app, random), phase


def model_truncated(app, random):
    phase, model = reach_a_moment(app, random), app.computer.model
    os.truncate(model, random.choice([0, 100, random.randrange(model.stat().st_size)]))
    return _live_without_model(app, random), phase


def download_cut(app, random):
    hub, original = app.computer.hub, app.computer.original_model
    name, size = f"soak/tiny-{app.typed}", original.stat().st_size
    hub.add(name, {"tiny-F16.gguf": original})
    hub.cuts = [random.randrange(size // 4) for _ in range(random.randint(1, 3))]
    if killed := random.random() < 0.3:
        hub.flow.clear()
        hub.stall_after = random.randrange(size * 3 // 4, size - 2**15)
        app.do("download", name)
        parts = app.computer.disk.rglob
        wait_for(lambda: any(part.stat().st_size for part in parts("*.part")), "hang", "the download")
        app.kill()
        hub.stall_after = None
        hub.flow.set()
        app.start()
    app.do("download", name)
    seen = app.until(lambda seen: seen["downloads"].get(name, ["running"])[0] != "running", "the download")
    app.do("close_dialogs")
    phase, path = seen["downloads"][name]
    if phase != "done" or Path(path).read_bytes() != original.read_bytes():
        raise Broken("unrecovered", f"the download ended as {phase}")
    if hub.cuts:
        raise Broken("missed", "the download ended before its cuts")
    Path(path).unlink()
    return "cut, and app killed" if killed else "cut", "downloading"


def settings_garbled(app, random):
    phase, path = reach_a_moment(app, random), app.computer.disk / "config" / "settings.json"
    good = path.read_bytes()
    at = random.randrange(len(good))
    ways = {
        "empty": b"",
        "cut": good[:at],
        "zeros": bytes(len(good)),
        "noise": random.randbytes(500),
        "three bytes": good[:at] + random.randbytes(3) + good[at + 3 :],
        "wrong types": b'{"zoom": "big", "last_model": 7, "model_wishes": [], "geometry": "AA"}',
    }
    way = random.choice(list(ways))
    path.write_bytes(ways[way])
    if random.random() < 0.3:
        app.quit()
    else:
        app.kill()
        path.write_bytes(ways[way])
    app.start()
    return way, phase


def migration_killed(app, random):
    def contents():
        with app.database() as database:
            queries = ("PRAGMA integrity_check", "SELECT id FROM chats", "SELECT * FROM messages")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            return version, [sorted(database.execute(query)) for query in queries]

    app.quit()
    with app.database("rw") as database:
        # Format 1 had neither pictures nor the tables that hold them.
        database.executescript("""
            UPDATE messages SET body = json_remove(body, '$.attachments');
            UPDATE chats SET body = json_remove(body, '$.draft.attachments');
            DROP TABLE blobs; DROP TABLE blob_uses; DROP TABLE model_options; PRAGMA user_version = 1; VACUUM
        """)
    before = contents()[1]
    words = random.choice(["blob_uses", "model_options", "user_version =", "COMMIT", "COMMIT"])
    with suppress(Broken):
        app.start(SOAK_DIE_AT=words)
    has_journal = (app.computer.disk / "data" / "chats.sqlite-journal").exists()
    if app.process.poll() != -(signal.SIGXFSZ if words == "COMMIT" else signal.SIGKILL) or not has_journal:
        raise Broken("missed", "the app did not die in the migration")
    app.check_gone()
    app.start()
    if contents() != (2, before):
        raise Broken("lost", "the chats are not as they were before the migration")
    return f"at {words.removesuffix(' =')}", "migrating"
