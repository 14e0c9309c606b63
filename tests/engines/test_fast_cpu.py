"""The swap, on real libraries."""

import os
import subprocess
import sys

import pytest

from radeonchat.engines.discovery import read_engine
from radeonchat.engines.launching.fast_cpu import with_fast_cpu
from tests.support.fake_engines import engine_without_avx


def cpu_features(folder):
    script = "import llama_cpp; print(llama_cpp.llama_print_system_info())"
    environment = os.environ | {"LLAMA_CPP_LIB_PATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="uses Linux libraries")
def test_an_engine_with_linked_backends_runs_on_a_module_of_the_shipped_engine(tmp_path, vulkan_engine):
    slow = read_engine(engine_without_avx(tmp_path / "slow", vulkan_engine), "installed")
    swapped, _ = with_fast_cpu(slow, [slow, read_engine(vulkan_engine, "bundled")])
    assert "AVX2 = 1" in cpu_features(swapped)
    assert "AVX2 = 1" not in cpu_features(slow.folder)
