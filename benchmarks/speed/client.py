"""One HTTP client times every server alike, by when the text arrives."""

import json
import random
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from string import ascii_letters
from typing import NamedTuple

WRITTEN = 128
SUBJECTS = (
    "a lighthouse keeper",
    "a glacier",
    "two rival bakers",
    "a night train",
    "a lost map",
    "a beehive",
)
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
TOOL = {
    "type": "function",
    "function": {
        "name": "weather",
        "parameters": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
}

opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Timed(NamedTuple):
    first_token: float  # seconds from the request
    writing: float  # tokens a second after that
    reading: float  # prompt tokens that were not cached, a second
    tokens: int
    drafted: int
    accepted: int


def noise(length, seed):
    """Text that takes one token a character in the generated models, and shares no prefix with another."""
    return "".join(random.Random(seed).choices("bcdfgjklmpquvwxyz", k=length))


def story(run):
    return f"Write a long story about {SUBJECTS[run % len(SUBJECTS)]}. {noise(6, run)}"


def ask(url, content, *, system=None, opening=None, tokens=WRITTEN, **fields):
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": content}]
    messages += [{"role": "assistant", "content": opening}] * bool(opening)
    body = {"model": "peer", "messages": messages, "max_tokens": tokens, "stream": True}
    body |= {"stream_options": {"include_usage": True}} | SAMPLING | fields
    request = urllib.request.Request(
        f"{url}/v1/chat/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    began, first, usage, timings = time.perf_counter(), None, {}, {}
    with opener.open(request, timeout=300) as response:
        for line in response:
            if line.startswith(b"data: {"):
                last, chunk = time.perf_counter(), json.loads(line[6:])
                if "error" in chunk:
                    raise RuntimeError(chunk["error"])
                usage, timings = chunk.get("usage") or usage, chunk.get("timings") or timings
                deltas = [choice["delta"] for choice in chunk["choices"]]
                if first is None and any(d.get("content") or d.get("reasoning_content") for d in deltas):
                    first = last
    first, written = first or last, usage["completion_tokens"]
    read = usage["prompt_tokens"] - (usage.get("prompt_tokens_details") or {}).get("cached_tokens", 0)
    writing = (written - 1) / (last - first) if last > first else 0.0
    drafts = timings.get("draft_n", 0), timings.get("draft_n_accepted", 0)
    return Timed(first - began, writing, read / (first - began), written, *drafts)


def warm(runs, measure):
    """A first, cold run is left out."""
    return [measure(run) for run in range(runs + 1)][1:]


def greedy_replies(url, runs):
    """Each is begun differently: the model with a head goes on from its last token alone."""
    return warm(runs, lambda run: ask(url, story(run), opening=ascii_letters[run], temperature=0, tokens=192))


def writing(url, runs, **fields):
    return warm(runs, lambda run: ask(url, story(run), seed=run, **fields).writing)


def reading(url, runs, length=2048):
    return warm(runs, lambda run: ask(url, noise(length, run), tokens=1).reading)


def together(url, runs, clients):
    """Tokens a second of all clients, from the first request to the last token."""

    def measure(run):
        began = time.perf_counter()
        with ThreadPoolExecutor(clients) as pool:
            asked = pool.map(
                lambda client: ask(url, story(run * clients + client), tokens=256), range(clients)
            )
            return sum(timed.tokens for timed in asked) / (time.perf_counter() - began)

    return warm(runs, measure)
