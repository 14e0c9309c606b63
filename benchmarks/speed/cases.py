"""The comparisons. Each takes the command's options and its generated models, and prints its rows."""

import base64
import io
import sys
import time
from collections import defaultdict
from contextlib import nullcontext
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.speed import client, models
from benchmarks.speed.ballast import leaving_free
from benchmarks.speed.client import ask, greedy_replies, noise, reading, together, warm, writing
from benchmarks.speed.contestants import flags_like, llama_bench, llama_server, ollama, our_plan, radeonchat
from benchmarks.speed.table import kept, row
from radeonchat.base.text import GIB
from tests.support.drafting import set_hit_rate
from tests.support.vision import write_projector

GPU_THREADS = 4  # what the planner takes when the GPU does everything
DEEP = 12_000
SHORT_CONTEXT = 4096
THREE_IN_FOUR = 0.72  # the 27B's head hits more often than it is set to, and keeps 78% of its drafts
MTP = ("--spec-type", "draft-mtp", "--spec-draft-n-max", 3)
TUNED = "given our settings"


def _in_turns(options, case, contestants):
    """Each is a way to start a server, and its measures. They take turns, since a shared machine drifts."""
    samples = defaultdict(list)
    for _ in range(options.turns):
        for who, (start, measures) in contestants.items():
            with start() as url:
                for measure, take in measures.items():
                    samples[who, measure] += take(url)
    for (who, measure), theirs in samples.items():
        if who != "ours":
            row(f"{case}, {measure}", samples["ours", measure], who, theirs)
    return samples


def whole(options, model):
    runs, case, with_tool = options.runs, "8B Q4_0", "with a tool on offer"
    plain = {"writing": partial(writing, runs=runs)}
    every = plain | {
        with_tool: partial(writing, runs=runs, tools=[client.TOOL]),
        "reading": partial(reading, runs=runs),
        "four clients, in all": partial(together, runs=runs, clients=4),
    }

    def first_token(server):
        began = time.perf_counter()
        with server() as url:
            ask(url, client.story(0), tokens=1)
            return time.perf_counter() - began

    app, peer = partial(radeonchat, model), partial(llama_server, options.peers, model, GPU_THREADS)
    tuned = partial(peer, *flags_like(our_plan(model)), "--backend-sampling")
    contestants = {"ours": (app, every), "llama-server": (peer, every), TUNED: (tuned, plain)}
    samples = _in_turns(options, case, contestants)
    row(f"{case}, {with_tool}", samples["ours", with_tool], "our plain speed", samples["ours", "writing"])
    starts = [[first_token(server) for _ in range(2)] for server in (app, peer)]
    row(f"{case}, start to first token", starts[0], "llama-server", starts[1], "s")


def hybrid(options, model):
    def waits(url):
        system = noise(4000, 0)
        return warm(
            options.runs, lambda run: ask(url, noise(40, run + 1), system=system, tokens=8).first_token
        )

    with radeonchat(model) as url:
        ours = waits(url)
    with llama_server(options.peers, model, GPU_THREADS) as url:
        row("Hybrid 9B, a new question under 4,000 tokens", ours, "llama-server", waits(url), "s")


def _greedy(options, server, *arguments):
    with server(*arguments) as url:
        return greedy_replies(url, options.runs)


def _drafting_row(case, ours, peer, theirs):
    row(f"{case}, {kept(ours)}", [r.writing for r in ours], peer, [r.writing for r in theirs])


def mtp(options, model):
    greedy = partial(_greedy, options)
    set_hit_rate(model, THREE_IN_FOUR)
    ours, plain = greedy(radeonchat, model), greedy(radeonchat, model, "--no-speculation")
    _drafting_row("Hybrid 27B with MTP", ours, "our plain speed", plain)
    theirs = greedy(llama_server, options.peers, model, GPU_THREADS, *MTP)
    _drafting_row("Hybrid 27B with MTP", ours, f"llama-server with MTP, {kept(theirs)}", theirs)
    set_hit_rate(model, 0)
    _drafting_row("Hybrid 27B with a useless head", greedy(radeonchat, model), "our plain speed", plain)


def draft(options, model, small):
    ours, plain = [], []
    for _ in range(options.turns):
        ours += _greedy(options, radeonchat, model, "--draft", small)
        plain += _greedy(options, radeonchat, model, "--no-speculation")
    _drafting_row("8B with a useless 1B draft model", ours, "our plain speed", plain)


def _split(options, model, case, free_gib, *, short, long):
    with leaving_free(free_gib * GIB):
        plan = our_plan(model)
        print(case, plan, file=sys.stderr)
        server = partial(llama_server, options.peers, model, plan["threads"])
        baseline = partial(radeonchat, model, source=options.baseline), short
        contestants = {"the baseline": baseline} if options.baseline else {}
        contestants["ours"] = partial(radeonchat, model), short | long
        contestants[TUNED] = partial(server, *flags_like(plan)), long or short
        contestants["llama-server"] = server, short | long
        _in_turns(options, case, contestants)


def experts(options, model):
    short = {
        "writing": partial(writing, runs=options.runs, tokens=48),
        "reading": partial(reading, runs=options.runs),
    }
    _split(options, model, "30B-A3B in 7.5 GiB", 7.5, short=short, long={})


def dense(options, model):
    write = partial(writing, runs=options.runs, tokens=32)
    long = {f"writing at {DEEP:,} tokens": partial(write, system=noise(DEEP, 0))}
    _split(options, model, "24B in 11.5 GiB", 11.5, short={"writing": write}, long=long)


def prose(options):
    app = partial(radeonchat, options.real, context=SHORT_CONTEXT)
    measures = {"free prose": partial(writing, runs=options.runs)}
    contestants = {"ours": (app, measures), "our plain speed": (partial(app, "--no-speculation"), measures)}
    _in_turns(options, options.real.stem, contestants)


def cpu(options):
    model, served = options.real, {"writing": partial(writing, runs=options.runs)}
    threads = our_plan(model, SHORT_CONTEXT, "--layers", 0)["threads"]
    timed_by_itself = {"writing": lambda _: llama_bench(options.peers, model, threads, options.runs)}
    contestants = {
        "ours": (partial(radeonchat, model, "--backend", "cpu", context=SHORT_CONTEXT), served),
        "llama-bench": (nullcontext, timed_by_itself),
    }
    if options.ollama:
        contestants["Ollama"] = partial(ollama, options.ollama, model, threads), served
    _in_turns(options, f"CPU only, {model.stem}", contestants)


def picture(options, model):
    def wait(url, run):
        pixels = np.random.default_rng(run).integers(0, 256, (24, 32, 3), np.uint8)
        Image.fromarray(pixels).resize((1024, 768)).save(png := io.BytesIO(), "PNG")
        address = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        parts = [
            {"type": "image_url", "image_url": {"url": address}},
            {"type": "text", "text": "What is it?"},
        ]
        return ask(url, parts, tokens=1).first_token

    projector = write_projector("qwen", model.with_name(f"mmproj-{model.name}"), 4096, full_size=True)
    try:
        with radeonchat(model) as url:
            ours = warm(options.runs, partial(wait, url))
        with llama_server(options.peers, model, GPU_THREADS, "--mmproj", projector) as url:
            theirs = warm(options.runs, partial(wait, url))
    finally:
        projector.unlink()  # other cases would load it with the model
    row("Hybrid 9B, first token after a picture", ours, "llama-server", theirs, "s")


# Each with the models that it is given.
CASES = {
    "whole": (whole, [models.DENSE_8B]),
    "hybrid": (hybrid, [models.HYBRID_9B]),
    "picture": (picture, [models.HYBRID_9B]),
    "mtp": (mtp, [models.HYBRID_27B]),
    "draft": (draft, [models.DENSE_8B, models.DENSE_1B]),
    "experts": (experts, [models.EXPERTS_30B]),
    "dense": (dense, [models.DENSE_24B]),
    "prose": (prose, []),
    "cpu": (cpu, []),
}
