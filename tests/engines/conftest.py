import importlib.util
import os
import sys
import sysconfig
from importlib.machinery import ModuleSpec

import pytest

from radeonchat.hardware import Gpu, Machine
from tests.support.fake_engines import GIB, lay_engine
from tests.support.package_index import serving_index


@pytest.fixture(autouse=True)
def no_rocm_of_the_host(monkeypatch, tmp_path):
    for name in list(os.environ):
        if (
            name.startswith(("ROCM_", "HIP_", "PROGRAMFILES", "GGML_", "VULKAN_"))
            or name == "LD_LIBRARY_PATH"
        ):
            monkeypatch.delenv(name)
    monkeypatch.setattr(sysconfig, "get_path", lambda _name: str(tmp_path / "site-packages"))


@pytest.fixture
def pip_engine(monkeypatch, tmp_path):
    """The folder of the libraries that pip built: for the CPU, unless a test lays more."""
    package, find_spec = tmp_path / "site-packages" / "llama_cpp", importlib.util.find_spec
    spec = ModuleSpec("llama_cpp", None, origin=str(package / "__init__.py"))
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: spec if name == "llama_cpp" else find_spec(name)
    )
    return lay_engine(package / "lib", windows=sys.platform == "win32")


@pytest.fixture
def machine_with(tmp_path):
    """A machine with one Radeon for each gfx target, whose root folder is empty."""

    def describe(*targets, os="linux"):
        gpus = tuple(
            Gpu(
                f"0000:0{number + 3}:00.0",
                "amd",
                f"AMD Radeon {gfx}",
                gfx,
                16 * GIB,
                kfd_index=number,
                kfd_node=number + 1,
            )
            for number, gfx in enumerate(targets)
        )
        return Machine(os, gpus, 32 * GIB, 24 * GIB, 2, root=tmp_path / "root")

    return describe


@pytest.fixture(autouse=True)
def index(monkeypatch):
    """Stands for every index that engines come from, so that no test can reach a real one."""
    with serving_index() as served:
        monkeypatch.setenv("RADEONCHAT_ENGINE_INDEX", served.url)
        monkeypatch.setenv("RADEONCHAT_ROCM_INDEX", f"{served.url}/amd")
        monkeypatch.setenv("PIP_INDEX_URL", f"{served.url}/simple")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield served
