"""Prints the speed table of docs/performance.md.

    python -m benchmarks.speed --peers FOLDER CASE ...

FOLDER holds llama-bench and llama-server, built from the engine's own source. The large models are generated,
with random weights, into --scratch (57 GB for all), and kept. `experts` and `dense` need PyTorch.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks.speed import models
from benchmarks.speed.cases import CASES
from benchmarks.speed.table import HEADING
from radeonchat.hardware import detect


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="+", choices=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--baseline", type=Path, help="the src folder of an earlier version, to compare with")
    parser.add_argument("--real", type=Path, help="a model with real weights, for prose and cpu")
    parser.add_argument("--ollama", type=Path)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "radeonchat-speed")
    parser.add_argument("--runs", type=int, default=3, help="warm samples from each start of a server")
    parser.add_argument("--turns", type=int, default=3, help="starts of each server, where they take turns")
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    os.environ["RADEONCHAT_HOME"] = str(options.scratch / "home")
    models.generate(options.scratch, {model for name in options.cases for model in CASES[name][1]})
    machine = detect()
    print(f"{machine.cpu_name}, {machine.cpu_cores} cores\n\n{HEADING}", flush=True)
    failed = False
    for name in options.cases:
        began, (case, given) = time.monotonic(), CASES[name]
        try:
            case(options, *(models.path_of(options.scratch, model) for model in given))
        except Exception:  # the other cases are still worth their time
            traceback.print_exc()
            failed = True
        print(f"{name} took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return failed


if __name__ == "__main__":
    sys.exit(main())
