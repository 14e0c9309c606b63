"""The cost of one slider step: a whole plan, with its marks and advice, after eight dry runs.

python -m benchmarks.planning
"""

import statistics
import sys
import timeit

from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.planning import DryRunResult, plan_model
from tests.support.planning import budget, model

TARGET_MS = 2
REPEATS = 5
CASES = [
    ("llama-8b-q8", [16]),
    ("llama-8b-q8", [7.5]),
    ("qwen3-30b-a3b", [7.5]),
    ("gemma3-12b", [8]),
    ("llama-70b", [16]),
    ("llama-70b", [24, 16]),
]


def step_ms(info, available, options, dry_runs):
    """The best of a few runs, so that other programs do not count."""
    return 1000 * min(
        timeit.repeat(lambda: plan_model(info, available, options, dry_runs), number=1, repeat=REPEATS)
    )


def as_dry_run(plan):
    caches = tuple(gpu.cache for gpu in plan.gpus)
    return DryRunResult(plan, caches, tuple(gpu.working for gpu in plan.gpus), plan.kv_bytes - sum(caches), 0)


def main():
    print(f"{'model':16}{'free GiB':10}{'steps':>6}{'median ms':>11}{'worst ms':>10}")
    worst = 0
    for name, free in CASES:
        info, available = model(name), budget(*free, ram_gib=32)
        steps = [LoadOptions(layers=layers) for layers in range(info.block_count + 2)]
        steps += [LoadOptions(context=context) for context in range(1024, info.trained_context + 1, 4096)]
        steps += [replace(step, layers=999) for step in steps if step.context]
        dry_runs = [as_dry_run(plan_model(info, available, step)) for step in steps[:: len(steps) // 8]]
        times = [step_ms(info, available, step, dry_runs) for step in steps]
        worst = max(worst, *times)
        cards = "+".join(map(str, free))
        print(f"{name:16}{cards:10}{len(steps):6}{statistics.median(times):11.2f}{max(times):10.2f}")
    return worst >= TARGET_MS


if __name__ == "__main__":
    sys.exit(main())
