"""Prints the speed table of docs/performance.md.

    python -m benchmarks.speed --peers FOLDER [--real MODEL.gguf] [--ollama PROGRAM] [CASE ...]

FOLDER holds llama-bench and llama-server, built from the engine's own source. The large models are generated,
with random weights, into --scratch (30 GB). The cases with 7.5 GiB free need PyTorch for the ballast.
"""

import argparse
import os
import statistics
import sys
import tempfile
from pathlib import Path

from msgspec.structs import replace

from benchmarks.speed.ballast import leaving_free
from benchmarks.speed.contestants import (
    STORY,
    app,
    app_rates,
    llama_bench,
    llama_server,
    noise,
    ollama,
    timed_reply,
)
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import GIB
from radeonchat.hardware import detect
from radeonchat.inference import Message, Request, Sampling
from radeonchat.runtime import current_budget
from tests.support.shapes import write_shape

SMALL_CARD = 7.5 * GIB
PASTED = """\
The harbour committee met on Tuesday evening to discuss the repairs to the north pier. The storm in \
January loosened eleven of the oak piles, and the surveyor believes that four more will need to be \
replaced before next winter. The treasurer reported that the reserve fund covers about two thirds of the \
cost. Members agreed to ask the county for the rest, and to raise the mooring fee by five percent if the \
request is refused. The ferry will use the south slip while the work goes on, which adds ten minutes to \
each crossing. Several fishermen asked that the ice house stay open at weekends during the repairs, and \
the chair promised to find a volunteer for the keys. The next meeting will be held in the school hall on \
the first Monday of the month."""


def row(case, ours, peer, theirs, unit="tok/s"):
    def spread(values):
        digits = 0 if statistics.median(values) >= 100 else 1 if unit == "tok/s" else 2
        return (
            f"{statistics.median(values):,.{digits}f} ({min(values):,.{digits}f}–{max(values):,.{digits}f})"
        )

    ratio = statistics.median(ours) / statistics.median(theirs)
    ratio = ratio if unit == "tok/s" else 1 / ratio
    print(f"| {case} | {spread(ours)} {unit} | {peer} | {spread(theirs)} | {ratio:.2f} |", flush=True)


def shape(options, name):
    path = options.scratch / f"{name}.gguf"
    return path if path.exists() else write_shape(name, path)


def our_rates(options, model, **load_options):
    with app(model, **load_options) as runtime:
        plan = runtime.state.loaded.plan
        print(
            f"{model.name}: {runtime.state.summary}; {replace(plan, gpus=(), cpu_tensors=())}",
            file=sys.stderr,
        )
        return app_rates(runtime, options.runs, read=512 if load_options else 2048), plan


def compare(case, ours, peer, theirs):
    if theirs.reading:
        row(f"{case}, reading", ours.reading, peer, theirs.reading)
    row(f"{case}, writing", ours.writing, peer, theirs.writing)


def whole(options):
    model = shape(options, "llama-8b-q4")
    ours, plan = our_rates(options, model)
    compare(
        "8B Q4_0 on the GPU",
        ours,
        "llama-bench",
        llama_bench(options.peers, model, plan.threads, options.runs),
    )
    compare(
        "8B Q4_0 on the GPU",
        ours,
        "llama-server",
        llama_server(options.peers, model, plan.threads, options.runs),
    )


def split(options, name, case):
    model = shape(options, name)
    with leaving_free(SMALL_CARD):
        ours, plan = our_rates(options, model)
        compare(case, ours, "llama-server", llama_server(options.peers, model, plan.threads, options.runs))
        flags = [
            "-ngl",
            plan.layers,
            "-ncmoe",
            plan.cpu_expert_layers,
            "-ub",
            plan.micro_batch,
            "--fit",
            "off",
        ]
        flags += [
            "-ctk",
            plan.kv_type,
            "-ctv",
            plan.kv_type,
            "-np",
            1,
            "--load-mode",
            "mmap" if plan.mmap else "none",
        ]
        tuned = llama_server(options.peers, model, plan.threads, options.runs, *flags)
        compare(case, ours, "llama-server, given our settings", tuned)


def experts(options):
    split(options, "qwen3-30b-a3b", "30B-A3B, 7.5 GiB free")


def dense(options):
    split(options, "llama-8b-q8", "8B Q8_0, 7.5 GiB free")


def resume(options):
    model, warm, cold = shape(options, "llama-8b-q8"), [], []
    opening = (Message.of("user", noise(7950, 0)),)
    with leaving_free(SMALL_CARD):
        with app(model) as runtime:
            reply = timed_reply(runtime, Request(opening, max_tokens=8, cache_key="chat"))[0]
        for run in range(2):
            messages = (
                *opening,
                Message.of("assistant", reply.text),
                Message.of("user", f"{run}: and then?"),
            )
            request = Request(messages, max_tokens=1, overflow="refuse")
            with app(model) as runtime:
                warm.append(timed_reply(runtime, replace(request, cache_key="chat"))[1])
                timed_reply(runtime, Request((Message.of("user", "Something else."),), max_tokens=1))
                cold.append(timed_reply(runtime, request)[1])
    row("8,000-token chat after a restart, first token", warm, "no cache", cold, "s")


def speculation(options):
    rewrite = f"Text:\n{PASTED}\n\nRepeat the text above word for word, changing Tuesday to Friday."
    with app(options.real) as runtime:
        where = runtime.state.loaded.backend
        for case, prompt, sampling in (
            ("Rewriting", rewrite, Sampling(temperature=0)),
            ("Free prose", STORY, Sampling()),
        ):
            rates = {True: [], False: []}
            for run in range(2 * options.runs + 1):
                for guess in rates:
                    request = Request(
                        (Message.of("user", prompt),),
                        sampling=replace(sampling, seed=run),
                        max_tokens=160,
                        speculation=guess,
                    )
                    rates[guess].append(timed_reply(runtime, request)[2])
            row(f"{case}, {options.real.stem}, {where}", rates[True][1:], "no speculation", rates[False][1:])


def cpu(options):
    for model in (options.real, shape(options, "llama-1b")):
        ours, plan = our_rates(options, model, backend="cpu")
        case = f"CPU only, {model.stem}"
        flags = ("-ngl", "0", "-dev", "none")
        compare(
            case,
            ours,
            "llama-bench",
            llama_bench(options.peers, model, plan.threads, options.runs, *flags, read=512),
        )
        if options.ollama:
            compare(
                case,
                ours,
                "Ollama",
                ollama(options.ollama, model, plan.threads, options.runs, options.scratch),
            )


CASES = {case.__name__: case for case in (whole, experts, dense, resume, speculation, cpu)}


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--peers", type=Path, required=True)
    parser.add_argument("--real", type=Path, help="a model with real weights, for speculation and cpu")
    parser.add_argument("--ollama", type=Path)
    parser.add_argument("--scratch", type=Path, default=Path(tempfile.gettempdir()) / "radeonchat-speed")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    os.environ["RADEONCHAT_HOME"] = str(options.scratch / "home")
    gpus, machine = current_budget(SettingsStore().current).gpus, detect()
    print(f"{gpus[0].name if gpus else 'No GPU'}; {machine.cpu_name}, {machine.cpu_cores} cores\n")
    print("| Case | RadeonChat | Peer | Its figure | Times as fast |\n| --- | --- | --- | --- | --- |")
    for name in options.cases or [
        name for name in CASES if options.real or name not in ("speculation", "cpu")
    ]:
        CASES[name](options)


if __name__ == "__main__":
    main()
