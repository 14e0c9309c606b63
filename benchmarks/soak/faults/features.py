"""Faults that strike while a model is being switched, a picture read, a folder indexed or a tool called."""

import time
from contextlib import suppress

import psutil

from benchmarks.soak.app import Broken
from benchmarks.soak.faults.processes import reach_a_moment, reach_the_load, strike
from benchmarks.soak.promises import check_next_message
from tests.support.vision import picture

_BLOWS = ("stopped", "worker killed", "app killed")


def _attach_in_a_new_chat(app, path):
    app.do("menu", "new_chat")
    app.do("attach", str(path))
    app.until(lambda seen: seen["attached"], "the attachment")


def model_switched(app, random):
    first, other = app.computer.model, app.computer.other_model
    reach_a_moment(app, random)
    app.do("pick", str(other))
    app.aim(lambda seen: seen["model"] == other.name)
    phase, blow = reach_the_load(app, random), random.choice([*_BLOWS, "switched back"])
    if blow == "switched back":
        app.do("pick", str(first))
        app.until(lambda seen: seen["model"] == first.name, "the first model")
    else:
        strike(app, blow)
    seen = check_next_message(app)
    if ("llama" in seen["writer"] or "other" in seen["writer"]) != (seen["model"] == other.name):
        raise Broken("unrecovered", f"{seen['writer']} answered in place of {seen['model']}")
    app.load(first)
    return blow, phase


def picture_sent(app, random):
    (path := app.computer.folder / "picture.png").write_bytes(picture(random.randrange(2**30)).data)
    _attach_in_a_new_chat(app, path)
    app.send(reply_tokens=40)
    moment, blow = random.choice(["reading", "reading", "writing"]), random.choice(_BLOWS)
    app.aim(lambda seen: (seen["projector"] and seen["phase"] in (moment, "writing")) or not seen["busy"])
    phase = app.seen["phase"]
    strike(app, blow)
    seen = check_next_message(app)
    with app.database() as database:
        stored = {sha256 for (sha256,) in database.execute("SELECT sha256 FROM blobs WHERE length(data)")}
    if not (seen["pictures"] and stored.issuperset(seen["pictures"])):
        raise Broken("lost", "the picture is not on the disk")
    if not seen["projector"]:
        raise Broken("unrecovered", "the model was not shown the picture")
    app.do("menu", "new_chat")
    return blow, phase


def folder_indexed(app, random):
    by_meaning, blow = random.random() < 0.4, random.choice(_BLOWS)
    (folder := app.computer.folder / f"notes-{by_meaning}").mkdir(exist_ok=True)
    for number in range(20 if by_meaning else 200):
        words = [f"w{random.randrange(5000)}" for _ in range(200)]
        (folder / f"{number}.txt").write_text(" ".join(["zebra"] * (number == 7) + words))
    app.set(embedding_model=str(app.computer.embedder) if by_meaning else "")
    _attach_in_a_new_chat(app, folder)
    app.send()

    def is_indexing(seen):
        has_begun = app.computer.embedder.name in seen["running"] if by_meaning else True
        return has_begun and seen["activity"].startswith("Indexing by" if by_meaning else ("Read", "Index"))

    seen = app.aim(lambda seen: is_indexing(seen) or seen["phase"] == "writing" or not seen["busy"])
    where = seen["activity"].rstrip("…").lower() or seen["phase"]
    strike(app, blow)
    app.set(embedding_model=str(app.computer.embedder) if by_meaning else "")
    seen = check_next_message(app, "zebra")
    # An embedder with random weights may rank anything first.
    is_found = seen["sources"] if by_meaning else any(name.endswith("/7.txt") for name in seen["sources"])
    if not is_found or "keywords_only" in seen["causes"]:
        raise Broken("unrecovered", "the next search did not work")
    app.do("menu", "new_chat")
    return blow, where


def tool_called(app, random):
    tool = random.choice(["echo", "hang", "hang", "crash", "flood"])
    blow = random.choice([*_BLOWS, "server killed"])
    (calls := app.computer.folder / "calls").write_text("")
    app.do("menu", "new_chat")
    app.do("force_a_call", tool, str(calls.parent))
    app.send(reply_tokens=200)
    if not app.until(lambda seen: seen["asks"] or not seen["busy"], "the call")["asks"]:
        raise Broken("missed", "the model called no tool")
    if allowed := random.random() < 0.8:
        app.do("allow")
        app.aim(lambda seen: calls.read_text())
        time.sleep(random.uniform(0, 0.1))
    if blow == "server killed":
        for server in app.children("odd_server"):
            with suppress(psutil.NoSuchProcess):
                server.kill()
        app.until(lambda seen: not allowed or all(seen["results"]), "the call to fail")
    else:
        strike(app, blow)
    app.do("menu", "stop")
    seen = app.settle()
    if seen["calls"] != len(seen["results"]) or not all(seen["results"]) or seen["calls"] < allowed:
        raise Broken("lost", "a call or its result is not in the chat")
    if len(calls.read_text().split()) != allowed:
        raise Broken("unexplained", "the tool ran more often than it was allowed to")
    app.do("menu", "new_chat")
    return blow, f"running {tool}" if allowed else "asking"
