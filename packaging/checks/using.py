"""What a user does, on any system: ask in the window or with a command, and kill the app."""

import ctypes
import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from toolbox import CACHE, output, require_debian_packages, run

QUESTION = "What is the capital of France?"
MODEL_NAME = "Модели 模型/смол 小.gguf"
LAVAPIPE = {"GGML_VK_VISIBLE_DEVICES": "0", "GGML_VK_DISABLE_COOPMAT": "1"}
SCREENSHOTS = CACHE / "screenshots"
PATIENCE_S = 900  # an emulated CPU on a busy machine
PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class App:
    """An installed RadeonChat. Calling it runs a command, and gives the output."""

    program: Sequence[object]
    folder: Path  # the user's, with the model under MODEL_NAME
    data: Path
    settings: Path
    seen: Callable[[Path], str] = str  # a path as the app's system names it
    env: dict[str, str] | None = None
    compiler: str = "gcc"  # makes programs for that system

    def __call__(self, *arguments: object) -> str:
        return result_of([*self.program, *arguments], self.env, self.folder)

    @property
    def model(self) -> str:
        return self.seen(self.folder / MODEL_NAME)


def wait_for(what: str, found: Callable[[], Any], seconds: float = PATIENCE_S) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := found()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.5)
    return result


def result_of(command: Sequence[object], env: dict[str, str] | None = None, cwd: Path | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, cwd=cwd, input=b"", capture_output=True, timeout=PATIENCE_S)
    assert done.returncode == 0, f"{words} gave {done.returncode}:\n{(done.stdout + done.stderr).decode()}"
    return done.stdout.decode()


def ask(app: App, *options: str, model: str = "") -> dict[str, Any]:
    exact = ["--temperature=0", "--max-tokens=12", "--context=512", "--json"]
    reply = json.loads(app("ask", model or app.model, QUESTION, *exact, *options))
    print(f"{reply['backend']}, {reply['device']}, {reply['layers']} layers: {reply['text']!r}")
    assert "Paris" in reply["text"], reply
    return reply


@contextmanager
def desktop() -> Iterator[None]:
    """A screen and a window manager, named by DISPLAY while it lasts."""
    require_debian_packages("xvfb", "openbox", "xdotool", "imagemagick")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1280x800x24", "-nolisten", "tcp", "-noreset"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as screen:
        try:
            os.environ["DISPLAY"] = f":{screen.stdout.readline().strip()}"
            # It ends with the screen.
            subprocess.Popen(["openbox"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            yield
        finally:
            screen.terminate()
            del os.environ["DISPLAY"]


def screenshot(name: str) -> None:
    SCREENSHOTS.mkdir(exist_ok=True)
    run("import", "-window", "root", SCREENSHOTS / f"{name}.png")


def window(title: str) -> str:
    search = ["xdotool", "search", "--onlyvisible", "--name", title]
    return wait_for(title, lambda: subprocess.run(search, capture_output=True, text=True).stdout.split())[0]


def press_enter(picture: str) -> None:
    time.sleep(2)  # for the picture alone
    screenshot(picture)
    output("xdotool", "key", "Return")


def chat_in_window(data: Path, name: str) -> None:
    """Types the question into the window that is opening, and waits for the answer to be saved."""
    earlier = len(answers(data))
    try:
        found = window("RadeonChat")
        wait_for("the model to start loading", workers)
        output("xdotool", "windowactivate", "--sync", found, "type", "--delay=40", f"{QUESTION} Be brief.\r")
        wait_for("an answer", lambda: len(answers(data)) > earlier)
        time.sleep(2)  # for the picture alone
    finally:
        screenshot(name)


def answers(data: Path) -> list[str]:
    """The window samples at random, so a finished reply counts whatever it says."""
    return [
        message["text"]
        for message in saved_messages(data)
        if message["role"] == "assistant" and message.get("text")
        if "Paris" in message["text"] or message.get("finish_reason") == "stop"
    ]


def saved_messages(data: Path) -> list[dict[str, Any]]:
    """Reads a copy, which cannot get in the way of the app's locks."""
    with suppress(sqlite3.Error, OSError), tempfile.TemporaryDirectory() as folder:
        for file in data.glob("chats.sqlite*"):
            shutil.copy(file, folder)
        with closing(sqlite3.connect(Path(folder, "chats.sqlite"))) as chats:
            return [json.loads(body) for (body,) in chats.execute("SELECT body FROM messages")]
    return []


def processes() -> list[psutil.Process]:
    """The app's live processes that this run started, however far they have been detached from it."""
    found = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if "radeonchat" in " ".join(process.cmdline()[:4]).lower():
                found.append(process)
    return found


def workers() -> list[psutil.Process]:
    with suppress(psutil.Error):
        return [process for process in processes() if "--worker" in process.cmdline()]
    return []


def mapped_files(process: psutil.Process) -> set[str]:
    return {mapping.path for mapping in process.memory_maps()}


def kill_app() -> None:
    """Kills the window without warning. Its worker must follow by itself within five seconds."""
    children = workers()
    assert children, "No worker was running."
    for process in set(processes()) - set(children):
        process.kill()
    wait_for("the worker to follow the app", lambda: not processes(), seconds=5)


@contextmanager
def leaving_nothing_running() -> Iterator[None]:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)  # a process that detaches itself becomes our child
    try:
        yield
    finally:
        for process in processes():
            with suppress(psutil.Error):
                process.kill()
