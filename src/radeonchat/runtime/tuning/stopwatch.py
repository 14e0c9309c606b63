"""Times one running model for the race. Writing is timed on a real text, which experts and drafters need."""

import statistics
import threading
from collections import defaultdict
from contextlib import closing

from radeonchat.base.findings import Cancelled
from radeonchat.hardware import Machine, Monitor, Reading
from radeonchat.inference import Delta, Reply, ReplyEvent, Request, Sampling
from radeonchat.runtime.loading.running import Running
from radeonchat.runtime.tuning.race import Sample
from radeonchat.worker.protocol import Complete, Measure, Speed

_OPENINGS = (
    "The history of the bicycle begins",
    "Here is how to bake a loaf of bread, step by step. First,",
    'def merge_sorted(left, right):\n    """Merges two sorted lists."""\n',
)
_WRITING_SECONDS = 2.5
_LONGEST_READING_SECONDS = 10
_POWER_INTERVAL = 0.2
_TOKENS_PER_FILLER_LINE = 16


def time_model(
    running: Running, machine: Machine, measure: Measure, depth: int, cancel: threading.Event
) -> list[Sample]:
    """Writing follows about `depth` tokens. The first run only compiles shaders and fills caches."""
    speeds = [running.worker.call(measure, Speed, cancel, stop_seconds=0) for _ in _OPENINGS]
    reading, writing = speeds[-1].prompt_tokens_per_second, speeds[-1].tokens_per_second
    tokens = min(measure.tokens, max(8, round(writing * _WRITING_SECONDS)))
    lines = int(min(depth, reading * _LONGEST_READING_SECONDS)) // _TOKENS_PER_FILLER_LINE
    filler = "".join(f"Note {line}: {line * 7919 % 1009} pages.\n" for line in range(lines))
    samples = []
    for speed, opening in zip(speeds, _OPENINGS, strict=True):
        request = Request(prompt=filler + opening, sampling=Sampling(seed=1), max_tokens=tokens)
        reply, watts = _write(running, machine, request, cancel)
        # A text that ends at once tells nothing.
        pace = reply.tokens_per_second if reply.tokens > tokens // 2 else 0
        samples.append(Sample(speed.prompt_tokens_per_second, pace or speed.tokens_per_second, watts))
    return samples[1:]


def _write(
    running: Running, machine: Machine, request: Request, cancel: threading.Event
) -> tuple[Reply, float | None]:
    drawn: defaultdict[str | None, list[float]] = defaultdict(list)

    def on_reading(reading: Reading) -> None:
        if reading.power_w:
            drawn[reading.pci].append(reading.power_w)

    def on_event(event: ReplyEvent) -> None:
        if isinstance(event, Delta):
            monitor.set_visible(bool(gpus))

    gpus = [target.gpu for target in running.targets if target.gpu]
    with closing(Monitor(machine, on_reading, _POWER_INTERVAL)) as monitor:
        monitor.watch_all(gpus, ())
        reply = running.worker.call(Complete(request), Reply, cancel, on_event, stop_seconds=0)
    if cancel.is_set():
        raise Cancelled
    return reply, sum(map(statistics.mean, drawn.values())) if gpus and len(drawn) == len(gpus) else None
