"""Breaks the real app again and again, and checks that it recovers. Linux only; needs util-linux.

python -m benchmarks.soak [--faults 200] [--seed 1] [--only NUMBER...]
python -m benchmarks.soak --flat [--loads 100] [--messages 1000]

The seed fixes each fault, its variant, and the moment aimed at. Where it lands depends on the machine.
"""

import argparse
import os
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path
from random import Random

from benchmarks.soak.app import App, Broken
from benchmarks.soak.faults import BASIC_FAULTS, reach_a_moment
from benchmarks.soak.feature_faults import FEATURE_FAULTS
from benchmarks.soak.flat import stays_flat
from tests.support.vision import write_seeing_model

FAULTS = (*BASIC_FAULTS, *FEATURE_FAULTS)
PROMISES = ("lost", "orphan", "hang", "traceback", "crash", "next message", "unexplained", "download")
_IN_NAMESPACE = "RADEONCHAT_SOAK_NAMESPACE"


def run_faults(app, seed, numbers):
    outcomes, healthy = [], False
    for number in numbers:
        fault, random = FAULTS[number % len(FAULTS)], Random(f"{seed} {number}")
        began, phase, broken, detail = time.monotonic(), "starting", "", ""
        try:
            if not healthy:
                app.start()
                app.check_next_message()
            phase = reach_a_moment(app, random)
            fault(app, random)
            app.check_next_message()
            app.check_nothing_lost()
            app.check_no_orphan()
            app.check_no_traceback()
        except Broken as error:
            broken = error.args[0]
            detail = f": {error.args[1]}\n{app.seen}\n{app.errors.read_text(errors='replace')[-3000:]}"
            app.errors.write_text("")
            app.clear_away()
        healthy = not broken
        took = time.monotonic() - began
        print(f"{number:3} {fault.__name__:17} {phase:9} {took:5.1f} s  {broken or 'ok'}{detail}", flush=True)
        outcomes.append((fault.__name__, phase, broken))
    return outcomes


def run_lane(folder, model, seed, numbers):
    with closing(App(folder, model)) as app:
        return run_faults(app, seed, numbers), len(app.sent)


def soak(folder, model, options):
    numbers, count = options.only or range(options.faults), options.lanes
    with ProcessPoolExecutor(count) as pool:
        started = [
            pool.submit(run_lane, folder / str(n), model, options.seed, numbers[n::count])
            for n in range(count)
        ]
        lanes = [lane.result() for lane in started]
    faults, phases, broken = map(
        Counter, zip(*(each for outcomes, _ in lanes for each in outcomes), strict=True)
    )
    print(f"Faults: {dict(faults)}\nStruck while: {dict(phases)}")
    print(f"Messages sent and found on the disk: {sum(sent for _, sent in lanes)}")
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
        model = write_seeing_model("qwen", Path(name) / "original")[0]
        if options.flat:
            with closing(App(Path(name) / "flat", model)) as app:
                passed = stays_flat(app, options.loads, options.messages)
        else:
            passed = soak(Path(name), model, options)
    cpu = sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(f"{time.monotonic() - began:.0f} s, and at least {cpu:.0f} s of processor time")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
