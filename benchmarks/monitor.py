"""CPU time of the live readings, of detection and of explaining a long log.

    python benchmarks/monitor.py [--seconds 30] [--this-machine]

By default the GPU is a folder laid out like an RX 7600 XT with a loaded model, so the figures leave out
the time that a real driver takes to answer. --this-machine reads the real one.
"""

import argparse
import io
import os
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from PySide6.QtCore import QObject, QTimer, Signal
from PySide6.QtWidgets import QApplication

from radeonchat.diagnosis import explain, read_log
from radeonchat.hardware import Machine, Monitor, detect, preferred_gpu
from radeonchat.runtime import State
from radeonchat.ui.look import theme
from radeonchat.ui.panel.live import LivePanel
from tests.support import machines

OPEN_FILES = 24  # of a worker with a model


class PanelFeed(QObject):
    """What the panel needs of the runtime, with a monitor behind it and nothing else."""

    state_changed = Signal(object)
    reading = Signal(object)
    state = State()

    def __init__(self, machine: Machine) -> None:
        super().__init__()
        self.runtime = self
        self.monitor = Monitor(machine, self.reading.emit)
        self.set_readings_visible = self.monitor.set_visible


def laid_out(root: Path) -> Path:
    machines.lay_out(root, machines.RX_7600_XT)
    for descriptor in range(OPEN_FILES):
        machines.write(root, f"proc/{os.getpid()}/fdinfo/{descriptor}", "pos:\t0")
    machines.hold_memory(root, machines.RX_7600_XT, os.getpid(), vram=200 * machines.MIB, evicted=0)
    return root


def percent_of_a_core(app: QApplication, seconds: float) -> float:
    for duration in (2, seconds):  # the first round settles
        cpu, wall = time.process_time(), time.monotonic()
        QTimer.singleShot(round(duration * 1000), lambda: app.exit())
        app.exec()
    return 100 * (time.process_time() - cpu) / (time.monotonic() - wall)


def measure_readings(machine: Machine, seconds: float) -> None:
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    app = QApplication([])
    theme.apply_theme(app, "light")
    feed = PanelFeed(machine)
    panel = LivePanel(feed)
    panel.setFixedWidth(320)
    print(f"hidden, no model: {percent_of_a_core(app, seconds / 3):.2f}% of a core")
    feed.monitor.watch_all([preferred_gpu(machine)], [os.getpid()])
    print(f"hidden, a model:  {percent_of_a_core(app, seconds):.2f}% of a core")
    now = time.monotonic()
    for tile in panel.tiles.values():
        for age in range(60, 0, -1):  # full graphs cost the most to draw
            tile.graph.add(now - age, random.random(), None, None)
    panel.show()
    print(f"shown, a model:   {percent_of_a_core(app, seconds):.2f}% of a core")
    feed.monitor.close()


def measure_explain() -> None:
    half = "".join(
        f"slot update_slots: id 0 | task {n} | n_past = {n % 4096}, done\r\n" for n in range(220_000)
    )
    log = f"{half}ROCm error: out of memory\r\n{half}".encode("utf-16")
    start = time.process_time()
    cause = explain(read_log(io.BytesIO(log))).cause
    print(f"explain, {len(log) / 1e6:.0f} MB of UTF-16: {time.process_time() - start:.1f} s ({cause})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--this-machine", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = None if options.this_machine else laid_out(Path(folder))
        start = time.process_time()
        machine = detect(root)
        print(f"detection: {1000 * (time.process_time() - start):.0f} ms")
        measure_readings(machine, options.seconds)
    measure_explain()


if __name__ == "__main__":
    main()
