"""How often `explain` names the right cause, and its CPU time on a log of the largest size.

python benchmarks/explain [LOGS.txt]

The rules were not tuned to logs.txt. Once they have been, the figure needs a new set.
"""

import sys
import time
from pathlib import Path

from radeonchat.diagnosis import MAX_LOG_BYTES, explain_any_log


def score(path: Path) -> None:
    blocks = path.read_text("utf-8").split("\n== ")[1:]
    right = healthy = accused = called_healthy = 0
    for block in blocks:
        title, log = block.split("\n", 1)
        expected = title.partition(":")[0].split("|")
        found = explain_any_log(log)
        right += found.cause in expected
        healthy += "none" in expected
        if found.cause not in expected:
            accused += "none" in expected
            called_healthy += found.cause == "none"
            print(f"{title}\n    got {found.cause}: {found.detail[:120]}")
    print(f"Right on {right} of {len(blocks)} ({right / len(blocks):.0%}).")
    print(f"Healthy logs not called so: {accused} of {healthy}. Failures called healthy: {called_healthy}.")


def time_longest(path: Path) -> None:
    sample = path.read_text("utf-8")
    log = sample * (MAX_LOG_BYTES // len(sample.encode()))
    start = time.process_time()
    explain_any_log(log)
    print(f"A log of {MAX_LOG_BYTES >> 20} MiB took {time.process_time() - start:.1f} s of CPU time.")


if __name__ == "__main__":
    logs = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("logs.txt")
    score(logs)
    time_longest(logs)
