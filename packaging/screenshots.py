"""Makes the README's pictures from the real window, on a described Radeon RX 7600 XT. Linux only.

The card is the tests' stand-in, its sensors' readings are made up, the model has a real one's shape and
random weights, and the conversations are examples. The plan, the placement and the window are the app's own.

Run: python packaging/screenshots.py    (needs no display, the tests' Vulkan engine, and 10 GiB of RAM)
"""

import argparse
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_SCALE_FACTOR", "1.25")

from msgspec.structs import replace
from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QFont, QFontDatabase, QPainter
from PySide6.QtWidgets import QApplication

from radeonchat.app import App
from radeonchat.base import folders
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import GIB, MIB
from radeonchat.chat import Chat, ChatMessage
from radeonchat.chat.storage.store import Store
from radeonchat.documents import Attachment
from radeonchat.engines import store
from radeonchat.hardware import detect
from radeonchat.runtime import Runtime
from radeonchat.ui.look import theme
from radeonchat.ui.window.main_window import MainWindow
from tests.support import downloads
from tests.support.fake_engines import compile_stand_in, link_engine
from tests.support.machines import RX_7600_XT, device_folder, hold_memory, lay_out, write
from tests.support.running import workers
from tests.support.shapes import write_shape

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"
SIZE = 1400, 1040
MODEL_SHAPE, MODEL_FILE = "qwen3.5-9b", "Example-9B-Q4_0.gguf"
DESKTOP_VRAM = 9 * GIB // 10
PATIENCE_SECONDS = 600
DAY = 24 * 3600

MORTGAGE = r"""With a monthly rate $r = 0.04/12$ and $n$ payments, a loan $P$ costs this much a month:

$$M = P \, \frac{r (1+r)^n}{(1+r)^n - 1}$$

| Term | Each month | Interest in all |
| --- | ---: | ---: |
| 20 years | 1,514.95 | 113,588 |
| 30 years | 1,193.54 | 179,674 |

The shorter term costs 321 more a month and **saves about 66,000**. To try other offers:

```python
def payment(loan: float, yearly_rate: float, years: int) -> float:
    rate, months = yearly_rate / 12, years * 12
    return loan * rate / (1 - (1 + rate) ** -months)
```"""
REVIEW = """### The last batch is lost

`upload.py` sends a batch only once it is full, so up to 99 rows are left over at the end. \
`itertools.batched` also yields the short one:

```python
from itertools import batched

def upload(rows, size=100):
    for batch in batched(rows, size):  # the last may be shorter
        send(list(batch))
```

Two more things are worth a look:

1. **No timeout.** A stalled server hangs `send` for ever.
2. **Retries can duplicate rows.** Give each batch an id that the server can recognise."""
EARLY_PAYMENT = """Paying 200 more each month shortens the 30-year loan to

$$n = \\frac{-\\ln(1 - rP/M)}{\\ln(1+r)} \\approx 274 \\text{ months}$$

That is just under **23 years**, and it saves about 48,000 in interest. You can also stop in a lean month, \
which the 20-year loan does not allow."""
TEST = """Choose a number of rows that is not a multiple of the batch size:

```python
def test_the_short_last_batch_is_sent(sent):
    upload(range(250), size=100)
    assert [len(batch) for batch in sent] == [100, 100, 50]
```

It fails on the old code, which sends only the first two."""
OTHER_CHATS = {
    "Cover letter, second draft": 0,
    "Explain Rust lifetimes": 1,
    "A week in Lisbon by train": 1,
    "Summary of the lease": 3,
    "SQL for monthly totals": 4,
    "Sourdough schedule": 5,
    "Translate the invitation": 12,
    "Regex for ISO dates": 20,
}  # and their age in days


def write_examples() -> None:
    chats, now = Store(folders.data_dir() / "chats.sqlite"), time.time()

    def put(chat: Chat, *texts: str, files: tuple[str, ...] = ()) -> None:
        for number, text in enumerate(texts):
            fields = {"parent": str(number - 1) if number else None}
            if number % 2:
                fields |= {"model": "Example reply", "finish_reason": "stop"}
            elif not number:
                fields["attachments"] = tuple(Attachment(name, "An example.") for name in files)
            role = "assistant" if number % 2 else "user"
            chats.put_message(chat.id, ChatMessage(str(number), role, text, **fields))
        chats.put_chat(replace(chat, leaf=str(len(texts) - 1)))

    with chats.connection:
        loan = "We would borrow 250,000 at 4 %. Is 20 or 30 years the better deal?"
        more = "What if we take 30 years and pay 200 extra?"
        put(Chat("mortgage", "20 or 30 years?", updated=now), loan, MORTGAGE, more, EARLY_PAYMENT)
        chat = Chat("review", "Rows missing after upload", pinned=True, updated=now)
        rows = "A few rows never reach the server. Why?"
        put(chat, rows, REVIEW, "Write a test for that.", TEST, files=("upload.py", "server.log"))
        for number, (title, days) in enumerate(OTHER_CHATS.items(), 1):
            put(Chat(str(number), title, updated=now - days * DAY - number), title, "An example.")
    chats.connection.close()


def wait_until(condition: Callable[[], object], at_least: float = 0) -> None:
    started = time.monotonic()
    while not condition() or time.monotonic() < started + at_least:
        if time.monotonic() > started + PATIENCE_SECONDS:
            sys.exit("The window did not get there in time.")
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()


def report_readings(root: Path, runtime: Runtime) -> None:
    """Plays the driver: the memory that the engine really took, and a load that comes and goes."""
    state, card = runtime.state, device_folder(root, RX_7600_XT)
    loaded, ours = state.loaded, 0
    if loaded:
        ours = sum(buffers.total for buffers in loaded.placement.gpus.values()) + 90 * MIB
    elif state.phase in ("loading", "warming") and (plan := runtime.preview(state.options)):
        ours = plan.gpu_bytes
    for worker in workers() if ours else ():
        hold_memory(root, RX_7600_XT, worker.pid, vram=ours, evicted=0)
    load = max(0.04, min(0.96, 0.5 + math.sin(time.monotonic() / 4))) if loaded else 0.03
    write(card, "mem_info_vram_used", DESKTOP_VRAM + ours)
    write(card, "gpu_busy_percent", round(100 * load))
    write(card, "hwmon/hwmon4/temp1_input", round(48_000 + 14_000 * load))
    write(card, "hwmon/hwmon4/power1_average", round(12e6 + 150e6 * load))


@contextmanager
def described_window(home: Path) -> Iterator[MainWindow]:
    os.environ["RADEONCHAT_HOME"] = str(home)
    os.environ["VK_DRIVER_FILES"] = str(home / "no-driver.json")  # none of this computer's GPUs
    root = lay_out(home / "machine", RX_7600_XT)
    hold_memory(root, RX_7600_XT, 1001, vram=DESKTOP_VRAM // 3, name="gnome-shell")
    hold_memory(root, RX_7600_XT, 1002, vram=DESKTOP_VRAM * 2 // 3, name="firefox")
    engine = link_engine(store.engine_home("vulkan") / store.LIBRARY_FOLDER, downloads.built("vulkan-engine"))
    compile_stand_in(engine, downloads.engine_source(), "vulkan", detect(root).gpus[0])
    write_examples()
    qt = QApplication([])
    if QFontDatabase.hasFamily("Inter"):  # as on a desktop; a bare server has only DejaVu
        qt.setFont(QFont("Inter", 10))
    theme.apply_theme(qt, "light")
    app = App(SettingsStore(), lambda settings: Runtime(settings, lambda: detect(root), warm_shaders=False))
    window, driver = MainWindow(app), QTimer(interval=500)
    driver.timeout.connect(lambda: report_readings(root, app.runtime))
    try:
        window.resize(*SIZE)
        window.show()
        window.start()
        driver.start()
        yield window
    finally:
        driver.stop()
        window.shut_down()


def capture(window: MainWindow, chat: str, path: Path) -> None:
    window.session.open(chat)
    wait_until(lambda: window.session.chat.id == chat, at_least=30)  # for the formulas and the code's colours
    picture = window.grab()
    with QPainter(picture) as painter:  # an edge, for pages of the same colour
        painter.setPen(theme.colour("edge"))
        painter.drawRect(window.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5))
    picture.save(str(path), quality=0)
    print(f"{path} ({path.stat().st_size // 1024} KiB)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--into", type=Path, default=IMAGES)
    into = parser.parse_args().into
    into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home, described_window(Path(home)) as window:
        window.commands.gpu_panel.trigger()
        loading = window.app.runtime.load(write_shape(MODEL_SHAPE, Path(home, MODEL_FILE)))
        wait_until(loading.done)
        loading.result()
        wait_until(lambda: window.bridge.state.health == "good", at_least=30)  # the graphs hold a minute
        capture(window, "mortgage", into / "chat-light.png")
        theme.apply_theme(QApplication.instance(), "dark")
        capture(window, "review", into / "chat-dark.png")
        print(f"The status chip reads: {window.bridge.state.summary}")


if __name__ == "__main__":
    main()
