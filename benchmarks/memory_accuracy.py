"""Planned GPU memory against the driver's figure, and whether automatic plans survive a full context.

python -m benchmarks.memory_accuracy [--only PART ...] [--jobs N] [--free GIB ...] [--backend rocm]

Models are full-size shapes with zero weights, in sparse files. Plans use the header alone: no dry run, and no
overhead remembered for this machine.
"""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.text import GIB, MIB
from radeonchat.hardware import detect, read_once
from radeonchat.inference import Message, Reply, Request
from radeonchat.models import read_model
from radeonchat.planning import plan_model
from radeonchat.runtime.learned.machine_cache import MachineCache
from radeonchat.runtime.loading.attempt import load_spec
from radeonchat.runtime.loading.setups import EngineSetup, find_setups
from radeonchat.runtime.process.worker_process import WorkerProcess
from radeonchat.worker import protocol
from tests.support.shapes import write_shape
from tests.support.vision import picture, write_projector

ALL, SLOTS = 999, 4
# Shape, layers, context, cache type, layers whose experts are in RAM, flash attention.
CALIBRATION = [
    ("llama-8b-q8", ALL, 8192, "f16", 0, None),
    ("llama-8b-q8", ALL, 32768, "q8_0", 0, None),
    ("llama-8b-q8", 28, 8192, "q8_0", 0, None),
    ("llama-8b-q4", ALL, 16384, "q4_0", 0, None),
    ("llama-8b-q4", 17, 4096, "f16", 0, None),
    ("llama-8b-q4", ALL, 8192, "f16", 0, False),
    ("llama-1b", ALL, 65536, "f16", 0, None),
    ("llama-1b", 9, 8192, "q8_0", 0, None),
    ("gemma3-12b", ALL, 32768, "f16", 0, None),
    ("gemma3-12b", ALL, 8192, "q8_0", 0, None),
    ("gemma3-12b", 30, 4096, "f16", 0, None),
    ("qwen3-30b-a3b", ALL, 16384, "f16", 0, None),
    ("qwen3-30b-a3b", ALL, 8192, "q8_0", 31, None),
    ("qwen3-30b-a3b", 40, 4096, "f16", 0, None),
    ("granite4-3b", ALL, 16384, "f16", 0, None),
    ("granite4-3b", 25, 4096, "q8_0", 0, None),
    ("deepseek2-16b", ALL, 16384, "f16", 0, None),
    ("deepseek2-16b", ALL, 8192, "q8_0", 14, None),
    ("gemma4-e4b", ALL, 32768, "f16", 0, None),
    ("gemma4-e4b", ALL, 8192, "q8_0", 0, None),
    ("mla-5b", ALL, 4096, "f16", 0, None),
    ("mla-5b", ALL, 4096, "q8_0", 0, None),
    ("mla-5b", ALL, 4096, "q8_0", 8, None),
    ("mamba-1.4b", ALL, 2048, "f16", 0, None),
]
# No constant of the planner was fitted to a GPU measurement of these.
HELD_OUT = [
    ("qwen3-4b", ALL, 32768, "f16", 0, None),
    ("qwen3-4b", ALL, 16384, "q4_0", 0, None),
    ("qwen3-4b", 20, 4096, "q8_0", 0, None),
    ("phi4-14b", ALL, 16384, "f16", 0, None),
    ("phi4-14b", 30, 4096, "f16", 0, None),
    ("gemma2-9b", ALL, 8192, "f16", 0, None),
    ("gemma2-9b", 30, 8192, "q8_0", 0, None),
    ("gemma4-e2b", ALL, 8192, "f16", 0, None),
    ("gemma4-e2b", ALL, 8192, "q8_0", 0, None),
    ("gpt-oss-20b", ALL, 32768, "f16", 0, None),
    ("gpt-oss-20b", ALL, 8192, "q8_0", 12, None),
    ("gpt-oss-20b", ALL, 4096, "f16", 0, False),
    ("qwen3.5-9b", ALL, 32768, "f16", 0, None),
    ("qwen3.5-9b", ALL, 16384, "q8_0", 0, None),
    ("qwen3.5-9b", 22, 4096, "f16", 0, None),
]
# Shape and options, for what the planner adds by itself.
EXTRAS = [
    ("qwen3.8-27b", {"context": 16384}),
    ("qwen3.8-27b", {"context": 8192, "kv_type": "q8_0", "slots": 1}),
    ("mistral-24b", {"context": 16384, "kv_type": "q8_0", "cpu_ffn_layers": 12}),
    ("qwen3-30b-a3b", {"context": 8192, "cpu_expert_layers": 24, "expert_cache": True}),
]
PROJECTORS = [("qwen3.5-9b", "qwen"), ("gemma3-12b", "gemma"), ("gemma4-e4b", "gemma4")]
SURVIVORS = ["llama-8b-q8", "gemma3-12b", "qwen3-30b-a3b", "gpt-oss-20b", "qwen3.5-9b"]
BALLAST = "llama-8b-q4"
WRITTEN_TOKENS = 8
USABLE_SHARE = 0.9  # a driver takes a moment to free what an ended process held


def write_models(names, folder):
    names = sorted(set(names))
    with ProcessPoolExecutor() as pool:
        paths = pool.map(partial(write_shape, random=False), names, [folder / f"{n}.gguf" for n in names])
        return dict(zip(names, map(read_model, paths), strict=True))


def find_setup(backend):
    setup = next(find_setups(backend, detect(), None, False, MachineCache(), threading.Event()))
    if not isinstance(setup, EngineSetup):
        sys.exit(setup.message)
    gpu = replace(setup.budget.gpus[0], overhead_bytes=None)
    return replace(setup, targets=setup.targets[:1], budget=replace(setup.budget, gpus=(gpu,)))


@contextmanager
def loaded(setup, model, plan):
    environment, names = setup.narrowed(setup.targets)
    with WorkerProcess(environment) as worker:
        yield (
            worker,
            worker.call(protocol.Load(load_spec(model, plan, names)), protocol.Placement).gpus[names[0]],
        )


class Room:
    """Lets models run side by side only while their plans fit together."""

    def __init__(self, free_bytes):
        self._whole = self._free = int(free_bytes * USABLE_SHARE)
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, size):
        with self._changed:
            self._changed.wait_for(lambda: self._free >= min(size, self._whole))
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()


def drivers_figure(setup, pid):
    gpu = setup.targets[0].gpu
    if gpu and gpu.vendor == "amd":
        return read_once(gpu, detect(), pid).vram_ours
    listing = subprocess.check_output(["nvidia-smi", "-q", "-d", "PIDS"], text=True)
    return int(re.search(rf"Process ID +: {pid}\n.*?Used GPU Memory +: (\d+)", listing, re.S)[1]) * MIB


def measure(setup, name, model, plan):
    """Reads a short prompt and then one that fills the context, and writes after each."""
    began = time.monotonic()
    try:
        with loaded(setup, model, plan) as (worker, buffers):
            for length in (40, plan.context):
                worker.call(protocol.Measure(length, WRITTEN_TOKENS), protocol.Speed)
            used = drivers_figure(setup, worker.pid)
    except RadeonChatError as error:
        print(f"{name:15}FAILED: {error.finding.title}\n{error.finding.detail}", flush=True)
        return {"shape": name, "plan": plan, "error_mib": None}
    error_mib, buffers_mib = (plan.gpu_bytes - used) / MIB, (plan.gpus[0].buffers - buffers.total) / MIB
    print(
        f"{name:15}{plan.layers:6}{plan.cpu_expert_layers:8}{plan.context:8} {plan.kv_type:5}"
        f"{plan.gpu_bytes // MIB:8}{used // MIB:7}{error_mib:+7.0f}{buffers_mib:+11.0f}"
        f"{time.monotonic() - began:4.0f}",
        flush=True,
    )
    return {"shape": name, "plan": plan, "engine": buffers, "used": used, "error_mib": error_mib}


def measure_projector(setup, name, family, model):
    """What the driver counts more after a picture as large as the plan allows."""
    path = model.path.parent / family / "mmproj.gguf"
    path.parent.mkdir()
    write_projector(family, path, model.number("embedding_length"), full_size=True)
    model = replace(model, projector=read_model(path, "projector"))
    plan = plan_model(model, setup.budget, LoadOptions(context=8192))
    request = Request((Message("user", (picture(size=(2048, 1536)),)),), max_tokens=1)
    with loaded(setup, model, plan) as (worker, _):
        worker.call(protocol.Measure(plan.context, WRITTEN_TOKENS), protocol.Speed)
        before = drivers_figure(setup, worker.pid)
        try:
            worker.call(protocol.Complete(request), Reply)
        except RadeonChatError as error:
            if error.finding.cause != "wrong_results":  # which weights of zero give, once the picture is read
                raise
        used = drivers_figure(setup, worker.pid) - before
    error_mib = (plan.projector.bytes - used) / MIB
    print(
        f"{name:15}{'its projector':28}{plan.projector.bytes // MIB:8}{used // MIB:7}{error_mib:+7.0f}",
        flush=True,
    )
    return {"shape": name, "used": used, "error_mib": error_mib}


def projectors(arguments, models):
    setup = find_setup(arguments.backend)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(lambda case: measure_projector(setup, *case, models[case[0]]), PROJECTORS))
    summarise("Projectors", results)
    return results


def summarise(title, results):
    errors = [abs(result["error_mib"]) for result in results if result["error_mib"] is not None] or [
        float("nan")
    ]
    finished = sum(result["error_mib"] is not None for result in results)
    figures = f"median error {statistics.median(errors):.0f} MiB, worst {max(errors):.0f} MiB"
    print(f"{title}: {finished} of {len(results)} ran a full context; {figures}")


def accuracy(arguments, models):
    setup = find_setup(arguments.backend)

    fields = ("layers", "context", "kv_type", "cpu_expert_layers", "flash_attention")
    cases = [(name, dict(zip(fields, values, strict=True))) for name, *values in CALIBRATION + HELD_OUT]
    usual = {"slots": SLOTS, "threads": max(setup.budget.cpu_cores // arguments.jobs, 1)}
    room = Room(setup.budget.gpus[0].free_bytes)

    def run(case):
        name, options = case[0], LoadOptions(**usual | case[1])
        plan = plan_model(models[name], setup.budget, options)
        with room.taken(plan.gpu_bytes):
            return measure(setup, name, models[name], plan)

    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(run, cases + EXTRAS))
    summarise("Calibration shapes", results[: len(CALIBRATION)])
    summarise("Held-out shapes", results[len(CALIBRATION) : len(cases)])
    summarise("Drafters and splits", results[len(cases) :])
    summarise("All", results)
    return results


def ballast_plan(model, budget, size):
    """Another program's share of the GPU, played by a model with a very long context."""

    def plan(context):
        return plan_model(model, budget, LoadOptions(layers=ALL, context=context, kv_type="f16"))

    short, long = plan(8192), plan(16384)
    per_token = (long.gpu_bytes - short.gpu_bytes) / 8192
    return plan(max(8192 + int((size - short.gpu_bytes) / per_token) // 256 * 256, 256))


def survival(arguments, models):
    empty, results = find_setup(arguments.backend), []
    for free in arguments.free:
        size = empty.budget.gpus[0].free_bytes - free * GIB
        with loaded(empty, models[BALLAST], ballast_plan(models[BALLAST], empty.budget, size)):
            setup = find_setup(arguments.backend)
            print(f"{setup.budget.gpus[0].free_bytes // MIB} MiB free")
            for name in SURVIVORS:
                results.append(measure(setup, name, models[name], plan_model(models[name], setup.budget)))
    summarise("Automatic plans", results)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", nargs="+", choices=["accuracy", "projectors", "survival"])
    parser.add_argument("--backend", choices=["vulkan", "rocm"], default="vulkan")
    parser.add_argument("--jobs", type=int, default=1, help="the most models at once")
    parser.add_argument("--free", type=float, nargs="+", default=[4, 8, 16], metavar="GIB")
    parser.add_argument("--json", type=Path, metavar="FILE")
    arguments = parser.parse_args()
    print("shape          layers experts context cache planned driver  error of buffers   s")
    results = []
    with tempfile.TemporaryDirectory() as folder:
        models = write_models((case[0] for case in CALIBRATION + HELD_OUT + EXTRAS), Path(folder))
        for part in (accuracy, projectors, survival):
            if part.__name__ in (arguments.only or [part.__name__]):
                results += part(arguments, models)
    if arguments.json:
        arguments.json.write_text(json.dumps(msgspec.to_builtins(results, enc_hook=str)))
    return any(result["error_mib"] is None for result in results)


if __name__ == "__main__":
    sys.exit(main())
