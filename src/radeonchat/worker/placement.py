"""Reads from the engine's log where its buffers went. Its "offloaded N/N" line only echoes the wish."""

import re
from collections import Counter, defaultdict

from radeonchat.base.text import MIB
from radeonchat.worker.protocol import Buffers, LoadSpec, Placement

_BUFFER = re.compile(r"(\S+) +(model|KV|RS|rotation|compute|output) buffer size = +([\d.]+) MiB")
_EXPERT_CACHE = re.compile(r"(\S+) +(MoE) cache size = +([\d.]+) MiB")
_KINDS = {"model": "weights", "KV": "cache", "RS": "cache", "rotation": "cache", "MoE": "experts"}
_LAYER = re.compile(r"load_tensors: layer +(\d+) assigned to device ([^,\s]+)")
_EXPERTS_IN_RAM = re.compile(r"tensor blk\.(\d+)\.\S*exps\S* .*buffer type overridden to")
_CACHE_LAYER = re.compile(r"^(?:llama_kv_cache|llama_memory_recurrent)[:,] layer +\d+: dev = (\S+)")
_CACHE_TOTAL = re.compile(r"^(?:llama_kv_cache|llama_memory_recurrent): size = +([\d.]+) MiB")
_NO_FLASH_ATTENTION = re.compile(r"flash_attn += disabled|Flash Attention not supported|forcing off", re.I)


def read_placement(log: str, draft_log: str, spec: LoadSpec, context: int, *, dry: bool) -> Placement:
    """A drafter's buffers are counted with the model's."""
    sizes: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
    for buffer, kind, mib in _BUFFER.findall(log + draft_log) + _EXPERT_CACHE.findall(log):
        # Vulkan_Host, CPU_Mapped and the like are all RAM.
        device = buffer if buffer in spec.devices else None
        sizes[device][_KINDS.get(kind, "working")] += round(float(mib) * MIB)
    if dry:
        for device, size in _unallocated_caches(log + draft_log).items():
            place = sizes[device if device in spec.devices else None]
            place["cache"] += size
    layers = {int(layer): device for layer, device in _LAYER.findall(log)}
    on_gpu = {layer for layer, device in layers.items() if device in spec.devices}
    return Placement(
        gpus={device: Buffers(**sizes[device]) for device in spec.devices},
        ram=Buffers(**sizes[None]),
        layers=len(on_gpu),
        total_layers=len(layers),
        cpu_expert_layers=len(on_gpu & set(map(int, _EXPERTS_IN_RAM.findall(log)))),
        context=context,
        flash_attention=not _NO_FLASH_ATTENTION.search(log),
        slots=spec.slots,
    )


def _unallocated_caches(log: str) -> Counter[str]:
    """A dry run logs each cache's total alone; share it out by where that cache's layers are."""
    sizes: Counter[str] = Counter()
    devices: list[str] = []
    for line in log.splitlines():
        if layer := _CACHE_LAYER.match(line):
            devices.append(layer[1])
        elif total := _CACHE_TOTAL.match(line):
            for device, count in Counter(devices).items():
                sizes[device] += round(float(total[1]) * MIB * count / len(devices))
            devices = []
    return sizes
