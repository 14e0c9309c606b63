"""A rough speed: writing a token reads every weight in use once, so memory bandwidth sets the pace."""

from radeonchat.planning.memory.buffers import Sizes
from radeonchat.planning.memory.usage import Usage
from radeonchat.planning.shape.layout import Layout
from radeonchat.planning.values import Budget

# In GB/s, for hardware whose bandwidth is not known.
_CARD_BANDWIDTH = 300
_INTEGRATED_BANDWIDTH = 80
_RAM_BANDWIDTH = 45
_CORE_BANDWIDTH = 8
_EFFICIENCY = 0.9
_SECONDS_PER_LAYER = 50e-6
_BUS_BANDWIDTH = 20


def tokens_per_second(layout: Layout, budget: Budget, usage: Usage, threads: int) -> float:
    def read(start: int, end: int, with_experts: bool = True) -> float:
        experts = layout.experts[end] - layout.experts[start]
        return (
            layout.weights[end] - layout.weights[start] - experts * (1 - layout.expert_share * with_experts)
        )

    sizes = Sizes(layout, usage.setup)
    start = sizes.first_gpu_layer
    from_ram, seconds = read(0, start), layout.layers * _SECONDS_PER_LAYER
    gpus = {gpu.id: gpu for gpu in budget.gpus}
    for placed in usage.gpus:
        gpu, end = gpus[placed.id], start + int(placed.share)
        kept = min(max(usage.setup.cpu_expert_layers, start), end)
        from_gpu = read(start, kept, with_experts=False) + read(kept, end) - sizes.moved_ffn(start, end)
        bandwidth = gpu.bandwidth_gbps or (_INTEGRATED_BANDWIDTH if gpu.integrated else _CARD_BANDWIDTH)
        if cached := usage.setup.expert_cache:
            # Routing favours some experts, so a cache catches more than its share. The rest cross the bus.
            wanted = read(start, end) - from_gpu
            seconds += wanted * (1 - min(cached / sizes.moved_experts, 1)) ** 3 / (_BUS_BANDWIDTH * 1e9)
            from_gpu += wanted
        seconds += from_gpu / (bandwidth * 1e9 * _EFFICIENCY)
        from_ram += read(start, end) - from_gpu
        start = end
    cores = max(min(threads, budget.cpu_cores), 1)
    return 1 / (seconds + from_ram / (min(_RAM_BANDWIDTH, cores * _CORE_BANDWIDTH) * 1e9 * _EFFICIENCY))
