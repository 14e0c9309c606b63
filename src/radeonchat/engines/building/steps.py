"""Runs one program of a build, with its output passed on as it comes."""

import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from radeonchat.base.findings import Cancelled

_MAX_LINE_CHARACTERS = 8192


def run_step(
    command: Sequence[str],
    folder: Path,
    environment: dict[str, str],
    on_line: Callable[[str], None],
    cancel: threading.Event,
) -> int:
    """Its exit code. However this call ends, no compiler is left running."""
    with subprocess.Popen(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
    ) as process:
        assert process.stdout
        root, finished = psutil.Process(process.pid), threading.Event()
        # The desktop stays usable while every core compiles.
        with suppress(psutil.Error):
            root.nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))

        def watch() -> None:
            while not finished.wait(0.1) and not cancel.is_set():
                pass
            _kill_tree(root)

        watcher = threading.Thread(target=watch, name="build-watch", daemon=True)
        watcher.start()
        try:
            while line := process.stdout.readline(_MAX_LINE_CHARACTERS):
                on_line(line.rstrip())
            process.wait()
        finally:
            finished.set()
            watcher.join()
    if cancel.is_set():
        raise Cancelled
    return process.returncode


def _kill_tree(process: psutil.Process) -> None:
    with suppress(psutil.Error):
        process.suspend()  # or it starts the next compiler meanwhile
        for child in process.children():
            _kill_tree(child)
        process.kill()
