"""Search over 100,000 messages, typed into the real window: how long results take, and how long typing waits.

Run: python benchmarks/search.py [--messages N]
"""

import argparse
import itertools
import os
import random
import statistics
import tempfile
import time

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from radeonchat.app import App
from radeonchat.base import folders
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.chat import Chat, ChatMessage
from radeonchat.chat.storage.store import Store
from radeonchat.ui.look import theme
from radeonchat.ui.window.main_window import MainWindow

MESSAGES_PER_CHAT = 50
KEY_INTERVAL_MS = 150  # slow enough that every key starts a search
QUERIES = {
    "a rare word": "okapi",
    "a word in nearly every message": "the",
    "two words": "the okapi",
    "one letter": "e",
    "two Chinese characters": "天气",
    "four Chinese characters": "北京天气",
    "no match": "xylophones",
}


def fill(count: int) -> None:
    """Invented words with the frequencies of a real language: 20 in a question, 150 in a reply."""
    draw = random.Random(0)
    words = ["the"] + [
        "".join(draw.choices("etaoinshrdlucmfwypvbg", k=draw.randint(2, 9))) for _ in range(30_000)
    ]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    store = Store(folders.data_dir() / "chats.sqlite")
    with store.connection:
        for number in range(count):
            chat, place = divmod(number, MESSAGES_PER_CHAT)
            text = " ".join(draw.choices(words, cum_weights=weights, k=150 if place % 2 else 20))
            text += " okapi" * (number % 5000 == 1) + " 今天北京天气很好" * (number % 500 == 1)
            parent = str(number - 1) if place else None
            role, ending = ("assistant", "stop") if place % 2 else ("user", None)
            store.put_message(
                str(chat), ChatMessage(str(number), role, text, parent=parent, finish_reason=ending)
            )
            if place == 0:
                store.put_chat(
                    Chat(str(chat), text[:40], updated=time.time() - 3600 * chat, leaf=str(number))
                )
    store.connection.close()


def wait(milliseconds: int) -> None:
    loop = QEventLoop()
    QTimer.singleShot(milliseconds, loop.quit)
    loop.exec()


def search_seconds(window: MainWindow, query: str) -> tuple[float, int]:
    loop, hits = QEventLoop(), []
    started = time.perf_counter()
    window.session.history.search(query, lambda found: (hits.extend(found), loop.quit()))
    loop.exec()
    return time.perf_counter() - started, len(hits)


def stalls_while_typing(window: MainWindow) -> list[float]:
    """The gaps between the ticks of a 1 ms timer."""
    ticks: list[float] = []
    timer = QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: ticks.append(time.perf_counter()))
    timer.start()
    for query in filter(str.isascii, QUERIES.values()):
        window.sidebar.search.clear()
        wait(KEY_INTERVAL_MS)
        for key in query:
            QTest.keyClicks(window.sidebar.search, key)
            wait(KEY_INTERVAL_MS)
        wait(1000)
    return [later - earlier for earlier, later in itertools.pairwise(ticks)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--messages", type=int, default=100_000)
    count = parser.parse_args().messages
    with tempfile.TemporaryDirectory() as home:
        os.environ["RADEONCHAT_HOME"] = home
        fill(count)
        size = (folders.data_dir() / "chats.sqlite").stat().st_size
        print(f"{count:,} messages, {format_bytes(size)} on disk")
        theme.apply_theme(QApplication([]))
        settings = SettingsStore()
        window = MainWindow(App(settings))
        window.show()
        window.start()
        wait(3000)
        for name, query in QUERIES.items():
            runs = [search_seconds(window, query) for _ in range(5)]
            median = statistics.median(seconds for seconds, _ in runs)
            print(f"{name:32} {median * 1000:6.0f} ms  {runs[0][1]:4} chats listed")
        stalls = stalls_while_typing(window)
        slow = statistics.quantiles(stalls, n=100)[98]
        print(
            f"stalls while typing: 99th percentile {slow * 1000:.1f} ms, longest {max(stalls) * 1000:.0f} ms"
        )
        window.shut_down()
        settings.flush()


if __name__ == "__main__":
    main()
