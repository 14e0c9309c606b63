"""What must be true after every fault."""

import os
import re
from contextlib import suppress

import psutil

from benchmarks.soak.app import TIDYING_SECONDS, Broken, wait_for

# "missed" is the soak's own failure: the fault did not strike where it claims to.
PROMISES = ("lost", "orphan", "hang", "traceback", "crash", "unrecovered", "unexplained", "missed")


def check_all(app):
    check_next_message(app)
    if app.seen["backend"] != "vulkan":
        app.load(app.computer.model)
    check_nothing_lost(app)
    check_no_orphan(app)
    check_no_traceback(app)


def check_next_message(app, text=""):
    app.choose_model()
    mark = app.send(text)
    seen = app.settle()
    if mark not in seen["question"] or seen["ending"] not in ("length", "stop") or not seen["tokens"]:
        raise Broken("unrecovered", "the next message got no reply")
    app.answered.add(mark)
    return seen


def check_nothing_lost(app):
    """A message that was stopped or refused goes back to the composer, so for that a stored draft counts."""

    def lost():
        with app.database() as database:
            texts = database.execute("""
                SELECT 0, json_extract(body, '$.draft.text') FROM chats UNION ALL
                SELECT 1, json_extract(body, '$.text') FROM messages WHERE chat IN (SELECT id FROM chats)
            """).fetchall()
        drafts, messages = stored = set(), set()
        for is_message, text in texts:
            stored[is_message].update(re.findall(r"\[message \d+\]", text or ""))
        return (app.sent - drafts | app.answered) - messages

    try:
        wait_for(lambda: not lost(), "lost", "the save", TIDYING_SECONDS)
    except Broken:
        marks = lost()
        app.sent, app.answered = app.sent - marks, app.answered - marks
        raise Broken("lost", f"not on the disk: {sorted(marks)}") from None


def check_no_orphan(app):
    """The app has a worker for each running model, at most one tool server with its watchdog, and no more."""

    def is_tidy():
        running = len(app.do("look")["running"])
        with suppress(psutil.NoSuchProcess):
            own = psutil.Process(app.process.pid).children(recursive=True)
            servers = sum("odd_server" in " ".join(child.cmdline()) for child in own)
            no_zombie = set(own) == set(app.children())
            return no_zombie and servers <= 1 and len(own) == running + 2 * servers
        return False

    wait_for(is_tidy, "orphan", "a spare or dead child to go", TIDYING_SECONDS)


def check_no_traceback(app):
    text = ""
    for path in (app.errors, *app.computer.disk.glob("logs/*.log")):
        text += path.read_text(errors="replace")
        os.truncate(path, 0)
    if found := re.search("Traceback|Fatal Python error", text):
        raise Broken("traceback", text[max(0, found.start() - 200) :][:4000])
