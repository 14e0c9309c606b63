"""The large models: real shapes with random weights, generated once into a folder."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

from tests.support.drafting import write_with_head
from tests.support.shapes import write_shape

DENSE_1B, DENSE_8B, DENSE_24B = "llama-1b", "llama-8b-q4", "mistral-24b"
HYBRID_9B, HYBRID_27B, EXPERTS_30B = "qwen3.5-9b", "qwen3.8-27b", "qwen3-30b-a3b"


def path_of(folder, name):
    return folder / f"{name}.gguf"


def generate(folder, names):
    """All at once, and before anything is timed."""
    with ProcessPoolExecutor() as pool:
        list(
            pool.map(partial(_write, folder), [name for name in names if not path_of(folder, name).exists()])
        )


def _write(folder, name):
    write = write_with_head if name == HYBRID_27B else write_shape
    write(name, folder / f"{name}.part").replace(path_of(folder, name))
