"""Scanning libraries of 50 and 500 models: the first time, again from the cache, and rating each row.

python benchmarks/library.py

Every model is a separate file with a header of Llama 3's size; 500 take 3 GiB of temporary space.
The files are in the page cache, so a first scan of a cold disk takes longer.
"""

import os
import shutil
import tempfile
import time
from pathlib import Path

from header import write_sample

from radeonchat.app.advice.recommend import library_fits
from radeonchat.base.settings import Settings
from radeonchat.base.text import GIB
from radeonchat.models import scan_library
from radeonchat.planning import Budget, GpuBudget

BUDGET = Budget((GpuBudget("gpu", "16 GiB card", 15 * GIB, 16 * GIB, "vulkan"),), 32 * GIB, 8)


def measure(sample: Path, home: Path, count: int) -> None:
    for name in ("HOME", "USERPROFILE", "RADEONCHAT_HOME"):
        os.environ[name] = str(home)
    for number in range(count):
        (folder := home / f"library/publisher-{number % 20}/repo-{number}").mkdir(parents=True)
        shutil.copy(sample, folder / f"model{number}-Q4_K_M.gguf")
    settings = Settings(model_folders=(str(home / "library"),))

    def report(what: str, work):
        wall, cpu = time.perf_counter(), time.process_time()
        result = work()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        print(f"{count:4} models, {what:12} {wall:7.3f} s ({cpu:.3f} s CPU)")
        assert len(result) >= count
        return result

    report("first scan", lambda: scan_library(settings))
    entries = report("cached scan", lambda: scan_library(settings))
    report("fit of each", lambda: library_fits(entries, BUDGET))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sample = write_sample(Path(scratch, "sample.gguf"))
        for count in (50, 500):
            measure(sample, Path(scratch, str(count)), count)
