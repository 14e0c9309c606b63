"""One installation under test: its own small disk, the app's process, and what must stay true of both."""

import ctypes
import json
import os
import re
import select
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil

from tests.support.hub import LocalHub

HANG_SECONDS = 120
ORPHAN_SECONDS = 5
_PR_SET_CHILD_SUBREAPER = 36
# Without its capabilities, root is bound by file permissions like anyone else.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


class Broken(Exception):
    """A promise was not kept. The first argument names which."""


def wait_for(condition, kind, what, seconds=HANG_SECONDS):
    deadline, pause = time.monotonic() + seconds, 0.005
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise Broken(kind, f"waited {seconds} s for {what}")
        time.sleep(pause := min(pause * 1.3, 0.25))
    return result


class App:
    """One to a process, which adopts whatever the app leaves behind, so that no orphan can hide."""

    def __init__(self, folder, original_model):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self.disk, self.model, self.errors = folder / "disk", folder / "tiny.gguf", folder / "stderr.txt"
        self.original_model = original_model
        self.disk.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=128m", "tmpfs", self.disk], check=True)
        self.restore_model()
        for projector in original_model.parent.glob("mmproj*"):
            shutil.copy(projector, folder / "mmproj.gguf")
        self.hub = LocalHub()
        self.process = None
        self.typed, self.sent = 0, set()
        self.seen = {}
        self._sent_at, self._last_kill = 0.0, ""

    def restore_model(self):
        shutil.copyfile(self.original_model, self.model)

    def start(self):
        self.launch()
        self.until(lambda seen: not seen["restoring"], "the last chat")

    def launch(self):
        environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
        environment |= {
            "HOME": str(self.disk.parent),
            "TMPDIR": str(self.disk.parent),
            "RADEONCHAT_HOME": str(self.disk),
            "HF_ENDPOINT": self.hub.url,
            "QT_QPA_PLATFORM": "offscreen",
            "LANG": "C.UTF-8",
        }
        command = [*UNPRIVILEGED, sys.executable, "-m", "benchmarks.soak.puppet"]
        with self.errors.open("ab") as errors:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=errors)

    def do(self, *order):
        """Returns what the window shows afterwards."""
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), json.dumps(order).encode() + b"\n")
        if not select.select([self.process.stdout], [], [], HANG_SECONDS)[0]:
            raise Broken("hang", f"the window did not answer {order[0]}")
        if not (line := self.process.stdout.readline()):
            raise Broken("crash", f"the app ended with {self.process.wait()} during {order[0]}")
        self.seen = json.loads(line)
        return self.seen

    def until(self, condition, what):
        wait_for(lambda: condition(self.do("look")), "hang", what)
        return self.seen

    def settle(self):
        return self.until(lambda seen: not seen["busy"] and seen["phase"] in ("idle", "ready"), "the reply")

    def send(self, reply_tokens=8, filler=0):
        self.typed += 1
        mark = f"[message {self.typed}]"
        self.do("type", f"{mark} {'héllo there ' * filler}", reply_tokens)
        # A message counts as sent once it has left the composer.
        self.do("enter")
        if (
            mark
            not in self.until(lambda seen: mark not in seen["draft"] or not seen["busy"], "Send")["draft"]
        ):
            self.sent.add(mark)
            self._sent_at = time.monotonic()
        return mark

    def choose_model(self):
        """As a user would, when the window shows none."""
        if not self.settle()["model"]:
            self.do("pick", str(self.model))
            self.until(lambda seen: seen["model"], "the model to be chosen")

    def quit(self):
        self.do("menu", "quit")
        wait_for(lambda: self.process.poll() is not None, "hang", "the app to quit")
        if code := self.process.returncode:
            raise Broken("crash", f"quitting ended with {code}")
        self._check_gone()

    def kill(self):
        self.process.kill()
        self._last_kill = f"{1000 * (time.monotonic() - self._sent_at):.1f} ms after message {self.typed}"
        self._check_gone()

    def _check_gone(self):
        with self.process:
            wait_for(lambda: not self.children(), "orphan", "the app's children to go", ORPHAN_SECONDS)

    def children(self, word=""):
        """Every live process but the app that descends from it, and has `word` in its command."""
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if process.pid == self.process.pid:
                    continue
                if process.status() != psutil.STATUS_ZOMBIE:
                    found += [process] * (word in " ".join(process.cmdline()))
                elif process.ppid() == os.getpid():
                    process.wait()
        return found

    def workers(self):
        return self.children("--worker")

    def clear_away(self):
        for process in (self.process, *self.children()):
            with suppress(psutil.Error):
                process.kill()
        self.process.wait()

    def close(self):
        if self.process:
            self.clear_away()
        self.hub.close()
        subprocess.run(["umount", "--lazy", self.disk], check=True)

    def check_next_message(self):
        self.choose_model()
        mark = self.send()
        seen = self.settle()
        if mark not in seen["question"] or seen["ending"] not in ("length", "stop") or not seen["tokens"]:
            raise Broken("next message", "it got no reply")

    def check_nothing_lost(self):
        """A message that was refused goes back to the message box, so a stored draft counts."""
        try:
            wait_for(lambda: self.sent <= self._stored(), "lost", "the save", 15)
        except Broken:
            lost = self.sent - self._stored()
            self.sent -= lost
            raise Broken("lost", f"not on the disk: {sorted(lost)}; last killed {self._last_kill}") from None

    def database(self, mode="ro"):
        return closing(sqlite3.connect(f"file:{self.disk}/data/chats.sqlite?mode={mode}", uri=True))

    def _stored(self):
        with self.database() as database:
            query = """
                SELECT json_extract(body, '$.draft.text') FROM chats UNION ALL
                SELECT json_extract(body, '$.text') FROM messages WHERE chat IN (SELECT id FROM chats)
            """
            texts = [text for (text,) in database.execute(query, ()) if text]
        return set(re.findall(r"\[message \d+\]", " ".join(texts)))

    def check_no_orphan(self):
        wait_for(lambda: len(self.workers()) <= 1, "orphan", "a spare worker to go", ORPHAN_SECONDS)
        wait_for(lambda: not self._has_zombie(), "orphan", "a dead child to be collected", ORPHAN_SECONDS)

    def _has_zombie(self):
        with suppress(psutil.NoSuchProcess):
            return any(
                p.status() == psutil.STATUS_ZOMBIE for p in psutil.Process(self.process.pid).children()
            )
        return True

    def check_no_traceback(self):
        text = ""
        for path in (self.errors, *self.disk.glob("logs/*.log")):
            text += path.read_text(errors="replace")
            os.truncate(path, 0)
        if found := re.search("Traceback|Fatal Python error", text):
            raise Broken("traceback", text[max(0, found.start() - 200) :][:4000])
