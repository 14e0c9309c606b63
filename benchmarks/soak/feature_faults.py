"""Faults that strike while clients, a second model, pictures, a search, a tool or a migration are at work."""

import json
import shutil
import signal
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import psutil

from benchmarks.soak.app import HANG_SECONDS, Broken
from benchmarks.soak.faults import app_killed, signal_workers
from tests.support.vision import picture

_opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def _strike(app, random, within):
    time.sleep(random.uniform(0, within))
    blow = random.choice(["stop", "worker", "app"])
    if blow == "app":
        app_killed(app, random)
    elif blow == "worker" and app.workers():
        signal_workers(app, signal.SIGKILL)
    else:
        app.do("menu", "stop")
    app.settle()


def _in_a_new_chat(app):
    app.choose_model()
    app.do("menu", "new_chat")


def _attach(app, path):
    app.do("attach", str(path))
    app.until(lambda seen: seen["attached"], "the attachment")


def clients_at_work(app, random):
    def ask(number):
        body = {"model": "any", "messages": [{"role": "user", "content": str(number)}], "max_tokens": 400}
        content = json.dumps(body | {"stream": bool(number % 2)}).encode()
        request = urllib.request.Request(
            f"{url}/v1/chat/completions", content, {"Content-Type": "application/json"}
        )
        try:
            with _opener.open(request, timeout=HANG_SECONDS) as response:
                response.read()
        except TimeoutError:
            raise Broken("hang", "a client got neither an answer nor an error") from None
        except (OSError, HTTPException):
            pass

    url = app.do("share")["api"]
    with ThreadPoolExecutor(6) as pool:
        asked = pool.map(ask, range(6))
        _strike(app, random, 0.5)
        list(asked)


def model_switched(app, random):
    other = app.model.parent / "other" / "other.gguf"
    other.parent.mkdir(exist_ok=True)
    if not other.exists():
        shutil.copyfile(app.original_model, other)
    app.do("pick", str(other))
    _strike(app, random, 1.0)
    app.do("pick", str(app.model))
    app.until(lambda seen: seen["model"] == app.model.name, "the first model")


def picture_sent(app, random):
    image = picture(random.randrange(2**30))
    (path := app.model.with_name("picture.png")).write_bytes(image.data)
    _in_a_new_chat(app)
    _attach(app, path)
    app.send(reply_tokens=100)
    _strike(app, random, 0.5)
    with app.database() as database:
        uses = "SELECT json_extract(value, '$.blob') AS blob FROM messages, json_each(body, '$.attachments')"
        if database.execute(f"{uses} WHERE blob <> '' AND blob NOT IN (SELECT sha256 FROM blobs)").fetchall():
            raise Broken("lost", "a message's picture is not on the disk")


def folder_indexed(app, random):
    folder = app.model.with_name("notes")
    folder.mkdir(exist_ok=True)
    for number in range(20):
        words = (f"w{random.randrange(5000)}" for _ in range(4000))
        (folder / f"{number}.txt").write_text(" ".join(words))
    _in_a_new_chat(app)
    _attach(app, folder)
    app.send()
    _strike(app, random, 0.7)


def tool_called(app, random):
    _in_a_new_chat(app)
    app.do("force_a_call", random.choice(["echo", "hang", "crash", "flood"]), str(app.model.parent))
    app.send(reply_tokens=300)
    app.until(lambda seen: seen["asks"] or not seen["busy"], "the call")
    if random.random() < 0.8:
        app.do("allow")
    if random.random() < 0.3:
        for server in app.children("odd_server"):
            with suppress(psutil.NoSuchProcess):
                server.kill()
    time.sleep(random.uniform(0, 0.5))
    app_killed(app, random) if random.random() < 0.4 else app.do("menu", "stop")
    if (seen := app.settle())["calls"] != seen["results"]:
        raise Broken("lost", "a call has no result")
    app.do("menu", "new_chat")


def migration_killed(app, random):
    app.settle()
    app.quit()
    with app.database("rw") as database:
        # Format 1 had neither pictures nor the tables that hold them.
        database.executescript("""
            UPDATE messages SET body = json_remove(body, '$.attachments');
            UPDATE chats SET body = json_remove(body, '$.draft.attachments');
            DROP TABLE blobs; DROP TABLE blob_uses; DROP TABLE model_options; PRAGMA user_version = 1
        """)
    app.launch()
    journal, deadline = app.disk / "data/chats.sqlite-journal", time.monotonic() + random.uniform(0.5, 3)
    while not journal.exists() and time.monotonic() < deadline:
        time.sleep(0.0005)
    app_killed(app, random)


FEATURE_FAULTS = (
    clients_at_work,
    model_switched,
    picture_sent,
    folder_indexed,
    tool_called,
    migration_killed,
)
