"""Loads `radeonchat serve` with many clients, and checks for mixed or lost replies and for growing memory.

    python benchmarks/api_load.py MODEL [--clients 16] [--requests 1000]

It starts a server of its own on a free loopback port. A schema forces each reply to be its request's number.
Half of the requests stream, and one in ten hangs up in mid-reply. Then four clients have long replies
written at once, for the server's own cost of a token; a tiny model (tests/support/shapes.py) shows that best.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import psutil

MIB = 2**20
ROUNDS = 10
WRITERS, LONG_REPLY = 4, 800


def exchange(client: openai.OpenAI, number: int) -> str:
    leaves, streams = number % 10 == 0, number % 2 == 0
    wanted = [number] * 50 if leaves else number
    try:
        reply = client.chat.completions.create(
            model="",
            messages=[{"role": "user", "content": f"Say {number}."}],
            response_format={
                "type": "json_schema",
                "json_schema": {"name": "n", "schema": {"const": wanted}},
            },
            max_tokens=400,
            stream=streams,
        )
        if leaves:
            with reply:
                next(reply), next(reply)
            return "left"
        parts = [chunk.choices[0].delta for chunk in reply] if streams else [reply.choices[0].message]
    except openai.APIError as error:
        print(f"request {number}: {error}", file=sys.stderr)
        return "lost"
    return "right" if "".join(part.content or "" for part in parts).strip() == str(number) else "mixed"


def measure(url: str, server: psutil.Process, clients: int, requests: int) -> bool:
    http = httpx2.Client(timeout=600, trust_env=False)
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=http)
    outcomes: Counter[str] = Counter()
    started, cpu_before = time.perf_counter(), sum(server.cpu_times()[:2])
    print("requests  server MiB  worker MiB  threads")
    with ThreadPoolExecutor(clients) as pool:
        for turn in range(ROUNDS):
            numbers = range(turn * requests // ROUNDS, (turn + 1) * requests // ROUNDS)
            outcomes.update(pool.map(lambda number: exchange(client, number), numbers))
            ours = server.memory_info().rss / MIB
            workers = sum(child.memory_info().rss for child in server.children(recursive=True)) / MIB
            print(f"{numbers.stop:8}  {ours:10.1f}  {workers:10.1f}  {server.num_threads():7}", flush=True)
    cpu = (sum(server.cpu_times()[:2]) - cpu_before) / requests
    print(f"{dict(outcomes)} in {time.perf_counter() - started:.0f} s")
    print(f"server CPU per request, without the worker: {cpu * 1000:.1f} ms")
    trips = [http.get(f"{url}/health").elapsed.total_seconds() for _ in range(100)]
    print(f"/health, median: {statistics.median(trips) * 1000:.1f} ms")
    for streams in (False, True):
        measure_tokens(http, url, server, streams)
    return not (outcomes["lost"] or outcomes["mixed"])


def measure_tokens(http: httpx2.Client, url: str, server: psutil.Process, streams: bool) -> None:
    def tokens_written(number: int) -> int:
        question = {"role": "user", "content": f"Tell story number {number}, at length."}
        body = {"messages": [question], "max_tokens": LONG_REPLY, "temperature": 0, "stream": streams}
        text = http.post(f"{url}/v1/chat/completions", json=body).raise_for_status().text
        return int(re.findall(r'"predicted_n":(\d+)', text)[-1])

    started, cpu_before = time.perf_counter(), sum(server.cpu_times()[:2])
    with ThreadPoolExecutor(WRITERS) as pool:
        tokens = sum(pool.map(tokens_written, range(4 * WRITERS)))
    speed, cpu = tokens / (time.perf_counter() - started), (sum(server.cpu_times()[:2]) - cpu_before) / tokens
    print(
        f"{'streamed' if streams else 'whole'}: {speed:.0f} tokens/s, server CPU {cpu * 1e6:.0f} µs a token"
    )


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help="the path of a GGUF file")
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--requests", type=int, default=1000)
    options = parser.parse_args()
    command = [
        sys.executable,
        "-m",
        "radeonchat",
        "serve",
        options.model,
        "--port=0",
        "--context=8192",
        f"--parallel={WRITERS}",
        "--no-speculation",
        "--json",
    ]
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"RADEONCHAT_HOME": home, "RADEONCHAT_API_KEY": ""}
        with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
            try:
                url = json.loads(server.stdout.readline()).get("url")
                passed = url and measure(url, psutil.Process(server.pid), options.clients, options.requests)
            finally:
                server.terminate()
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
