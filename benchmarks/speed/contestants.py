"""RadeonChat and its peers, each reduced to lists of tokens per second. A first, cold run is left out."""

import json
import os
import random
import socket
import subprocess
import time
import urllib.request
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Delta, Message, Request
from radeonchat.runtime import Runtime

CONTEXT, READ, WRITTEN = 8192, 2048, 128
TEMPLATE_TOKENS, CACHED_TOKENS = 17, 6  # around a message in the generated models, and before it
STORY = "Write a long story about a lighthouse keeper and the winter that the sea froze."


class Rates(NamedTuple):
    reading: list[float]
    writing: list[float]


def noise(length, seed):
    """Text that takes one token a character in the generated models, and shares no prefix with another."""
    return "".join(random.Random(seed).choices("bcdfgjklmpquvwxyz", k=length))


@contextmanager
def app(model, **load_options):
    with closing(Runtime(SettingsStore(), interactive=False)) as runtime:
        runtime.load(model, LoadOptions(**{"context": CONTEXT} | load_options), strict=True).result()
        yield runtime


def timed_reply(runtime, request):
    """As the window sees it: the reply, seconds to its first token, and tokens a second after that."""
    arrivals = {}

    def note(event):
        if isinstance(event, Delta):
            arrivals.setdefault(event.tokens, time.perf_counter())

    began = time.perf_counter()
    reply = runtime.complete(request, note).result()
    assert reply.error is None, reply.error
    first, last = arrivals[min(arrivals)], arrivals[reply.tokens]
    return reply, first - began, (reply.tokens - 1) / (last - first) if reply.tokens > 1 else 0.0


def app_rates(runtime, runs, read=READ):
    rates = Rates([], [])
    for run in range(runs + 1):
        request = Request(
            (Message.of("user", noise(read - TEMPLATE_TOKENS + CACHED_TOKENS, run)),), max_tokens=1
        )
        reply, seconds, _ = timed_reply(runtime, request)
        rates.reading.append((reply.prompt_tokens - reply.cached_tokens) / seconds)
    for _ in range(runs + 1):
        # Random weights repeat themselves, which would flatter speculation.
        request = Request((Message.of("user", STORY),), max_tokens=WRITTEN + 1, speculation=False)
        rates.writing.append(timed_reply(runtime, request)[2])
    return Rates(rates.reading[1:], rates.writing[1:])


def llama_bench(folder, model, threads, runs, *flags, read=READ):
    command = [folder / "llama-bench", "-m", model, "-t", threads, "-p", read, "-n", WRITTEN, "-r", runs + 1]
    output = subprocess.run(
        [*map(str, command), "-o", "json", *flags], capture_output=True, check=True
    ).stdout
    return Rates(*(test["samples_ts"][1:] for test in json.loads(output)))


def llama_server(folder, model, threads, runs, *flags):
    """By the server's own timings, which leave out HTTP."""
    port = _free_port()
    command = [folder / "llama-server", "-m", model, "-t", threads, "-c", CONTEXT, "--port", port, *flags]
    with _serving(command, port, "/health") as post:

        def timings(prompt, tokens):
            return post("/completion", prompt=prompt, n_predict=tokens, ignore_eos=True)["timings"]

        reading = [timings(noise(READ, run), 1)["prompt_per_second"] for run in range(runs + 1)]
        written = [timings(STORY, WRITTEN + 1) for _ in range(runs + 1)]
    return Rates(reading[1:], [t["predicted_per_second"] for t in written[1:]])


def ollama(program, model, threads, runs, scratch):
    """Writing only, by Ollama's own timings."""
    port = _free_port()
    environment = os.environ | {
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "HOME": str(scratch),
        "OLLAMA_NO_CLOUD": "1",
    }
    (recipe := scratch / "Modelfile").write_text(f"FROM {model}\n")
    with _serving([program, "serve"], port, "/", environment) as post:
        subprocess.run(
            [program, "create", "peer", "-f", recipe], env=environment, capture_output=True, check=True
        )
        options = {"num_thread": threads, "num_ctx": CONTEXT, "num_predict": WRITTEN + 1}
        replies = [
            post("/api/generate", model="peer", prompt=STORY, stream=False, options=options)
            for _ in range(runs + 1)
        ]
    return Rates([], [reply["eval_count"] / reply["eval_duration"] * 1e9 for reply in replies[1:]])


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _serving(command, port, ready_path, environment=None):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(path, **body):
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", json.dumps(body).encode())
        with opener.open(request, timeout=600) as response:
            return json.load(response)

    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), env=environment, **quiet) as server:
        try:
            for _ in range(1500):
                with suppress(OSError), opener.open(f"http://127.0.0.1:{port}{ready_path}", timeout=5):
                    break
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} exited with {server.returncode}")
                time.sleep(0.2)
            yield post
        finally:
            server.terminate()
