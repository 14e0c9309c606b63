#!/usr/bin/env python3
"""Sets RadeonChat up in .venv and runs it.

python3 start.py [ARGS]                 the app, with ARGS
python3 start.py --test [PYTEST ARGS]   the tests
"""

from __future__ import annotations

import hashlib
import importlib.util
import os
import runpy
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
ENGINE_SCRIPT = "packaging/venv_engine.py"
FLAGS_FILE = "src/radeonchat/engines/cmake_flags.toml"
OLDEST_PYTHON = (3, 11)

ASK_FOR_MISSING_LIBRARIES = """
import os
from radeonchat.ui.startup.system_libraries import missing_libraries
missing = missing_libraries(x11="DISPLAY" in os.environ and "WAYLAND_DISPLAY" not in os.environ)
print(missing.message if missing else "")
"""
PIP_HINT = "Setting up failed; the cause is above. It needs the internet, to fetch Python packages."
COMPILER_HINT = (
    "Setting up the engine failed; the cause is above. Compiling it needs the internet and a C++ compiler: "
    'g++ on Linux, or Visual Studio\'s "Desktop development with C++" on Windows.'
)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def succeeds(command: list[str | Path], **variables: str) -> bool:
    """Set-up leaves standard input and output alone: they belong to the app's command."""
    environment = {**variables, **os.environ}
    words = [str(word) for word in command]
    return subprocess.call(words, cwd=ROOT, env=environment, stdin=subprocess.DEVNULL, stdout=sys.stderr) == 0


def needs_qt(arguments: list[str]) -> bool:
    first = arguments[0] if arguments else ""
    commands = runpy.run_path(str(ROOT / "src/radeonchat/base/program.py"))["COMMANDS"]
    return first == "--test" or not (first in commands or first.startswith("-"))


def require_system_libraries() -> None:
    """Root on Debian or Ubuntu gets what Qt lacks installed; anyone else is given the line that does it."""
    advice = subprocess.check_output([str(PYTHON), "-P", "-c", ASK_FOR_MISSING_LIBRARIES], text=True).strip()
    if not advice:
        return
    packages = advice.partition("sudo apt install ")[2].split()
    if packages and os.geteuid() == 0:
        succeeds(["apt-get", "update"])
        install = ["apt-get", "install", "--yes", "--no-install-recommends", *packages]
        if succeeds(install, DEBIAN_FRONTEND="noninteractive"):
            return
    sys.exit(advice)


def set_up_once(step: str, inputs: list[bytes], work: Callable[[], None]) -> None:
    stamp = VENV / f"{step}.stamp"
    # The install points at this folder, so moving the folder calls for a new one.
    wanted = hashlib.sha256(b"\0".join([os.fsencode(ROOT), (ROOT / "pyproject.toml").read_bytes(), *inputs]))
    if not (PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted.hexdigest()):
        stamp.unlink(missing_ok=True)
        work()
        stamp.write_text(wanted.hexdigest())


def install_project(with_tests: bool) -> None:
    def install() -> None:
        if not (PYTHON.exists() and succeeds([PYTHON, "-m", "pip", "--version"])):
            if importlib.util.find_spec("ensurepip") is None:
                sys.exit(
                    "This Python lacks its venv module. Install it:\n  sudo apt-get install python3-venv"
                )
            if not succeeds([sys.executable, "-m", "venv", "--clear", VENV]):
                sys.exit(f"Could not make {VENV}; the cause is above.")
        say("Setting up: installing the Python packages.")
        project = [PYTHON, "-m", "pip", "install", "--editable", ".[dev]" if with_tests else "."]
        for command in ([PYTHON, ENGINE_SCRIPT, "bindings"], project):
            if not succeeds(command, PIP_DISABLE_PIP_VERSION_CHECK="1"):
                sys.exit(PIP_HINT)

    set_up_once("tests" if with_tests else "app", [], install)


def install_engine(for_tests: bool) -> None:
    """The tests describe machines with no GPU engine, so theirs is always the compiled one."""
    index = "none" if for_tests else os.environ.get("RADEONCHAT_ENGINE_INDEX", "")

    def install() -> None:
        if not succeeds([PYTHON, ENGINE_SCRIPT, "compiled" if index == "none" else "ready-or-compiled"]):
            sys.exit(COMPILER_HINT)

    set_up_once("engine", [os.fsencode(index), (ROOT / FLAGS_FILE).read_bytes()], install)


def become(*arguments: str) -> None:
    command = [str(PYTHON), *arguments]
    if sys.platform == "win32":
        try:
            sys.exit(subprocess.call(command))
        except KeyboardInterrupt:
            sys.exit(130)
    os.execv(PYTHON, command)


def main(arguments: list[str]) -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit(f"RadeonChat needs Python 3.11 or later, and this is {sys.version.split()[0]}.")
    testing = arguments[:1] == ["--test"]
    install_project(with_tests=testing)
    install_engine(for_tests=testing)
    if sys.platform == "linux" and needs_qt(arguments):
        require_system_libraries()
    if not testing:
        become("-P", "-m", "radeonchat", *arguments)
    if not succeeds([PYTHON, "packaging/build_engine.py", "--source"]):
        sys.exit("Could not fetch llama.cpp's source, which the tests read; the cause is above.")
    os.chdir(ROOT)
    become("-m", "pytest", *arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1:])
