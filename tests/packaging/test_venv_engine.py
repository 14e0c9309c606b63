"""The engine that start.py sets up, into a folder that stands for the new environment's packages."""

import hashlib
import importlib.util
import shutil
import sys
from pathlib import Path

import pytest
import venv_engine

from radeonchat.engines.discovery import read_engine
from tests.support.fake_engines import engine_files, lay_engine, library_bytes, make_wheel
from tests.support.package_index import serving_index

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="packs this system's libraries as Linux ones")
BINDINGS = Path(importlib.util.find_spec("llama_cpp").origin).parent


@pytest.fixture
def index(monkeypatch):
    with serving_index() as served:
        monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", served.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield served


@pytest.fixture
def set_up(tmp_path, monkeypatch):
    """Returns the engine's backends. Its `compiles` counts how often the compiler would have run."""

    def compile_into(folder):
        run.compiles += 1
        lay_engine(folder / venv_engine.LIBRARIES)

    def run(clone="clone"):
        packages = tmp_path / clone
        shutil.copytree(BINDINGS, packages / "llama_cpp", ignore=shutil.ignore_patterns("lib"))
        monkeypatch.setenv("PYTHONPATH", str(packages))
        monkeypatch.setattr(venv_engine, "SITE_PACKAGES", packages)
        venv_engine.main()
        return read_engine(packages / venv_engine.LIBRARIES, "pip").backends

    run.compiles = 0
    monkeypatch.setattr(venv_engine, "HOME", tmp_path / "cache")
    monkeypatch.setattr(venv_engine, "compile_into", compile_into)
    monkeypatch.setattr(sys, "argv", ["venv_engine.py", "ready-or-compiled"])
    return run


@pytest.mark.parametrize("published_hash", [None, ""])
def test_a_ready_engine_saves_the_compiling_and_one_without_a_hash_is_announced(
    set_up, index, tmp_path, capsys, published_hash
):
    libraries = {file.name: file.read_bytes() for file in (BINDINGS / "lib").glob("lib*")}
    wheel = make_wheel(tmp_path, libraries | {"libggml-vulkan.so": library_bytes("vulkan")})
    index.publish("vulkan/llama-cpp-python", wheel, published_hash)
    assert (set_up(), set_up.compiles) == (("cpu", "vulkan"), 0)
    assert (hashlib.sha256(wheel.read_bytes()).hexdigest() in capsys.readouterr().err) == (
        published_hash == ""
    )


@pytest.mark.parametrize(("published_hash", "said"), [(None, "does not load"), ("0" * 64, "takes its place")])
def test_one_that_is_damaged_or_does_not_load_gives_way_to_a_compiled_one(
    set_up, index, tmp_path, capsys, published_hash, said
):
    index.publish("vulkan/llama-cpp-python", make_wheel(tmp_path, engine_files("vulkan")), published_hash)
    assert (set_up(), set_up.compiles) == (("cpu",), 1)
    assert said in capsys.readouterr().err


def test_a_second_clone_compiles_again_only_for_another_processor(set_up, index, monkeypatch):
    assert (set_up("first"), set_up("second"), set_up.compiles) == (("cpu",), ("cpu",), 1)
    monkeypatch.setattr(venv_engine, "processor", lambda: "another")
    assert (set_up("third"), set_up.compiles) == (("cpu",), 2)
