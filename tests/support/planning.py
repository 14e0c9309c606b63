"""Models and budgets to plan with, without a byte of weights on disk."""

import tempfile
from functools import cache
from pathlib import Path

from radeonchat.base.text import GIB
from radeonchat.models.gguf.info import Part, assemble, read_file_header
from radeonchat.planning import Budget, GpuBudget
from tests.support.shapes import write_header


def changed_model(name, **changes):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / f"{name}.gguf"
        write_header(name, path, **changes)
        header = read_file_header(path)
    return assemble([Part(path, header.file_bytes, "", header)])


@cache
def model(name):
    return changed_model(name)


def budget(*free_gib, ram_gib=64, **gpu_fields):
    """One Vulkan GPU for each figure."""
    sizes = [int(free * GIB) for free in free_gib]
    gpus = (
        GpuBudget(f"gpu{n}", f"Card {n}", size, size, "vulkan", **gpu_fields) for n, size in enumerate(sizes)
    )
    return Budget(tuple(gpus), int(ram_gib * GIB), cpu_cores=8)
