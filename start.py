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
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
OLDEST_PYTHON = (3, 11)

ASK_FOR_MISSING_LIBRARIES = """
import os
from radeonchat.ui.system_libraries import missing_libraries
missing = missing_libraries(x11="DISPLAY" in os.environ and "WAYLAND_DISPLAY" not in os.environ)
print(missing.message if missing else "")
"""
COMPILER_HINT = (
    "Setting up failed; the cause is above. It needs the internet and a C++ compiler: "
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


def install_project(with_tests: bool) -> None:
    stamp = VENV / ("tests.stamp" if with_tests else "app.stamp")
    # The install points at this folder, so moving the folder calls for a new one.
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    if not (PYTHON.exists() and succeeds([PYTHON, "-m", "pip", "--version"])):
        if importlib.util.find_spec("ensurepip") is None:
            sys.exit("This Python lacks its venv module. Install it:\n  sudo apt-get install python3-venv")
        if not succeeds([sys.executable, "-m", "venv", "--clear", VENV]):
            sys.exit(f"Could not make {VENV}; the cause is above.")
    say("Setting up. The first time, this compiles the engine, which takes several minutes.")
    install = [PYTHON, "-m", "pip", "install", "--disable-pip-version-check", "--editable"]
    if not succeeds([*install, ".[dev]" if with_tests else "."], CMAKE_ARGS="-DLLAVA_BUILD=OFF"):
        sys.exit(COMPILER_HINT)
    stamp.write_text(wanted)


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
