"""Describes what scripts can rely on: commands, options, the shape of each JSON answer, routes and causes.

python -m tests.released.interface llama.gguf > tests/released/VERSION.json
"""

import json
import os
import subprocess
import sys
import tempfile
import tomllib
import urllib.error
import urllib.request
from pathlib import Path

import radeonchat
from tests.support.fake_engines import engine_files, make_wheel
from tests.support.hub import LocalHub
from tests.support.machines import RX_7600_XT, lay_out

_LIST_OPTIONS = """
import click, json
from radeonchat.cli.main import radeonchat

def describe(command, name):
    yield name
    yield f"{name} has {sum(isinstance(each, click.Argument) for each in command.params)} arguments"
    for parameter in command.params:
        is_option = isinstance(parameter, click.Option)
        for word in parameter.opts + parameter.secondary_opts if is_option else ["ARGUMENT"]:
            yield f"{name} {word}"
            yield from (f"{name} {word} {choice}" for choice in getattr(parameter.type, "choices", ()))
    for inner in command.list_commands(None) if isinstance(command, click.Group) else ():
        yield from describe(command.get_command(None, inner), f"{name} {inner}")

print(json.dumps(list(describe(radeonchat, "radeonchat"))))
"""
_CHAT = {"model": "any", "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 2, "temperature": 0}
_EVERY_PARAMETER = _CHAT | {
    "max_completion_tokens": 2, "stop": ["x"], "seed": 1, "top_p": 0.9, "top_k": -1, "min_p": 0.1,
    "repeat_penalty": 1.1, "repetition_penalty": 1.1, "presence_penalty": 0.1, "frequency_penalty": 0.1,
    "logit_bias": {"5": 1}, "response_format": {"type": "json_object"}, "parallel_tool_calls": False,
    "reasoning_effort": "low", "chat_template_kwargs": {"enable_thinking": False},
    "user": "u", "metadata": {}, "store": False, "service_tier": "auto", "safety_identifier": "s",
    "prediction": {}, "prompt_cache_key": "k", "prompt_cache_retention": "24h", "cache_prompt": True,
    "keep_alive": 5, "n": 1, "best_of": 1, "logprobs": False, "top_logprobs": 0, "suffix": "",
    "modalities": ["text"], "verbosity": "medium", "functions": [], "function_call": "none", "typical_p": 1,
    "mirostat": 0,
}  # fmt: skip
_TOOL = {
    "type": "function",
    "function": {
        "name": "f",
        "parameters": {"type": "object", "properties": {}, "additionalProperties": False},
    },
}
_CALL = _CHAT | {"tools": [_TOOL], "tool_choice": _TOOL, "parallel_tool_calls": False, "max_tokens": 200}
_TEXT = {"model": "any", "prompt": "Hi", "max_tokens": 2, "temperature": 0}
_REQUESTS = {
    "health": ("/v1/health", None),
    "models": ("/v1/models", None),
    "model": ("/v1/models/llama", None),
    "chat": ("/v1/chat/completions", _CHAT),
    "stream": ("/v1/chat/completions", _CHAT | {"stream": True, "stream_options": {"include_usage": True}}),
    "every parameter": ("/v1/chat/completions", _EVERY_PARAMETER),
    "call": ("/v1/chat/completions", _CALL),
    "streamed call": ("/v1/chat/completions", _CALL | {"stream": True}),
    "completion": ("/v1/completions", _TEXT),
    "streamed completion": ("/v1/completions", _TEXT | {"stream": True, "echo": True}),
    "unsupported": ("/v1/completions", _TEXT | {"n": 2}),
    "too long": ("/v1/completions", _TEXT | {"prompt": "Hi " * 3000}),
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
    wheel = make_wheel(folder, engine_files("vulkan"))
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
        "inspect": ["engines", "inspect", wheel],
        "remove": ["engines", "remove", "rocm"],
        "error": ["plan", folder / "absent.gguf"],
        "explain": ["explain", "-"],
        "plan": ["plan", model, "--vram", 8192, "--context", 9000],
        "pull": ["pull", "a/b"],
        "quantisations": ["pull", "a/b", "--list"],
        "models": ["models"],
        "search": ["models", "--search", "b"],
        "usage": ["ask"],
        "install": ["engines", "install", "vulkan", "--from", wheel],
    }
    found = set(json.loads(subprocess.check_output([sys.executable, "-P", "-c", _LIST_OPTIONS])))
    for name, words in commands.items():
        command = [*program, *map(str, words), "--json"]
        done = subprocess.run(
            command, input=b"ROCm error: out of memory", capture_output=True, env=environment
        )
        found |= {f"{name} exits with {done.returncode}", *keys_of(json.loads(done.stdout), name)}
    hub.close()
    environment["RADEONCHAT_HOME"] = str(folder / "second home")
    command = [
        *program,
        "serve",
        str(model),
        "--port",
        "0",
        "--backend",
        "cpu",
        "--context",
        "2048",
        "--json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as server:
        try:
            announced = json.loads(server.stdout.readline())
            return found | keys_of(announced, "serve") | set(_routes(announced["url"])) | _causes()
        finally:
            server.terminate()


def _causes():
    listed = tomllib.loads((Path(radeonchat.__file__).parent / "diagnosis/causes.toml").read_text("utf-8"))
    return {f"cause {cause}" for cause in (*listed.pop("worded_in_code", ()), *listed)}


def _routes(url):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    bare = {f"{name} without /v1": (path[3:], body) for name, (path, body) in _REQUESTS.items()}
    for name, (path, body) in (_REQUESTS | bare).items():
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
            if line.startswith(b"{") and name not in (*bare, "every parameter"):
                yield from keys_of(answer := json.loads(line), f"api.{name}")
                if "error" in answer:
                    yield f"api.{name} has the code {answer['error']['code']}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(sorted(describe(Path(sys.argv[1]), Path(scratch))), indent=0))
