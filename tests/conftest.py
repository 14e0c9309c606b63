import os
from pathlib import Path

import hypothesis
import pytest

from tests.support import downloads

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Every test gets its own settings, data and caches, and sees none of the user's models."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("RADEONCHAT_HOME", str(folder / "radeonchat"))
    monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", "none")
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(folder))
    for name in ("HF_HOME", "HF_HUB_CACHE", "HF_TOKEN", "OLLAMA_MODELS", "LLAMA_CACHE", "LLAMA_CPP_LIB_PATH"):
        monkeypatch.delenv(name, raising=False)
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    return folder / "radeonchat"


@pytest.fixture(scope="session")
def smol_model() -> Path:
    """SmolLM2-135M-Instruct, fetched and converted once by `radeonchat pull`."""
    return downloads.smol_model()


@pytest.fixture(scope="session")
def engine_source() -> Path:
    """The llama.cpp tree of the pinned release, for its chat templates and vocabularies."""
    return downloads.engine_source()


@pytest.fixture(scope="session")
def vulkan_engine() -> Path:
    """A folder with the shipped kind of engine: Vulkan and every CPU variant, as modules."""
    return downloads.built("vulkan-engine")


@pytest.fixture
def lavapipe(vulkan_engine, monkeypatch):
    """Makes that engine the app's, with Mesa's software driver as its only GPU."""
    driver = downloads.built("lavapipe")
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(vulkan_engine))
    monkeypatch.setenv("VK_DRIVER_FILES", str(driver / "share/vulkan/icd.d/lvp_icd.x86_64.json"))
    monkeypatch.setenv("GGML_VK_VISIBLE_DEVICES", "0")
    monkeypatch.setenv("GGML_VK_DISABLE_COOPMAT", "1")
    monkeypatch.setenv("MESA_SHADER_CACHE_DIR", str(downloads.CACHE / "mesa-shaders"))
    return vulkan_engine


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """tiny("gemma3") is a small model of that family, with random weights and about one token a character."""
    from tests.support.shapes import write_shape

    folder = tmp_path_factory.mktemp("tiny")

    def model(family="llama"):
        path = folder / f"{family}.gguf"
        return path if path.exists() else write_shape(f"tiny-{family}", path)

    return model
