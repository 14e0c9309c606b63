"""The API on a free loopback port, over the real runtime or one whose replies a test writes."""

import base64
import io
import json
import threading
from contextlib import contextmanager
from functools import cached_property

import gguf
import httpx2
import openai
import psutil
from gguf.scripts.gguf_new_metadata import MetadataDetails, copy_with_new_metadata

from radeonchat.base.jobs import start_job
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.program import WORKER_FLAG
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import CallDelta, Delta, Message, Reply, Request, Sampling, Started
from radeonchat.runtime import Runtime
from radeonchat.server import ApiService

PATIENCE = 240
# SmolLM2's tokens that end a reply.
ENDLESS = {"0": -100, "2": -100, "4": -100}
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Oslo"]}}, "required": ["city"]}


def user(text):
    return [{"role": "user", "content": text}]


def picture_base64(colour="red", size=(32, 24), kind="PNG"):
    from PIL import Image

    Image.new("RGB", size, colour).save(file := io.BytesIO(), kind)
    return base64.b64encode(file.getvalue()).decode()


def events_of(response):
    """The JSON values of a stream, whether of server-sent events or of lines."""
    lines = (line.removeprefix("data: ") for line in response.text.splitlines())
    return [json.loads(line) for line in lines if line.startswith("{")]


def with_metadata(model, path, values):
    """A copy of a model's file, with these values in its header."""
    reader = gguf.GGUFReader(model)
    writer = gguf.GGUFWriter(path, reader.get_field("general.architecture").contents())
    kinds = {
        str: gguf.GGUFValueType.STRING,
        int: gguf.GGUFValueType.UINT32,
        float: gguf.GGUFValueType.FLOAT32,
    }
    details = {key: MetadataDetails(kinds[type(value)], value) for key, value in values.items()}
    copy_with_new_metadata(reader, writer, details, [])
    return path


def play(reply, on_event, size=3):
    """Sends the events that lead to a reply, a few characters at a time."""

    def pieces(text):
        return [text[start : start + size] for start in range(0, len(text), size)]

    deltas = [{"reasoning": piece} for piece in pieces(reply.reasoning)]
    deltas += [{"text": piece} for piece in pieces(reply.text)]
    for index, call in enumerate(reply.tool_calls):
        deltas.append({"calls": (CallDelta(index, call.id, call.name),)})
        deltas += [{"calls": (CallDelta(index, arguments=piece),)} for piece in pieces(call.arguments)]
    for tokens, fields in enumerate(deltas, 1):
        on_event(Delta(tokens=tokens, **fields))
    return reply


class ScriptedRuntime(Runtime):
    """The real runtime but for its replies. `script` is one, or makes one from `on_event` and `cancel`."""

    script = Reply("Hello.", "stop", prompt_tokens=20, cached_tokens=8, tokens=2)
    request = None  # the latest

    def complete(self, request, on_event=None, *, client="chat"):
        self.request, script = request, self.script

        def work(cancel):
            if callable(script):
                return script(on_event, cancel)
            on_event(Started(script.prompt_tokens, script.cached_tokens, ()))
            return play(script, on_event)

        return start_job(work)


class Api:
    def __init__(self, key="", runtime=Runtime):
        self._older_children, self._key = psutil.Process().children(), key or "none"
        self.settings = SettingsStore()
        self.runtime = runtime(self.settings, interactive=False)
        self.service = ApiService(self.runtime, self.settings)
        self.url = self.service.start(port=0, key=key)
        self.http = httpx2.Client(base_url=self.url, timeout=PATIENCE, trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=self._key, max_retries=0, http_client=self.http
        )

    @cached_property
    def anthropic(self):
        from anthropic import Anthropic

        return Anthropic(base_url=self.url, api_key=self._key, max_retries=0, http_client=self.http)

    @cached_property
    def ollama(self):
        from ollama import Client

        return Client(self.url, headers={"authorization": f"Bearer {self._key}"}, trust_env=False)

    @property
    def latest(self):
        return self.service.recent[0]

    def load(self, model, slots=1):
        options = LoadOptions(backend="cpu", context=2048, threads=1, slots=slots)
        self.runtime.load(model, options).result(PATIENCE)
        return self

    def select(self, model):
        self.runtime.select(model).result(PATIENCE)
        return self

    def chat(self, messages, **options):
        messages = user(messages) if isinstance(messages, str) else messages
        defaults = {"model": "any", "temperature": 0, "max_tokens": 12}
        return self.client.chat.completions.create(messages=messages, **defaults | options)

    def worker(self):
        children = (child for child in psutil.Process().children() if child not in self._older_children)
        return next(child for child in children if WORKER_FLAG in child.cmdline())

    @contextmanager
    def occupied(self):
        """The window's chat has SmolLM2's one slot, for as long as the block lasts."""
        begun, endless = (
            threading.Event(),
            Sampling(logit_bias=tuple((int(t), b) for t, b in ENDLESS.items())),
        )
        request = Request((Message.of("user", "Hi"),), sampling=endless, speculation=False)
        job = self.runtime.complete(request, lambda event: isinstance(event, Delta) and begun.set())
        try:
            assert begun.wait(PATIENCE)
            yield
        finally:
            job.cancel()
        job.result(PATIENCE)

    def close(self):
        self.http.close()
        self.service.stop()
        self.runtime.close()
