"""A chat of 5,000 messages in the real window: the cost of opening it, and stalls while a reply streams.

The database, session and window are the app's own; a thread that writes 200 tokens a second stands in for
the model. A stall is how long an event that arrives at any moment waits for the event loop.

Run: python benchmarks/transcript.py [--seconds N] [--table]    (set QT_QPA_PLATFORM to use a real display)
"""

import argparse
import gc
import itertools
import os
import statistics
import tempfile
import threading
import time
from collections.abc import Callable

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

from PySide6.QtCore import QEventLoop, Qt, QTimer
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from radeonchat.app import App
from radeonchat.base import folders
from radeonchat.base.jobs import Job
from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Chat, ChatMessage, Draft
from radeonchat.chat.storage.store import Store
from radeonchat.inference import Delta, Reply, Started
from radeonchat.runtime import Runtime
from radeonchat.ui.look import theme
from radeonchat.ui.window.main_window import MainWindow

SHORT, LONG = 50, 5_000
OPENINGS = 9
TOKENS_PER_SECOND = 200
CHARACTERS_PER_TOKEN = 4
TABLE_ROWS = 500
SECTION = r"""## Step NUMBER

A **running mean** needs no list: keep the count and the mean so far, and move the mean a little towards
each new value. After $n = NUMBER$ values the error is about $\sigma / \sqrt{n}$, which `statistics` confirms.

```python
def running_mean_NUMBER(values):
    mean = 0.0
    for count, value in enumerate(values, 1):
        mean += (value - mean) / count  # never overflows
        yield mean
```

| Method | Memory | Passes |
| --- | ---: | --- |
| Sum, then divide | NUMBER bytes | one |
| Running mean | 16 bytes | one, with a result at every step |

1. Start from zero, and read the values one at a time.
2. Stop whenever the answer is *good enough*.

"""


def section(number: int) -> str:
    return SECTION.replace("NUMBER", str(number))


def prose(seconds: int) -> str:
    characters = seconds * TOKENS_PER_SECOND * CHARACTERS_PER_TOKEN
    return "".join(map(section, range(10**6, 10**6 + characters // 400)))[:characters]


def table() -> str:
    rows = (f"| {n} | **Item {n * 7}** | {n * n:,} | in `bin{n % 9}` |\n" for n in range(TABLE_ROWS))
    return "| No. | Name | Price | Stock |\n| --- | --- | ---: | --- |\n" + "".join(rows)


class StreamingRuntime(Runtime):
    text = ""

    def complete(self, request, on_event=None, *, client="chat"):
        job, text = Job(), self.text
        tokens = len(text) // CHARACTERS_PER_TOKEN + 1

        def write() -> None:
            on_event(Started(100, 0, ()))
            started = time.perf_counter()
            for token in range(tokens):
                time.sleep(max(0, started + token / TOKENS_PER_SECOND - time.perf_counter()))
                start = token * CHARACTERS_PER_TOKEN
                on_event(Delta(text[start : start + CHARACTERS_PER_TOKEN], "", token + 1))
            job.finish(Reply(text, "stop", tokens=tokens))

        threading.Thread(target=write).start()
        return job


def fill() -> None:
    """A chat is opened once only, so that each opening reads the database and draws new text."""
    store, numbers = Store(folders.data_dir() / "chats.sqlite"), itertools.count()
    with store.connection:
        for size, copy in itertools.product((SHORT, LONG), range(OPENINGS)):
            chat = f"{size}-{copy}"
            for place in range(size):
                role, text = ("assistant", section(next(numbers))) if place % 2 else ("user", "And then?")
                parent, ending = str(place - 1) if place else None, "stop" if place % 2 else None
                store.put_message(
                    chat, ChatMessage(str(place), role, text, parent=parent, finish_reason=ending)
                )
            store.put_chat(Chat(chat, chat, leaf=str(size - 1)))
    store.connection.close()


def run_until(done: Callable[[], bool], each_tick: Callable[[], object] = lambda: None) -> None:
    loop, timer = QEventLoop(), QTimer(interval=1, timerType=Qt.TimerType.PreciseTimer)
    timer.timeout.connect(lambda: (each_tick(), done() and loop.quit()))
    timer.start()
    loop.exec()
    timer.stop()


def rest(seconds: float) -> None:
    end = time.perf_counter() + seconds
    run_until(lambda: time.perf_counter() > end)


def opening_seconds(window: MainWindow, chat: str) -> tuple[float, float]:
    """From the click until it is painted, by the clock and in processor time."""
    rest(1)
    clock, processor = time.perf_counter(), time.process_time()
    window.session.open(chat)
    run_until(lambda: window.session.chat.id == chat)
    window.repaint()
    return time.perf_counter() - clock, time.process_time() - processor


def stream(window: MainWindow, text: str, scroll: bool) -> list[tuple[float, float]]:
    """The gaps between the ticks of a 1 ms timer, by the clock and in the GUI thread's processor time."""
    ticks: list[tuple[float, float]] = []
    transcript, turns = window.view.transcript, itertools.count()

    def use() -> None:
        QTest.keyClicks(window.view.composer.box, "a ")
        if scroll:  # three seconds up through old messages, then one at the end
            transcript.scroll_by(-200) if next(turns) % 40 < 30 else transcript.scroll_to_end()

    StreamingRuntime.text = text
    user = QTimer(interval=100)
    user.timeout.connect(use)
    window.session.set_draft(Draft("Go on."))
    window.session.send()
    user.start()
    run_until(
        lambda: not window.session.busy, lambda: ticks.append((time.perf_counter(), time.thread_time()))
    )
    user.stop()
    return [(b[0] - a[0], b[1] - a[1]) for a, b in itertools.pairwise(ticks)]


def stalls(gaps: list[float]) -> str:
    # An event for each millisecond, so that a long gap counts as often as it would be met.
    waits = [gap * 1000 - arrival for gap in gaps for arrival in range(max(1, round(gap * 1000)))]
    return f"99th percentile {statistics.quantiles(waits, n=100)[98]:5.1f} ms, longest {max(waits):4.0f} ms"


def report_openings(window: MainWindow) -> None:
    runs = [[opening_seconds(window, f"{size}-{copy}") for size in (SHORT, LONG)] for copy in range(OPENINGS)]
    for column, name in enumerate(("clock", "processor")):
        short, long = (statistics.median(run[size][column] for run in runs) * 1000 for size in (0, 1))
        print(f"open, {name:9} {SHORT}: {short:.0f} ms  {LONG:,}: {long:.0f} ms  ratio {long / short:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=20, help="how long each reply of prose streams")
    parser.add_argument("--table", action="store_true", help="only stream the table, in a new chat")
    arguments = parser.parse_args()
    cases = [(f"a table of {TABLE_ROWS} rows while typing", table(), False)]
    with tempfile.TemporaryDirectory() as home:
        os.environ["RADEONCHAT_HOME"] = home
        if not arguments.table:
            fill()
        theme.apply_theme(QApplication([]))
        settings = SettingsStore()
        settings.update(model_titles=False)
        window = MainWindow(App(settings, StreamingRuntime))
        window.resize(1200, 800)
        window.show()
        window.start()
        rest(3)
        gc.freeze()  # as the app does once it has started
        if not arguments.table:
            report_openings(window)
            text = prose(arguments.seconds)
            cases[:0] = [("while typing", text, False), ("while typing and scrolling", text, True)]
        for name, text, scroll in cases:
            clock, processor = zip(*stream(window, text, scroll), strict=True)
            print(f"streaming {name}\n  clock      {stalls(clock)}\n  processor  {stalls(processor)}")
        window.shut_down()
        settings.flush()


if __name__ == "__main__":
    main()
