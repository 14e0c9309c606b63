"""A real runtime behind the API on a free loopback port."""

import threading
import time
from contextlib import contextmanager

import httpx2
import openai
import psutil

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.program import WORKER_FLAG
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import Message, Request
from radeonchat.runtime import Runtime
from radeonchat.server import ApiService

PATIENCE = 240
# SmolLM2's tokens that end a reply.
ENDLESS = {"0": -100, "2": -100, "4": -100}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return result


def user(text):
    return [{"role": "user", "content": text}]


class Api:
    def __init__(self, key=""):
        self._older_children = psutil.Process().children()
        self.settings = SettingsStore()
        self.runtime = Runtime(self.settings, interactive=False)
        self.service = ApiService(self.runtime, self.settings)
        url = self.service.start(port=0, key=key)
        self.http = httpx2.Client(base_url=url, timeout=PATIENCE, trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"{url}/v1", api_key=key or "none", max_retries=0, http_client=self.http
        )

    def load(self, model):
        self.runtime.load(model, LoadOptions(backend="cpu", context=2048, threads=1)).result(PATIENCE)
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
        """The window's chat has the model, for as long as the block lasts."""
        begun, release = threading.Event(), threading.Event()
        request = Request((Message.of("user", "Hi"),), max_tokens=1)
        job = self.runtime.complete(request, lambda event: (begun.set(), release.wait(PATIENCE)))
        try:
            assert begun.wait(PATIENCE)
            yield
        finally:
            release.set()
        job.result(PATIENCE)

    def close(self):
        self.http.close()
        self.service.stop()
        self.runtime.close()
