"""The size of each buffer that the engine and the driver allocate for one way of running a model."""

from msgspec import Struct

from radeonchat.base.load_options import KvType
from radeonchat.base.text import MIB
from radeonchat.planning.layout import QUANTISED_BLOCK, Layout
from radeonchat.planning.values import GpuBudget

CONTEXT_STEP = 256  # the engine rounds every cache up to this many tokens
OUTPUTS = 16  # the most tokens whose logits the worker asks for at once
PIPELINE_COPIES = 4  # of the inputs, when a model lies wholly on several GPUs
# Held by a process that has run a model, beyond its buffers. No ROCm driver was measured.
DRIVER_OVERHEAD = {"vulkan": 70 * MIB, "rocm": 400 * MIB}

# What a Vulkan driver was seen to add for flash attention over wide heads: by head size, F16 and quantised.
_WIDE_HEADS = ((512, 145 * MIB, 415 * MIB), (256, 55 * MIB, 0))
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

        shape, flash = layout.activations, setup.flash_attention
        mask_cells = self._cells + self._sliding_cells if shape.heads else 0
        self._masks = mask_cells * self._batch * (2 if flash else 4)
        # Without flash attention, every head's score for every pair of tokens is held at once.
        self._scores = 0 if flash else 4 * shape.heads * self._cells * self._batch
        self._inputs = self._masks + 8 * shape.width * self._batch
        self._attention = 4 * shape.attention * self._batch + self._scores
        self._peak = 4 * shape.peak * self._batch
        self._computation = self._masks + max(self._peak, self._attention, 4 * OUTPUTS * shape.vocabulary)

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

    def gpu_working(self, is_first: bool) -> int:
        layout, shape = self._layout, self._layout.activations
        working = self._computation
        if not self.first_gpu_layer and not self.moved_experts:
            return working + (PIPELINE_COPIES * self._inputs if self._setup.gpus > 1 else 0)
        if not is_first:
            return working
        # The first GPU reads prompts for the layers in RAM too, copying in their weights and their cache.
        weight = shape.largest_experts if self.moved_experts or layout.experts[self.first_gpu_layer] else 0
        cache = 0
        if self.first_gpu_layer:
            weight = max(weight, shape.largest_weight)
            cache = shape.widest_kv * self._cells // QUANTISED_BLOCK * self._block_bytes
        return max(working, self._masks + max(weight + self._peak * 4 // 5, cache + self._attention))

    def ram_working(self) -> int:
        return self._inputs if self._setup.layers else self._computation

    def overhead(self, gpu: GpuBudget) -> int:
        """The driver's own memory, and the scratch space that the backend takes without reporting it."""
        shape = self._layout.activations
        driver = DRIVER_OVERHEAD.get(gpu.backend, DRIVER_OVERHEAD["rocm"])
        # Inputs are converted to F16 before a multiplication, the attention scores among them.
        scratch = max(3 * shape.widest_input * self._batch, self._scores // 2)
        if self._copies_cache(gpu):
            scratch += 2 * shape.widest_kv * self._cells
        return scratch + self.shaders(gpu) + (driver if gpu.overhead_bytes is None else gpu.overhead_bytes)

    def shaders(self, gpu: GpuBudget) -> int:
        if gpu.backend == "vulkan" and self._setup.flash_attention:
            for head_size, exact, quantised in _WIDE_HEADS:
                if self._layout.activations.head_size >= head_size:
                    return exact if self._setup.kv_type == "f16" else quantised
        return 0

    def _copies_cache(self, gpu: GpuBudget) -> bool:
        """Whether a prompt is read from an F16 copy of one layer's cache: ggml-vulkan's use_dequant_kv."""
        if not self._setup.flash_attention:
            return True
        if self._setup.kv_type == "f16":
            return (
                gpu.backend == "vulkan" and gpu.vendor == "amd" and not (gpu.gfx or "").startswith("gfx120")
            )
        if gpu.vendor == "nvidia":
            reuse = self._batch * self._layout.activations.queries_per_key
            return self._cells >= 4096 and reuse >= (4096 if self._cells >= 8192 else 8192)
        return True

    def largest_result(self) -> int:
        """The largest tensor that shrinks with the micro-batch. No tensor can span two buffers."""
        return max(self._masks, self._scores, 4 * self._layout.activations.widest * self._batch)

    def largest_tensor(self) -> int:
        cache = self._layout.widest_cache * self._cells // QUANTISED_BLOCK * self._block_bytes
        return max(cache, self.largest_result())


def _padded(tokens: int) -> int:
    return -(-tokens // CONTEXT_STEP) * CONTEXT_STEP
