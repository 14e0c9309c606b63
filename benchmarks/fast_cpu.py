"""What an engine without AVX gains from the shipped engine's CPU library.

python -m benchmarks.fast_cpu MODEL SHIPPED_ENGINE_FOLDER
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from radeonchat.engines.discovery import read_engine
from radeonchat.engines.launching.fast_cpu import with_fast_cpu
from tests.support.fake_engines import engine_without_avx

ROUNDS = 3
RATES = ("prompt_tokens_per_second", "tokens_per_second")
PROMPT = "The tide came in over the flats, and the birds rose. " * 20 + "Go on with this story."


def ask(model, folder):
    command = [sys.executable, "-m", "radeonchat", "ask", model, PROMPT, "--backend", "cpu", "--json"]
    command += ["--max-tokens", "48", "--temperature", "0", "--no-speculation"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"LLAMA_CPP_LIB_PATH": str(folder)}))


def main(model, shipped):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["RADEONCHAT_HOME"] = scratch
        slow = read_engine(engine_without_avx(Path(scratch, "slow"), Path(shipped)), "installed")
        swapped, _ = with_fast_cpu(slow, [read_engine(Path(shipped), "bundled")])
        rounds = [(ask(model, slow.folder), ask(model, swapped)) for _ in range(ROUNDS)]
    for rate in RATES:
        before, after = (statistics.median(pair[side][rate] for pair in rounds) for side in (0, 1))
        print(f"{rate}: {before:.1f} without AVX, {after:.1f} swapped, {after / before:.1f} times")


if __name__ == "__main__":
    main(*sys.argv[1:])
