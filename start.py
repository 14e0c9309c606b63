#!/usr/bin/env python3
"""Sets RadeonChat up in .venv and runs it.

python3 start.py [ARGS]                 the app, with ARGS
python3 start.py --test [PYTEST ARGS]   the tests
"""

from __future__ import annotations

import ctypes
import hashlib
import importlib.util
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
OLDEST_PYTHON = (3, 11)

INSTALL_COMMANDS = {
    "apt-get": "apt-get install -y",
    "dnf": "dnf install -y",
    "pacman": "pacman -S --needed --noconfirm",
}
# A library, and its package for each of the above.
QT_LIBRARIES = {
    "libEGL.so.1": ("libegl1", "libglvnd-egl", "libglvnd"),
    "libGL.so.1": ("libgl1", "libglvnd-glx", "libglvnd"),
    "libX11.so.6": ("libx11-6", "libX11", "libx11"),
    "libbrotlidec.so.1": ("libbrotli1", "libbrotli", "brotli"),
    "libdbus-1.so.3": ("libdbus-1-3", "dbus-libs", "dbus"),
    "libfontconfig.so.1": ("libfontconfig1", "fontconfig", "fontconfig"),
    "libglib-2.0.so.0": ("libglib2.0-0", "glib2", "glib2"),
    "libgssapi_krb5.so.2": ("libgssapi-krb5-2", "krb5-libs", "krb5"),
    "libxkbcommon.so.0": ("libxkbcommon0", "libxkbcommon", "libxkbcommon"),
}
X11_LIBRARIES = {
    "libX11-xcb.so.1": ("libx11-xcb1", "libX11-xcb", "libx11"),
    "libxcb-cursor.so.0": ("libxcb-cursor0", "xcb-util-cursor", "xcb-util-cursor"),
    "libxcb-icccm.so.4": ("libxcb-icccm4", "xcb-util-wm", "xcb-util-wm"),
    "libxcb-keysyms.so.1": ("libxcb-keysyms1", "xcb-util-keysyms", "xcb-util-keysyms"),
    "libxcb-randr.so.0": ("libxcb-randr0", "libxcb", "libxcb"),
    "libxcb-shape.so.0": ("libxcb-shape0", "libxcb", "libxcb"),
    "libxcb-sync.so.1": ("libxcb-sync1", "libxcb", "libxcb"),
    "libxcb-xfixes.so.0": ("libxcb-xfixes0", "libxcb", "libxcb"),
    "libxkbcommon-x11.so.0": ("libxkbcommon-x11-0", "libxkbcommon-x11", "libxkbcommon-x11"),
}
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


def libraries_for(arguments: list[str]) -> dict[str, tuple[str, str, str]]:
    first = arguments[0] if arguments else ""
    commands = runpy.run_path(str(ROOT / "src/radeonchat/base/program.py"))["COMMANDS"]
    if first == "--test":
        return QT_LIBRARIES
    if first in commands or first.startswith("-"):
        return {}
    on_x11 = os.environ.get("DISPLAY") and not os.environ.get("WAYLAND_DISPLAY")
    return {**QT_LIBRARIES, **X11_LIBRARIES} if on_x11 else QT_LIBRARIES


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def require_libraries(libraries: dict[str, tuple[str, str, str]]) -> None:
    """Installs what is missing when run as root, and otherwise names the line that does."""
    missing = [library for library in libraries if not loads(library)]
    if not missing:
        return
    problem = f"The window needs system libraries that are missing: {', '.join(missing)}."
    manager = next((name for name in INSTALL_COMMANDS if shutil.which(name)), None)
    if manager is None:
        sys.exit(f"{problem} Install the packages that hold them, then run this again.")
    column = list(INSTALL_COMMANDS).index(manager)
    command = INSTALL_COMMANDS[manager].split() + sorted({libraries[name][column] for name in missing})
    if os.geteuid() == 0:
        if manager == "apt-get":
            succeeds(["apt-get", "update"])
        if succeeds(command, DEBIAN_FRONTEND="noninteractive"):
            return
    sys.exit(f"{problem} Install them, then run this again:\n  sudo {' '.join(command)}")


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
    if sys.platform == "linux":
        require_libraries(libraries_for(arguments))
    install_project(with_tests=testing)
    if not testing:
        become("-P", "-m", "radeonchat", *arguments)
    if not succeeds([PYTHON, "packaging/build_engine.py", "--source"]):
        sys.exit("Could not fetch llama.cpp's source, which the tests read; the cause is above.")
    os.chdir(ROOT)
    become("-m", "pytest", *arguments[1:])


if __name__ == "__main__":
    main(sys.argv[1:])
