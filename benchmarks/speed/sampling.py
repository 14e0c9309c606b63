"""Where should tokens be sampled? Times the worker's bare loop with its own sampler, and with the GPU's.

python -m benchmarks.speed.sampling MODEL.gguf
"""

import os
import statistics
import sys
import threading
import time

from radeonchat.worker.native.context import Context
from radeonchat.worker.native.library import llama, start_engine
from radeonchat.worker.native.model import Model
from radeonchat.worker.native.sampler import Sampler, build_chain
from radeonchat.worker.native.vocabulary import Vocabulary
from radeonchat.worker.protocol import LoadSpec, Sampling
from radeonchat.worker.spare_cores import SpareCores


def main(path):
    _log = start_engine()
    spec = LoadSpec(os.fsencode(path), devices=("Vulkan0",), layers=999, context=8192)
    model = Model(spec, lambda fraction: None, threading.Event(), dry=False)
    vocabulary = Vocabulary(model.handle)
    plain, on_gpu = (Context(model, spec, SpareCores()) for _ in range(2))
    chain, whole = (build_chain(Sampling(), vocabulary.size) for _ in range(2))
    llama.llama_sampler_free(llama.llama_sampler_chain_remove(chain, 0))  # the penalties, which are off
    llama.llama_set_sampler(on_gpu.handle, 0, chain)
    sampler = Sampler(Sampling(), vocabulary, None, [])
    ways = {
        "no sampling": (plain, lambda: plain.logits().size // 2),
        "shortlist on the CPU": (plain, lambda: sampler.sample(plain.logits())),
        "whole vocabulary on the CPU": (plain, lambda: llama.llama_sampler_sample(whole, plain.handle, -1)),
        "on the GPU": (on_gpu, lambda: llama.llama_sampler_sample(chain, on_gpu.handle, -1)),
    }
    rates = {name: [] for name in ways}
    for _ in range(6):
        for name, (context, sample) in ways.items():
            context.clear()
            token, began = 100, time.perf_counter()
            for _ in range(128):
                context.decode([token], outputs=1)
                token = sample()
            rates[name].append(128 / (time.perf_counter() - began))
    for name, (_cold, *warm) in rates.items():
        print(f"| {name} | {statistics.median(warm):.1f} ({min(warm):.1f}–{max(warm):.1f}) |", flush=True)
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1])
