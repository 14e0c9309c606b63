"""The real runtime and real workers on a described machine. The GPU and ROCm's files are stand-ins."""

import os
from contextlib import ExitStack, closing
from functools import partial

import pytest

from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.engines import store
from radeonchat.hardware import Monitor, detect, detection
from radeonchat.inference import Message, Request, Sampling
from radeonchat.runtime import Runtime
from radeonchat.runtime.tuning import checks, race
from radeonchat.runtime.upkeep import watch
from radeonchat.worker.protocol import Measure
from tests.support.fake_engines import compile_stand_in, link_engine
from tests.support.machines import lay_out
from tests.support.shapes import write_shape
from tests.support.windows_gpus import FakeWindows

_ENDLESS = Sampling(temperature=0, logit_bias=tuple((token, -100.0) for token in range(3)))


class Computer:
    def __init__(self, folder, real_engine, engine_source, model, stack):
        self.root, self.model = folder / "root", model
        self._real_engine, self._source, self._stack = real_engine, engine_source, stack

    def has(self, *cards):
        self._start(lay_out(self.root, *cards))

    def runs_windows_with(self, monkeypatch, adapter):
        """As far as the app can tell. Its workers are still this system's processes."""
        monkeypatch.setattr(detection, "THIS_OS", "windows")
        FakeWindows(monkeypatch, adapter)
        self._start(None)

    def _start(self, root):
        self.machine = detect(root)
        self.gpu = self.machine.gpus[0]
        self.settings = SettingsStore()
        self.runtime = Runtime(self.settings, lambda: detect(root), warm_shaders=False)
        self._stack.enter_context(closing(self.runtime))

    def cpu_engine(self, folder):
        return link_engine(folder, self._real_engine)

    def gpu_engine(self, backend, folder=None, **details):
        """Installs it, unless it is given another folder. Returns the stand-in GPU's journal."""
        folder = self.cpu_engine(folder or store.engine_home(backend) / store.LIBRARY_FOLDER)
        return compile_stand_in(folder, self._source, backend, self.gpu, **details)

    def chat(self, **options):
        """Loads the model, checks that it answers, and returns the state that the window would show."""
        self.runtime.load(self.model, LoadOptions(**options)).result()
        reply = self.runtime.complete(
            Request((Message.of("user", "Hello"),), sampling=_ENDLESS, max_tokens=3)
        ).result()
        assert (reply.tokens, reply.error) == (3, None)
        return self.runtime.state


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    return write_shape("tiny-llama", tmp_path_factory.mktemp("model") / "tiny.gguf")


@pytest.fixture
def computer(tmp_path, vulkan_engine, engine_source, tiny_model, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("ROCM_", "HIP_", "GGML_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("VK_DRIVER_FILES", str(tmp_path / "no-driver.json"))  # none of the host's GPUs
    monkeypatch.setattr(watch, "Monitor", partial(Monitor, interval=0.2))
    monkeypatch.setattr(checks, "_MEASURE", Measure(prompt_tokens=32, tokens=3))
    with ExitStack() as stack:
        yield Computer(tmp_path, vulkan_engine, engine_source, tiny_model, stack)


@pytest.fixture
def one_round(monkeypatch):
    """Halves a race, each round of which loads every entrant."""
    monkeypatch.setattr(race, "_ROUNDS", 1)
