"""Starts RadeonChat and its peers. Each server is a context manager that gives its address."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress

from benchmarks.speed.client import WRITTEN, opener

CONTEXT = 16384
_PATIENCE_SECONDS = 300


@contextmanager
def radeonchat(model, *flags, context=CONTEXT, source=None):
    """`source` is the src folder of another version, which gets a home of its own."""
    environment = dict(os.environ)
    if source:
        environment["PYTHONPATH"] = os.pathsep.join([str(source), environment.get("PYTHONPATH", "")])
        environment["RADEONCHAT_HOME"] += "-baseline"
    command = [sys.executable, "-P", "-m", "radeonchat", "serve", model, "--port", 0, "--json"]
    with _running([*command, "--context", context, *flags], environment, subprocess.PIPE, None) as server:
        announced = ""
        for line in server.stdout:
            announced += line
            with suppress(ValueError):
                url = json.loads(announced)["url"]
                break
        yield url


@contextmanager
def llama_server(folder, model, threads, *flags, context=CONTEXT):
    port = _free_port()
    command = [folder / "llama-server", "-m", model, "-t", threads, "-c", context, "--port", port, *flags]
    with _running(command) as server:
        yield _once_ready(server, port, "/health")


@contextmanager
def ollama(program, model, threads):
    port = _free_port()
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | {"OLLAMA_HOST": f"127.0.0.1:{port}", "HOME": home, "OLLAMA_NO_CLOUD": "1"}
        with _running([program, "serve"], environment) as server:
            url = _once_ready(server, port, "/")
            with tempfile.NamedTemporaryFile("w", dir=home) as recipe:
                print(f"FROM {model}\nPARAMETER num_thread {threads}", file=recipe, flush=True)
                create = [program, "create", "peer", "-f", recipe.name]
                subprocess.run(create, env=environment, capture_output=True, check=True)
            yield url


def llama_bench(folder, model, threads, runs):
    """Writing on the CPU, by its own timings. It samples nothing."""
    command = [folder / "llama-bench", "-m", model, "-t", threads, "-p", 0, "-n", WRITTEN, "-r", runs + 1]
    output = subprocess.run(
        [*map(str, command), "-dev", "none", "-o", "json"], capture_output=True, check=True
    )
    return json.loads(output.stdout)[0]["samples_ts"][1:]


def our_plan(model, context=CONTEXT, *flags):
    command = [sys.executable, "-m", "radeonchat", "plan", model, "--context", context, "--json", *flags]
    return json.loads(subprocess.check_output(list(map(str, command))))


def flags_like(plan):
    """llama-server's options for a plan of ours."""
    flags = {
        "-ngl": plan["layers"] + plan["cpu_ffn_layers"],
        "-ncmoe": plan["cpu_expert_layers"],
        "-ncffn": plan["cpu_ffn_layers"],
        "--moe-cache-mib": plan["expert_cache_bytes"] // 2**20,
        "-ub": plan["micro_batch"],
        "-ctk": plan["kv_type"],
        "-ctv": plan["kv_type"],
        "-np": plan["slots"],
        "--fit": "off",
        "--load-mode": "mmap" if plan["mmap"] else "none",
    }
    return ["--kv-unified", *(word for flag, value in flags.items() if value for word in (flag, value))]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def _running(command, environment=None, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
    words = list(map(str, command))
    with subprocess.Popen(words, env=environment, stdout=stdout, stderr=stderr, text=True) as server:
        try:
            yield server
        finally:
            server.terminate()


def _once_ready(server, port, path):
    url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + _PATIENCE_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), opener.open(url + path, timeout=5):
            return url
        time.sleep(0.01)
    raise RuntimeError(f"{server.args[0]} did not start; its status is {server.returncode}")
