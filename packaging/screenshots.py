"""Makes the README's pictures from the real window, with MODEL really loaded on this computer.

The conversations are examples, and their footers say so. The status chip, the memory bar and the graphs
show what the app measured.

Run: python packaging/screenshots.py MODEL.gguf [--backend cpu]    (needs no display)
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("QT_SCALE_FACTOR", "1.5")

from PySide6.QtCore import QEventLoop, QTimer
from PySide6.QtGui import QFont, QFontDatabase, QPainter
from PySide6.QtWidgets import QApplication

from radeonchat.base import folders
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Attachment, Chat, ChatMessage
from radeonchat.chat.store import Store
from radeonchat.runtime import Runtime
from radeonchat.ui import theme
from radeonchat.ui.transcript.highlight import highlights
from radeonchat.ui.window.main_window import MainWindow

IMAGES = Path(__file__).resolve().parent.parent / "docs" / "images"
SIZE = 1280, 810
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
    store, now = Store(folders.data_dir() / "chats.sqlite"), time.time()

    def put(chat: Chat, question: str, answer: str, *files: str) -> None:
        attachments = tuple(Attachment(name, "An example.") for name in files)
        store.put_message(chat.id, ChatMessage("question", "user", question, attachments=attachments))
        reply = ChatMessage(
            "reply", "assistant", answer, "An example.", parent="question", model="Example reply",
            finish_reason="stop",
        )  # fmt: skip
        store.put_message(chat.id, reply)
        store.put_chat(chat)

    with store.connection:
        chat = Chat("mortgage", "20 or 30 years?", updated=now, leaf="reply")
        put(chat, "We would borrow 250,000 at 4 %. Is 20 or 30 years the better deal?", MORTGAGE)
        chat = Chat("review", "Rows missing after upload", pinned=True, updated=now, leaf="reply")
        put(chat, "A few rows never reach the server. Why?", REVIEW, "upload.py", "server.log")
        for number, (title, days) in enumerate(OTHER_CHATS.items(), 1):
            put(
                Chat(str(number), title, updated=now - days * DAY - number, leaf="reply"),
                title,
                "An example.",
            )
    store.connection.close()


def wait_until(condition: Callable[[], object], at_least: float = 0) -> None:
    started = time.monotonic()
    while not condition() or time.monotonic() < started + at_least:
        if time.monotonic() > started + PATIENCE_SECONDS:
            sys.exit("The window did not get there in time.")
        loop = QEventLoop()
        QTimer.singleShot(100, loop.quit)
        loop.exec()


def capture(window: MainWindow, chat: str, path: Path) -> None:
    window.session.open(chat)
    wait_until(lambda: window.session.chat.id == chat, at_least=1)
    ready: list[object] = []
    highlights.order(window, [], ready.append)  # answered after the code and formulas that are under way
    wait_until(lambda: ready)
    wait_until(lambda: True, at_least=1)
    picture = window.grab()
    with QPainter(picture) as painter:  # an edge, for pages of the same colour
        painter.setPen(theme.colour("edge"))
        painter.drawRect(window.rect().toRectF().adjusted(0.5, 0.5, -0.5, -0.5))
    picture.save(str(path), quality=0)
    print(f"{path} ({path.stat().st_size // 1024} KiB)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("--backend", choices=["rocm", "vulkan", "cpu"])
    parser.add_argument("--into", type=Path, default=IMAGES)
    arguments = parser.parse_args()
    arguments.into.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as home:
        os.environ["RADEONCHAT_HOME"] = home
        write_examples()
        app = QApplication([])
        if QFontDatabase.hasFamily("Inter"):  # as on a desktop; a bare server has only DejaVu
            app.setFont(QFont("Inter", 10))
        theme.apply_theme(app, "light")
        settings = SettingsStore()
        runtime = Runtime(settings)
        window = MainWindow(lambda: runtime, settings)
        try:
            window.resize(*SIZE)
            window.show()
            window.start()
            loading = runtime.load(arguments.model, LoadOptions(backend=arguments.backend))
            wait_until(loading.done)
            loading.result()
            for finding in runtime.state.findings:  # the chip still says where the model runs
                runtime.dismiss(finding)
            capture(window, "mortgage", arguments.into / "chat-light.png")
            theme.apply_theme(app, "dark")
            window.commands.gpu_panel.trigger()
            wait_until(lambda: True, at_least=20)  # for the graphs
            capture(window, "review", arguments.into / "chat-dark.png")
            print(f"The status chip reads: {runtime.state.summary}")
        finally:
            window.shut_down()
            settings.flush()


if __name__ == "__main__":
    main()
