"""Starting the program as a user does, in a process of its own."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from radeonchat.base import folders
from radeonchat.base.findings import RadeonChatError
from radeonchat.ui.startup import system_libraries
from radeonchat.ui.startup.single_instance import SingleInstance
from tests.support.scripted import PATIENCE_SECONDS

linux_only = pytest.mark.skipif(
    sys.platform != "linux", reason="Windows always has a display and Qt's libraries"
)
PROGRAM = [sys.executable, "-m", "radeonchat"]
LONG_AGO = (10**9, 10**9)  # Qt takes 0 for no date at all
QUITS_ONCE_STARTED = """
import sys
from PySide6.QtCore import QTimer
from radeonchat.__main__ import main
from radeonchat.ui.window.main_window import MainWindow

def start(window, model, start=MainWindow.start):
    print("before the first frame:", *(name for name in sys.modules if name.startswith("radeonchat.runtime")))
    start(window, model)
    QTimer.singleShot(0, window.close)

MainWindow.start = start
sys.exit(main())
"""


def launch(*arguments, program=PROGRAM, cwd=None, **changes):
    environment = os.environ | {"DISPLAY": "", "WAYLAND_DISPLAY": ""} | changes
    return subprocess.run(
        [*program, *arguments],
        env=environment,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


def test_the_window_opens_before_the_runtime_loads_and_ends_cleanly():
    ended = launch(program=[sys.executable, "-c", QUITS_ONCE_STARTED])
    assert (ended.returncode, ended.stdout.strip()) == (0, "before the first frame:"), ended.stderr
    assert "Traceback" not in ended.stderr + (folders.log_dir() / "window.log").read_text("utf-8")
    assert (folders.config_dir() / "settings.json").exists() and not (
        folders.data_dir() / "window.lock"
    ).exists()


def test_a_second_launch_hands_its_model_to_the_first_window(qtbot, tmp_path):
    (tmp_path / "模型 é.gguf").touch()
    first, ended = SingleInstance(), []
    assert first.claim("")
    first.listen()
    second = threading.Thread(target=lambda: ended.append(launch("模型 é.gguf", cwd=tmp_path)))
    with qtbot.waitSignal(first.summoned, timeout=PATIENCE_SECONDS * 1000) as summons:
        second.start()
    qtbot.waitUntil(lambda: bool(ended), timeout=PATIENCE_SECONDS * 1000)
    first.release()
    first.deleteLater()
    assert Path(summons.args[0]).samefile(tmp_path / "模型 é.gguf") and ended[0].returncode == 0


def test_the_lock_of_a_killed_window_does_not_keep_the_next_one_shut(qapp):
    dies = "import os, radeonchat.ui.startup.single_instance as s\n"
    dies += "i = s.SingleInstance(); i.claim(''); os._exit(9)"
    assert launch(program=[sys.executable, "-c", dies]).returncode == 9
    assert (folders.data_dir() / "window.lock").exists()
    instance = SingleInstance()
    assert instance.claim("")
    instance.release()


def test_a_lock_left_by_an_earlier_process_with_the_same_id_does_not_keep_the_window_shut(qapp):
    earlier, lock = SingleInstance(), folders.data_dir() / "window.lock"
    assert earlier.claim("")
    written = lock.read_bytes()
    earlier.release()
    lock.write_bytes(written)
    os.utime(lock, LONG_AGO)
    instance = SingleInstance()
    assert instance.claim("")
    instance.release()


@linux_only
def test_a_window_that_has_long_been_open_keeps_its_lock(qapp, monkeypatch):
    monkeypatch.setattr("radeonchat.ui.startup.single_instance.PATIENCE_SECONDS", 0)
    first = SingleInstance()
    assert first.claim("")
    os.utime(folders.data_dir() / "window.lock", LONG_AGO)
    with pytest.raises(RadeonChatError, match="already running"):
        SingleInstance().claim("")
    first.release()


@linux_only
@pytest.mark.parametrize(
    ("arguments", "platform", "words"),
    [
        ((), "", "no display"),
        ((), "nonsense", "The window"),
        (("asc", "m.gguf"), "offscreen", "“asc” is no command"),
    ],
)
def test_a_failure_before_the_window_is_a_plain_message_and_a_log_line(arguments, platform, words):
    ended = launch(*arguments, QT_QPA_PLATFORM=platform)
    assert ended.returncode in (1, 2) and words in ended.stderr and "Traceback" not in ended.stderr
    assert words in (folders.log_dir() / "window.log").read_text("utf-8")


@pytest.mark.parametrize(
    ("release", "line"),
    [
        ({"ID": "linuxmint", "ID_LIKE": "ubuntu debian"}, "sudo apt install libegl1 libxcb-cursor0"),
        ({"ID": "fedora"}, "sudo dnf install libglvnd-egl xcb-util-cursor"),
        ({"ID": "cachyos", "ID_LIKE": "arch"}, "sudo pacman -S libglvnd xcb-util-cursor"),
        ({"ID": "nixos"}, "package manager."),
    ],
)
def test_missing_libraries_are_named_with_the_line_that_installs_them(monkeypatch, release, line):
    monkeypatch.setattr(
        system_libraries, "_loads", lambda name: name not in ("libEGL.so.1", "libxcb-cursor.so.0")
    )
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: release)
    finding = system_libraries.missing_libraries(x11=True)
    assert "libEGL.so.1, libxcb-cursor.so.0" in finding.title and finding.fix.endswith(line)


def test_the_packaged_app_does_not_ask_for_a_library_that_it_carries(monkeypatch):
    monkeypatch.setattr(system_libraries, "_loads", lambda name: name != "libxcb-cursor.so.0")
    monkeypatch.setattr(system_libraries, "is_frozen", lambda: True)
    assert system_libraries.missing_libraries(x11=True) is None
