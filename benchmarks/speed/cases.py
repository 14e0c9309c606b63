"""The comparisons. Each takes the command's options and prints its rows."""

import base64
import io
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from functools import partial

import numpy as np
from PIL import Image

from benchmarks.speed import client
from benchmarks.speed.ballast import leaving_free
from benchmarks.speed.client import ask, noise, reading, replies, together, warm, writing
from benchmarks.speed.contestants import flags_like, llama_bench, llama_server, ollama, our_plan, radeonchat
from benchmarks.speed.table import kept, row
from radeonchat.base.text import GIB
from tests.support.drafting import write_with_head
from tests.support.shapes import write_shape
from tests.support.vision import write_projector

GPU_THREADS = 4  # what the planner takes when the GPU does everything
DEEP = 12_000
SHORT_CONTEXT = 4096
TURNS = 3
THREE_IN_FOUR = 0.78  # the head's hit rate at which about so many drafts are kept
MTP = ("--spec-type", "draft-mtp", "--spec-draft-n-max", 3)


@contextmanager
def generated(options, name, write=write_shape):
    path = write(name, options.scratch / f"{name}.gguf")
    try:
        yield path
    finally:
        path.unlink()


def speeds(timed):
    return [reply.writing for reply in timed]


def whole(options):
    runs, case = options.runs, "8B Q4_0"

    def rates(url):
        return {
            "writing": writing(url, runs),
            "with a tool on offer": writing(url, runs, tools=[client.TOOL]),
            "reading": reading(url, runs),
            "four clients, in all": together(url, runs, 4),
        }

    def first_token(server):
        began = time.perf_counter()
        with server() as url:
            ask(url, client.story(0), tokens=1)
            return time.perf_counter() - began

    with generated(options, "llama-8b-q4") as model:
        app, peer = partial(radeonchat, model), partial(llama_server, options.peers, model, GPU_THREADS)
        with app() as url:
            ours = rates(url)
        tuned = (*flags_like(our_plan(model)), "--backend-sampling")
        for label, flags in {"llama-server": (), "given our settings": tuned}.items():
            with peer(*flags) as url:
                for name, theirs in rates(url).items():
                    row(f"{case}, {name}", ours[name], label, theirs)
        row(f"{case}, with a tool on offer", ours["with a tool on offer"], "our plain speed", ours["writing"])
        if options.baseline:
            with app(source=options.baseline) as url:
                row(f"{case}, writing", ours["writing"], "the baseline", writing(url, runs))
        starts = [[first_token(server) for _ in range(2)] for server in (app, peer)]
        row(f"{case}, start to first token", starts[0], "llama-server", starts[1], "s")


def hybrid(options):
    def waits(url):
        system = noise(4000, 0)
        return warm(
            options.runs, lambda run: ask(url, noise(40, run + 1), system=system, tokens=8).first_token
        )

    with generated(options, "qwen3.5-9b") as model:
        with radeonchat(model) as url:
            ours = waits(url)
        with llama_server(options.peers, model, GPU_THREADS) as url:
            row("Hybrid 9B, a new question under 4,000 tokens", ours, "llama-server", waits(url), "s")


def _drafting(options, case, model, *flags, with_peer=False):
    def greedy(url):
        return replies(url, options.runs, temperature=0, tokens=192)

    with radeonchat(model, *flags) as url:
        ours = greedy(url)
    with radeonchat(model, "--no-speculation") as url:
        row(f"{case}, {kept(ours)}", speeds(ours), "our plain speed", speeds(greedy(url)))
    if with_peer:
        with llama_server(options.peers, model, GPU_THREADS, *MTP) as url:
            theirs = greedy(url)
        row(f"{case}, {kept(ours)}", speeds(ours), f"llama-server with MTP, {kept(theirs)}", speeds(theirs))


def mtp(options):
    with generated(options, "qwen3.8-27b", partial(write_with_head, hit_rate=THREE_IN_FOUR)) as model:
        _drafting(options, "Hybrid 27B with MTP", model, with_peer=True)


def misses(options):
    with generated(options, "qwen3.8-27b", partial(write_with_head, hit_rate=0)) as model:
        _drafting(options, "Hybrid 27B with a useless head", model)


def draft(options):
    with generated(options, "llama-8b-q4") as model, generated(options, "llama-1b") as small:
        _drafting(options, "8B with a useless 1B draft model", model, "--draft", small)


def _split(options, name, case, free_gib, deep):
    """Ours and the peers take turns, since the speed of RAM drifts on a shared machine."""
    short = {"writing": partial(writing, runs=2, tokens=48), "reading": partial(reading, runs=2)}
    long = {f"writing at {DEEP:,} tokens": partial(writing, runs=2, system=noise(DEEP, 0), tokens=32)}
    every = short | long if deep else short
    with generated(options, name) as model, leaving_free(free_gib * GIB):
        plan = our_plan(model)
        print(case, plan, file=sys.stderr)
        server = partial(llama_server, options.peers, model, plan["threads"])
        contestants = {"ours": (partial(radeonchat, model), every), "llama-server": (server, every)}
        if options.baseline:
            contestants["the baseline"] = partial(radeonchat, model, source=options.baseline), short
        tuned = {"given our settings": (partial(server, *flags_like(plan)), long if deep else short)}
        samples = defaultdict(list)
        for who, (start, measures) in [*contestants.items(), *tuned.items(), *contestants.items()]:
            with start() as url:
                for measure, take in measures.items():
                    samples[who, measure] += take(url)
    for (who, measure), theirs in samples.items():
        if who != "ours":
            row(f"{case}, {measure}", samples["ours", measure], who, theirs)


def experts(options):
    _split(options, "qwen3-30b-a3b", "30B-A3B in 7.5 GiB", 7.5, deep=False)


def dense(options):
    _split(options, "mistral-24b", "24B in 11.5 GiB", 11.5, deep=True)


def _in_turns(measures):
    """Each one's samples. They take turns, since a shared processor drifts."""
    samples = {name: [] for name in measures}
    for _ in range(TURNS):
        for name, measure in measures.items():
            samples[name] += measure()
    return samples


def _served_writing(options, server, *arguments, **keywords):
    with server(*arguments, **keywords) as url:
        return writing(url, options.runs)


def prose(options):
    app = partial(_served_writing, options, radeonchat, options.real, context=SHORT_CONTEXT)
    rates = _in_turns({"ours": app, "plain": partial(app, "--no-speculation")})
    row(f"{options.real.stem}, free prose", rates["ours"], "our plain speed", rates["plain"])


def cpu(options):
    model, served = options.real, partial(_served_writing, options)
    threads = our_plan(model, SHORT_CONTEXT, "--layers", 0)["threads"]
    measures = {
        "ours": partial(served, radeonchat, model, "--backend", "cpu", context=SHORT_CONTEXT),
        "llama-bench": partial(llama_bench, options.peers, model, threads, options.runs),
    }
    if options.ollama:
        measures["Ollama"] = partial(served, ollama, options.ollama, model, threads)
    rates = _in_turns(measures)
    ours = rates.pop("ours")
    for peer, theirs in rates.items():
        row(f"CPU only, {model.stem}", ours, peer, theirs)


def picture(options):
    def wait(url, run):
        pixels = np.random.default_rng(run).integers(0, 256, (24, 32, 3), np.uint8)
        Image.fromarray(pixels).resize((1024, 768)).save(png := io.BytesIO(), "PNG")
        address = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        parts = [
            {"type": "image_url", "image_url": {"url": address}},
            {"type": "text", "text": "What is it?"},
        ]
        return ask(url, parts, tokens=1).first_token

    with generated(options, "qwen3.5-9b") as model:
        projector = write_projector("qwen", options.scratch / "mmproj-qwen3.5-9b.gguf", 4096, full_size=True)
        with radeonchat(model) as url:
            ours = warm(options.runs, partial(wait, url))
        with llama_server(options.peers, model, GPU_THREADS, "--mmproj", projector) as url:
            theirs = warm(options.runs, partial(wait, url))
        projector.unlink()
    row("Hybrid 9B, first token after a picture", ours, "llama-server", theirs, "s")


CASES = {
    case.__name__: case for case in (whole, hybrid, picture, mtp, misses, draft, experts, dense, prose, cpu)
}
