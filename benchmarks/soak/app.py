"""The app's process, as a user drives it."""

import ctypes
import json
import os
import select
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import psutil

HANG_SECONDS = 300  # far above the app's own patience with a frozen worker
TIDYING_SECONDS = 30
_PR_SET_CHILD_SUBREAPER = 36
_INHERITED = ("PATH", "PYTHONPATH", "PYTHONPYCACHEPREFIX")
# Without its capabilities, root is bound by file permissions like anyone else.
_UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]


class Broken(Exception):
    """A promise was not kept. The first argument names which."""


def under_load(seconds):
    """Longer once several programs wait for each core, so that a busy machine is not taken for a hang."""
    return seconds * max(1, os.getloadavg()[0] / os.cpu_count() / 4)


def wait_for(condition, promise, what, seconds=HANG_SECONDS, longest_pause=0.25):
    began, pause = time.monotonic(), 0.01
    while not (result := condition()):
        if (waited := time.monotonic() - began) > under_load(seconds):
            raise Broken(promise, f"waited {waited:.0f} s for {what}")
        time.sleep(pause := min(pause * 1.3, longest_pause))
    return result


class App:
    """One to a process, which adopts whatever the app leaves behind, so that no orphan can hide."""

    def __init__(self, computer):
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self.computer, self.errors = computer, computer.folder / "stderr.txt"
        self.process = None
        self.seen = {}  # what the window showed last
        self.typed = 0
        self.sent, self.answered = set(), set()  # the marks in those messages

    def start(self, **variables):
        computer = self.computer
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        environment |= computer.environment() | variables
        command = [*_UNPRIVILEGED, sys.executable, "-m", "benchmarks.soak.puppet"]
        with self.errors.open("ab") as errors:
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(command, env=environment, stdin=pipe, stdout=pipe, stderr=errors)
        self.until(lambda seen: not seen["restoring"], "the last chat")
        options = {
            str(computer.model): {"context": 4096},
            str(computer.other_model): {"context": 2**19},  # large enough to spill
        }
        self.set(
            model_wishes=options,
            model_folders=[str(computer.other_model.parent)],
            embedding_model="",
            switch_models=True,
            game_mode=True,
            model_titles=True,
            prompt_cache_mib=16,
        )

    def do(self, *order):
        """Returns what the window shows afterwards."""
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), json.dumps(order).encode() + b"\n")
        if not select.select([self.process.stdout], [], [], under_load(HANG_SECONDS))[0]:
            raise Broken("hang", f"the window did not answer {order[0]}")
        if not (line := self.process.stdout.readline()):
            raise Broken("crash", f"the app ended with {self.process.wait()} during {order[0]}")
        self.seen = json.loads(line)
        if "unknown" in self.seen["causes"]:
            raise Broken("unexplained", "a banner names no cause")
        return self.seen

    def set(self, **settings):
        self.do("set", settings)

    def until(self, condition, what, longest_pause=0.25):
        wait_for(lambda: condition(self.do("look")), "hang", what, longest_pause=longest_pause)
        return self.seen

    def aim(self, condition):
        """Returns as soon as it can after the condition has come true."""
        return self.until(condition, "the moment to strike", longest_pause=0.02)

    def settle(self):
        return self.until(lambda seen: not seen["busy"] and seen["phase"] in ("idle", "ready"), "the reply")

    def send(self, text="", reply_tokens=4):
        """A message counts as sent once it has left the composer."""
        self.typed += 1
        mark = f"[message {self.typed}]"
        self.do("send", f"{mark} {text}", reply_tokens)
        self.until(lambda seen: mark not in seen["draft"] or not seen["busy"], "Send", longest_pause=0.05)
        if mark not in self.seen["draft"]:
            self.sent.add(mark)
        return mark

    def load(self, model):
        """Picks it, and waits until it is on the GPU."""

        def is_there(seen):
            return seen["model"] == model.name and seen["backend"] == "vulkan"

        # A worker that dies while it loads costs the GPU its turn; twice running, until Retest.
        for order in (("pick", str(model)), ("retest",)):
            if not is_there(seen := self.settle()):
                self.do(*order)
                self.until(lambda now, before=seen: now["load_id"] != before["load_id"], "the load")
        if not is_there(self.settle()):
            raise Broken("unrecovered", "the model does not return to the GPU")

    def choose_model(self):
        """As a user would, when the window shows none."""
        if not self.settle()["model"]:
            self.do("pick", str(self.computer.model))
            self.until(lambda seen: seen["model"], "the model to be chosen")

    def quit(self):
        self.do("menu", "quit")
        wait_for(lambda: self.process.poll() is not None, "hang", "the app to quit")
        if code := self.process.returncode:
            raise Broken("crash", f"quitting ended with {code}")
        self.check_gone()

    def kill(self):
        self.process.kill()
        self.check_gone()

    def check_gone(self):
        self.process.wait()
        wait_for(lambda: not self.children(), "orphan", "the app's children to go", TIDYING_SECONDS)
        self.process.communicate()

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

    def database(self, mode="ro"):
        address = f"file:{self.computer.disk}/data/chats.sqlite?mode={mode}"
        return closing(sqlite3.connect(address, HANG_SECONDS, uri=True))

    def close(self):
        if self.process:
            for process in (self.process, *self.children()):
                with suppress(psutil.Error):
                    process.kill()
            self.process.wait()
