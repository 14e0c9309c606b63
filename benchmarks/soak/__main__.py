"""Breaks the real app again and again, and checks that it recovers.

python -m benchmarks.soak [--faults 200] [--seed 1] [--lanes 4] [--only NUMBER...]
python -m benchmarks.soak --flat [--loads 100] [--messages 1000]

It needs Linux, util-linux, a C compiler, and the engine of `packaging/build_engine.py --for-tests`.
The seed fixes each fault, its variant, and the moment aimed at. The summary says where they landed.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

import psutil

from benchmarks.soak.app import App, Broken
from benchmarks.soak.computer import Computer
from benchmarks.soak.faults import FAULTS
from benchmarks.soak.flat import stays_flat
from benchmarks.soak.promises import PROMISES, check_all

_IN_NAMESPACE = "RADEONCHAT_SOAK_NAMESPACE"


class Outcome(NamedTuple):
    fault: str
    blow: str
    phase: str
    broken: str  # the promise, if one was
    cpu_seconds: float
    sent: int


def cpu_seconds():
    """Of this process and all its descendants, living or dead."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


@contextmanager
def installed(folder):
    with closing(Computer(folder)) as computer, closing(App(computer)) as app:
        yield app


def run_fault(app, seed, number, *, is_running):
    fault, random = FAULTS[number % len(FAULTS)], Random(f"{seed} {number}")
    began, cpu, sent = time.monotonic(), cpu_seconds(), len(app.sent)
    blow = phase = broken = detail = ""
    try:
        if not is_running:
            app.start()
            app.load(app.computer.model)
            check_all(app)
        blow, phase = fault(app, random)
        check_all(app)
    except Exception as error:
        broken = error.args[0] if isinstance(error, Broken) else "missed"
        logs = (app.errors, *app.computer.disk.glob("logs/*.log"))
        tails = [path.read_text(errors="replace")[-2000:] for path in logs]
        detail = "\n".join(["", traceback.format_exc(), str(app.seen), *tails])
        app.close()
        for path in logs:
            os.truncate(path, 0)
    took, cpu = time.monotonic() - began, cpu_seconds() - cpu
    line = f"{number:4} {fault.__name__:17}{blow:20}{phase:20}{took:6.1f} s, {cpu:4.1f} of CPU"
    print(f"{line}  {broken.upper() or 'ok'}{detail}", flush=True)
    return Outcome(fault.__name__, blow, phase, broken, cpu, len(app.sent) - sent)


def run_lane(seed, folder, numbers):
    outcomes = []
    with installed(folder) as app:
        for number in numbers:
            outcomes.append(run_fault(app, seed, number, is_running=outcomes and not outcomes[-1].broken))
    return outcomes


def soak(folder, options):
    numbers, count = list(options.only or range(options.faults)), options.lanes
    if not options.only:
        Random(options.seed).shuffle(numbers)  # so that any fault may follow any other
    folders, shares = [folder / str(n) for n in range(count)], [numbers[n::count] for n in range(count)]
    with ProcessPoolExecutor(count) as pool:
        lanes = pool.map(partial(run_lane, options.seed), folders, filter(None, shares))
        outcomes = [outcome for lane in lanes for outcome in lane]
    for fault in FAULTS:
        if own := [each for each in outcomes if each.fault == fault.__name__]:
            cpu = sum(each.cpu_seconds for each in own) / len(own)
            print(f"{fault.__name__}: {len(own)}, at {cpu:.1f} s of CPU each")
            for words in ([each.blow for each in own], [each.phase for each in own]):
                print("   ", ", ".join(f"{word} {n}" for word, n in Counter(words).most_common() if word))
    broken = Counter(outcome.broken for outcome in outcomes)
    print(f"Messages sent: {sum(outcome.sent for outcome in outcomes)}")
    print(f"Recovered from {broken['']} of {len(numbers)}.", {name: broken[name] for name in PROMISES})
    return broken[""] == len(numbers)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", type=int, nargs="+", help="repeat the faults with these numbers")
    parser.add_argument("--lanes", type=int, default=4, help="apps at once; most of a fault is waiting")
    parser.add_argument("--flat", action="store_true", help="watch memory and descriptors instead")
    parser.add_argument("--loads", type=int, default=100)
    parser.add_argument("--messages", type=int, default=1000)
    options = parser.parse_args()
    if _IN_NAMESPACE not in os.environ:
        # The small disks are then seen by no one else, and go when the run does.
        unshare = ["unshare", "--mount", *(["--map-root-user"] if os.getuid() else [])]
        os.execvpe(
            "unshare", [*unshare, sys.executable, *sys.orig_argv[1:]], os.environ | {_IN_NAMESPACE: "1"}
        )
    began = time.monotonic()
    with tempfile.TemporaryDirectory(prefix="soak-") as name:
        if options.flat:
            with installed(Path(name)) as app:
                passed = stays_flat(app, options.loads, options.messages)
        else:
            passed = soak(Path(name), options)
    print(f"{time.monotonic() - began:.0f} s, and {cpu_seconds():.0f} s of processor time")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
