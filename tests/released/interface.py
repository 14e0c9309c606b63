"""Describes what scripts can rely on: options, the shape of each JSON answer, and the API's routes.

python -m tests.released.interface llama.gguf > tests/released/VERSION.json
"""

import json
import os
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from pathlib import Path

from tests.support.hub import LocalHub
from tests.support.machines import RX_7600_XT, lay_out

_LIST_OPTIONS = """
import click, json
from radeonchat.cli.main import radeonchat

def describe(command, name):
    for parameter in command.params:
        for word in parameter.opts + parameter.secondary_opts:
            yield f"{name} {word}"
            yield from (f"{name} {word} {choice}" for choice in getattr(parameter.type, "choices", ()))
    for inner in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from describe(command.get_command(None, inner), f"{name} {inner}")

print(json.dumps([line for line in describe(radeonchat, "radeonchat") if " -" in line]))
"""
_CHAT = {"model": "any", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2, "temperature": 0}
_REQUESTS = {
    "health": ("/health", None),
    "models": ("/v1/models", None),
    "model": ("/v1/models/llama", None),
    "chat": ("/v1/chat/completions", _CHAT),
    "stream": ("/v1/chat/completions", _CHAT | {"stream": True, "stream_options": {"include_usage": True}}),
    "completion": ("/v1/completions", {"model": "any", "prompt": "Hi", "max_tokens": 2, "temperature": 0}),
    "refusal": ("/v1/chat/completions", {"messages": []}),
    "unknown": ("/v1/nothing", None),
}


def keys_of(value, place):
    """Like "plan.gpus[].id: str". A null says only that the key is there."""
    if isinstance(value, dict):
        return {
            line
            for key, item in value.items()
            for line in {f"{place}.{key}", *keys_of(item, f"{place}.{key}")}
        }
    if isinstance(value, list):
        return {line for item in value for line in keys_of(item, f"{place}[]")}
    kind = "number" if type(value) in (int, float) else type(value).__name__
    return set() if value is None else {f"{place}: {kind}"}


def describe(model, folder):
    hub, root, program = (
        LocalHub(),
        lay_out(folder / "root", RX_7600_XT),
        [sys.executable, "-P", "-m", "radeonchat"],
    )
    hub.add("a/b", {"b-F16.gguf": model})
    environment = os.environ | {
        "RADEONCHAT_HOME": str(folder / "home"),
        "HF_ENDPOINT": hub.url,
        "NO_PROXY": "127.0.0.1",
    }
    commands = {
        "ask": ["ask", model, "Hi", "--max-tokens", 2, "--backend", "cpu"],
        "bench": ["bench", model],
        "doctor": ["doctor", "--sysroot", root],
        "engines": ["engines", "list"],
        "error": ["plan", folder / "absent.gguf"],
        "explain": ["explain", "-"],
        "plan": ["plan", model, "--vram", 8192, "--context", 9000],
        "pull": ["pull", "a/b"],
        "quantisations": ["pull", "a/b", "--list"],
        "models": ["models"],
        "search": ["models", "--search", "b"],
    }
    found = set(json.loads(subprocess.check_output([sys.executable, "-P", "-c", _LIST_OPTIONS])))
    for name, words in commands.items():
        command = [*program, *map(str, words), "--json"]
        done = subprocess.run(
            command, input=b"ROCm error: out of memory", capture_output=True, env=environment
        )
        found |= {f"{name} exits with {done.returncode}", *keys_of(json.loads(done.stdout), name)}
    hub.close()
    command = [*program, "serve", str(model), "--port", "0", "--backend", "cpu", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        try:
            announced = json.loads(server.stdout.readline())
            return found | keys_of(announced, "serve") | set(_routes(announced["url"]))
        finally:
            server.terminate()


def _routes(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for name, (path, body) in _REQUESTS.items():
        request = urllib.request.Request(
            url + path, body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        try:
            response = opener.open(request)
        except urllib.error.HTTPError as error:
            response = error
        with response:
            lines = [line.removeprefix(b"data: ") for line in response]
        yield f"api.{name} answers {response.status}"
        for line in lines:
            if line.startswith(b"{"):
                yield from keys_of(json.loads(line), f"api.{name}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(sorted(describe(Path(sys.argv[1]), Path(scratch))), indent=0))
