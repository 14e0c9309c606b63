"""The size of each buffer that the engine and the driver allocate for one way of running a model."""

from msgspec import Struct

from radeonchat.base.text import MIB
from radeonchat.base.wishes import KvType
from radeonchat.planning.layout import QUANTISED_BLOCK, Layout
from radeonchat.planning.values import GpuBudget

CONTEXT_STEP = 256  # the engine rounds every cache up to this many tokens
OUTPUTS = 16  # the most tokens whose logits the worker asks for at once
PIPELINE_COPIES = 4  # of the inputs, when a model lies wholly on several GPUs
# Held by a process that has run a model, beyond its buffers. No ROCm driver was measured.
DRIVER_OVERHEAD = {"vulkan": 90 * MIB, "rocm": 400 * MIB}

_BLOCK_BYTES: dict[KvType, int] = {"f16": 64, "q8_0": 34, "q4_0": 18}


class Setup(Struct, frozen=True):
    """The choices that decide how much memory a model takes."""

    gpus: int  # how many of the budget's GPUs may be used
    layers: int
    cpu_expert_layers: int
    context: int
    kv_type: KvType
    flash_attention: bool
    micro_batch: int


class Sizes:
    """Spans of layers are given as `start` and `end`, without `end` itself."""

    def __init__(self, layout: Layout, setup: Setup) -> None:
        self._layout, self._setup = layout, setup
        self.first_gpu_layer = layout.layers - setup.layers
        self._batch = min(setup.micro_batch, setup.context)
        self._cells = _padded(setup.context)
        self._sliding_cells = _padded(min(self._cells, layout.window + self._batch)) if layout.window else 0
        self._block_bytes = _BLOCK_BYTES[setup.kv_type]
        self._values = layout.values if setup.flash_attention else layout.padded_values
        self.moved_experts = self._moved_experts(self.first_gpu_layer, layout.layers)

    def _moved_experts(self, start: int, end: int) -> int:
        experts, moved = self._layout.experts, self._setup.cpu_expert_layers
        return experts[min(end, moved)] - experts[start] if moved > start else 0

    def gpu_weights(self, start: int, end: int) -> int:
        return self._layout.weights[end] - self._layout.weights[start] - self._moved_experts(start, end)

    def ram_weights(self) -> int:
        layout = self._layout
        shared = 0 if self._setup.layers else layout.tied_weights
        return layout.ram_weights + layout.weights[self.first_gpu_layer] + self.moved_experts - shared

    def cache(self, start: int, end: int) -> int:
        (keys, sliding_keys), (values, sliding_values) = self._layout.keys, self._values
        full = keys[end] - keys[start] + values[end] - values[start]
        sliding = sliding_keys[end] - sliding_keys[start] + sliding_values[end] - sliding_values[start]
        numbers = full * self._cells + sliding * self._sliding_cells
        state = self._layout.state
        return numbers // QUANTISED_BLOCK * self._block_bytes + state[end] - state[start]

    def _masks(self) -> int:
        if not self._layout.activations.heads:
            return 0
        return (self._cells + self._sliding_cells) * self._batch * (2 if self._setup.flash_attention else 4)

    def _scores(self) -> int:
        """Without flash attention, every head's score for every pair of tokens is held at once."""
        heads = 0 if self._setup.flash_attention else self._layout.activations.heads
        return 4 * heads * self._cells * self._batch

    def _computation(self) -> int:
        shape = self._layout.activations
        logits = 4 * OUTPUTS * shape.vocabulary
        attention = 4 * shape.attention * self._batch + self._scores()
        return self._masks() + max(4 * shape.peak * self._batch, attention, logits)

    def _inputs(self) -> int:
        return self._masks() + 8 * self._layout.activations.width * self._batch

    def gpu_working(self, is_first: bool) -> int:
        layout, shape = self._layout, self._layout.activations
        working = self._computation()
        if not self.first_gpu_layer and not self.moved_experts:
            return working + (PIPELINE_COPIES * self._inputs() if self._setup.gpus > 1 else 0)
        if not is_first:
            return working
        # The first GPU reads prompts for the layers in RAM too, copying their tensors in one by one.
        experts = shape.largest_experts if self.moved_experts or layout.experts[self.first_gpu_layer] else 0
        return working + max(experts, shape.largest_weight if self.first_gpu_layer else 0)

    def ram_working(self) -> int:
        return self._inputs() if self._setup.layers else self._computation()

    def overhead(self, gpu: GpuBudget) -> int:
        """The driver's own memory, and the scratch space that the backend takes without reporting it."""
        shape = self._layout.activations
        scratch = 2 * shape.widest_input * self._batch
        if self._setup.kv_type != "f16":
            scratch += 2 * shape.widest_kv * self._cells  # one layer's cache, unpacked to read a prompt
        if gpu.overhead_bytes is not None:
            return gpu.overhead_bytes + scratch
        return DRIVER_OVERHEAD.get(gpu.backend, DRIVER_OVERHEAD["rocm"]) + scratch

    def largest_result(self) -> int:
        """The largest tensor that shrinks with the micro-batch. No tensor can span two buffers."""
        return max(self._masks(), self._scores(), 4 * self._layout.activations.widest * self._batch)

    def largest_tensor(self) -> int:
        cache = self._layout.widest_cache * self._cells // QUANTISED_BLOCK * self._block_bytes
        return max(cache, self.largest_result())


def _padded(tokens: int) -> int:
    return -(-tokens // CONTEXT_STEP) * CONTEXT_STEP
