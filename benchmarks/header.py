"""The header reader against gguf.GGUFReader: their agreement, and their CPU time.

python benchmarks/header.py [FILE.gguf]

Without a file, it writes one with Llama 3's numbers of tokens, merges and tensors.
"""

import random
import string
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

import gguf
import numpy as np

from radeonchat.models.gguf.info import read_file_header

TOKENS, MERGES, BLOCKS = 128_256, 280_147, 32


def write_sample(path: Path) -> Path:
    chance = random.Random(0)

    def word() -> str:
        return "".join(chance.choices(string.ascii_letters, k=chance.randint(1, 12)))

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(BLOCKS)
    writer.add_context_length(131072)
    writer.add_embedding_length(64)
    writer.add_feed_forward_length(64)
    writer.add_head_count(2)
    writer.add_token_list([word() for _ in range(TOKENS)])
    writer.add_token_types([1] * TOKENS)
    writer.add_token_merges([word() for _ in range(MERGES)])
    kinds = [f"attn_{kind}" for kind in ("norm", "q", "k", "v", "output")]
    kinds += [f"ffn_{kind}" for kind in ("norm", "gate", "up", "down")]
    for name in (
        "token_embd",
        "output_norm",
        "output",
        *(f"blk.{n}.{k}" for n in range(BLOCKS) for k in kinds),
    ):
        writer.add_tensor(f"{name}.weight", np.zeros((1, 64), np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def timed(work, runs: int):
    """The last result, and the least CPU time."""
    times = []
    for _ in range(runs):
        start = time.process_time()
        result = work()
        times.append(time.process_time() - start)
    return result, min(times)


def compare(path: Path) -> None:
    ours, our_time = timed(lambda: read_file_header(path), 9)
    theirs, their_time = timed(lambda: gguf.GGUFReader(path), 2)
    assert [(t.name, t.shape, t.ggml_type, t.bytes) for t in ours.tensors] == [
        (t.name, tuple(t.shape), t.tensor_type, t.n_bytes) for t in theirs.tensors
    ]
    for key, value in ours.metadata.items():
        assert theirs.fields[key].contents() == (list(value) if isinstance(value, tuple) else value), key
    assert all(len(theirs.fields[key].data) == count for key, count in ours.list_lengths.items())
    tracemalloc.start()
    read_file_header(path)
    peak = tracemalloc.get_traced_memory()[1]
    print(f"{ours.list_lengths['tokenizer.ggml.tokens']:,} tokens, {len(ours.tensors)} tensors: both agree")
    print(f"RadeonChat       {our_time * 1000:8.1f} ms, peak {peak / 2**20:.1f} MiB")
    print(f"gguf.GGUFReader  {their_time * 1000:8.1f} ms: {their_time / our_time:.0f} times as long")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(sys.argv[1]) if sys.argv[1:] else write_sample(Path(folder, "sample.gguf")))
