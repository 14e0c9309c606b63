"""Window start and idle memory, against an empty PySide6 window.

Run: python benchmarks/startup.py [--runs N], on a desktop or under xvfb-run. Each figure is the median of
alternating runs, after one that warms the caches. The first frame has the sidebar, header and composer; the
runtime and the last chat follow it, and are counted in "CPU until idle".
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import MIB
from radeonchat.chat import Chat, ChatMessage
from radeonchat.chat.storage.store import Store

# Both programs get this: it prints a line once the first window to be shown has been painted.
PROBE = """
import time
from PySide6.QtCore import QEvent, QObject, QTimer
from PySide6.QtWidgets import QApplication, QWidget

class Probe(QObject):
    def eventFilter(self, window, event):
        if event.type() == QEvent.Type.Paint:
            window.removeEventFilter(self)
            QTimer.singleShot(0, lambda: print(time.process_time(), flush=True))
        return False

def show(window, show=QWidget.show):
    QWidget.show = show
    window.installEventFilter(Probe(window))
    show(window)

QWidget.show = show
"""
EMPTY_WINDOW = (
    "app = QApplication([]); window = QWidget(); window.resize(1200, 800); window.show(); app.exec()"
)
RADEONCHAT = "from radeonchat.__main__ import main; main()"
REPLY = (
    "Here is **one way** to do it:\n\n```python\ndef add(a, b):\n    return a + b\n```\n\n- short\n- clear"
)
COLUMNS = ("first frame, ms", "its CPU, ms", "CPU until idle, ms", "idle memory, MiB")


def fill(home: Path) -> None:
    """200 chats of 20 messages, one of them open."""
    store = Store(home / "data" / "chats.sqlite")
    with store.connection:
        for chat in map(str, range(200)):
            store.put_chat(Chat(chat, f"Chat {chat}", updated=time.time(), leaf="a9"))
            for turn in range(10):
                parent = f"a{turn - 1}" if turn else None
                store.put_message(chat, ChatMessage(f"q{turn}", "user", "How do I add?", parent=parent))
                reply = ChatMessage(f"a{turn}", "assistant", REPLY, parent=f"q{turn}", finish_reason="stop")
                store.put_message(chat, reply)
    store.connection.close()
    settings = SettingsStore(home / "config" / "settings.json")
    settings.update(last_chat="0")
    settings.flush()


def measure(program: str, home: Path) -> tuple[float, ...]:
    # As in an installed program, modules are compiled only once.
    compiled = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(home.with_name("compiled"))}
    environment = os.environ | compiled | {"RADEONCHAT_HOME": str(home)}
    started = time.perf_counter()
    with psutil.Popen(
        [sys.executable, "-c", PROBE + program], env=environment, stdout=subprocess.PIPE
    ) as child:
        try:
            cpu_at_frame = float(child.stdout.readline())
            frame = time.perf_counter() - started
            before, cpu = -1.0, 0.0
            while cpu - before > 0.02:
                time.sleep(1)
                before, cpu = cpu, sum(child.cpu_times()[:2])
            memory = sum(process.memory_info().rss for process in (child, *child.children(recursive=True)))
        finally:
            child.kill()
    return frame * 1000, cpu_at_frame * 1000, cpu * 1000, memory / MIB


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    count = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        new, used = Path(folder, "new"), Path(folder, "used")
        fill(used)
        cases = {
            "empty window": (EMPTY_WINDOW, new),
            "no chats": (RADEONCHAT, new),
            "200 chats": (RADEONCHAT, used),
        }
        runs = [[measure(*case) for case in cases.values()] for _ in range(count + 1)][1:]
    medians = [list(map(statistics.median, zip(*case, strict=True))) for case in zip(*runs, strict=True)]
    print(" " * 14 + "".join(f"{column:>22}" for column in COLUMNS))
    for name, (*times, memory) in zip(cases, medians, strict=True):
        cells = [f"{value:.0f} ({value / base:.2f}x)" for value, base in zip(times, medians[0], strict=False)]
        cells.append(f"{memory:.0f} (+{memory - medians[0][-1]:.0f})")
        print(f"{name:14}" + "".join(f"{cell:>22}" for cell in cells))


if __name__ == "__main__":
    main()
