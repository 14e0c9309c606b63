"""The size of each buffer that the engine and the driver allocate for one way of running a model."""

from msgspec import Struct

from radeonchat.base.load_options import KvType
from radeonchat.base.text import MIB
from radeonchat.planning.shape.drafting import Drafting
from radeonchat.planning.shape.layout import QUANTISED_BLOCK, Layout
from radeonchat.planning.values import GpuBudget

CONTEXT_STEP = 256  # the engine rounds every cache up to this many tokens
OUTPUTS = 16  # the most tokens whose logits the worker asks for at once
DRAFT_MICRO_BATCH = 128
PIPELINE_COPIES = 4  # of the inputs, when a model lies wholly on several GPUs
# Held by a process that has run a model, beyond its buffers. No ROCm driver was measured.
DRIVER_OVERHEAD = {"vulkan": 70 * MIB, "rocm": 400 * MIB}

# What a Vulkan driver was seen to add for flash attention over wide heads: by head size, F16 and quantised.
_WIDE_HEADS = ((576, 145 * MIB, 510 * MIB), (512, 165 * MIB, 330 * MIB), (256, 55 * MIB, 0))
_BLOCK_BYTES: dict[KvType, int] = {"f16": 64, "q8_0": 34, "q4_0": 18}


class Setup(Struct, frozen=True):
    """The choices that decide how much memory a model takes."""

    gpus: int  # how many of the budget's GPUs may be used
    layers: int  # as the engine counts them, so with those whose feed-forward weights are in RAM
    cpu_expert_layers: int
    context: int
    kv_type: KvType
    flash_attention: bool
    micro_batch: int
    cpu_ffn_layers: int = 0  # the first so many of `layers`
    slots: int = 1
    rollback: int = 0
    drafting: Drafting | None = None
    expert_cache: int = 0


class Sizes:
    """Spans of layers are given as `start` and `end`, without `end` itself."""

    def __init__(self, layout: Layout, setup: Setup) -> None:
        self._layout, self._setup = layout, setup
        self.first_gpu_layer = layout.layers - setup.layers
        self._batch = min(setup.micro_batch, setup.context)
        self._cells = _padded(setup.context)
        self._sliding_cells = self._window_cells(layout.window * setup.slots, self._batch)
        self._block_bytes = _BLOCK_BYTES[setup.kv_type]
        self._state_copies = setup.slots * (1 + setup.rollback)
        self._values = layout.values if setup.flash_attention else layout.padded_values
        self.moved_experts = self._moved_experts(self.first_gpu_layer, layout.layers)
        self._moved_ffn_total = self.moved_ffn(self.first_gpu_layer, layout.layers)

        shape, flash = layout.activations, setup.flash_attention
        mask_cells = self._cells + self._sliding_cells if shape.heads else 0
        self._masks = mask_cells * self._batch * (2 if flash else 4)
        # Without flash attention, every head's score for every pair of tokens is held at once.
        self._scores = 0 if flash else 4 * shape.heads * self._cells * self._batch
        self._inputs = self._masks + 8 * shape.width * self._batch
        self._attention = 4 * shape.attention * self._batch + self._scores
        self._peak = 4 * shape.peak * self._batch + 2 * (setup.slots - 1) * layout.block_state
        logits = 4 * OUTPUTS * shape.vocabulary
        self._computation = self._masks + max(self._peak, self._attention, logits)
        self._draft_working = 0
        if drafting := setup.drafting:
            batch = min(self._batch, DRAFT_MICRO_BATCH)
            self._draft_working = (self._masks // self._batch + 4 * drafting.peak) * batch

    def _window_cells(self, window: int, batch: int) -> int:
        return _padded(min(self._cells, window + batch)) if window else 0

    def _moved_experts(self, start: int, end: int) -> int:
        experts, moved = self._layout.experts, self._setup.cpu_expert_layers
        return experts[min(end, moved)] - experts[start] if moved > start else 0

    def moved_ffn(self, start: int, end: int) -> int:
        if (last := self.first_gpu_layer + self._setup.cpu_ffn_layers) <= start:
            return 0
        return self._layout.feed_forward[min(end, last)] - self._layout.feed_forward[start]

    def gpu_weights(self, start: int, end: int) -> int:
        layout, setup = self._layout, self._setup
        weights = layout.weights[end] - layout.weights[start]
        if setup.drafting and start < end == layout.layers:
            weights += setup.drafting.weights
        if setup.cpu_expert_layers:
            weights -= self._moved_experts(start, end)
        return weights - self.moved_ffn(start, end) if setup.cpu_ffn_layers else weights

    def ram_weights(self) -> int:
        layout, setup = self._layout, self._setup
        weights = layout.ram_weights + layout.weights[self.first_gpu_layer]
        if setup.drafting:
            weights += setup.drafting.ram_weights + (0 if setup.layers else setup.drafting.weights)
        shared = 0 if setup.layers else layout.tied_weights
        return weights + self.moved_experts + self._moved_ffn_total - shared

    def cache(self, start: int, end: int) -> int:
        (keys, sliding_keys), (values, sliding_values) = self._layout.keys, self._values
        full = keys[end] - keys[start] + values[end] - values[start]
        sliding = sliding_keys[end] - sliding_keys[start] + sliding_values[end] - sliding_values[start]
        state = self._state_copies * (self._layout.state[end] - self._layout.state[start])
        cache = self._cache_bytes(full * self._cells + sliding * self._sliding_cells, state)
        return cache + self._draft_cache() if start < end == self._layout.layers else cache

    def _draft_cache(self) -> int:
        if (drafting := self._setup.drafting) is None:
            return 0
        sliding = drafting.sliding_width * self._window_cells(drafting.window, DRAFT_MICRO_BATCH)
        return self._cache_bytes(drafting.full_width * self._cells + sliding, 2 * drafting.state)

    def _cache_bytes(self, numbers: int, state: int) -> int:
        return numbers // QUANTISED_BLOCK * self._block_bytes + state

    def draft_bytes(self) -> int:
        drafting = self._setup.drafting
        return drafting.weights + self._draft_cache() + self._draft_working if drafting else 0

    def gpu_working(self, is_first: bool) -> int:
        return self._model_working(is_first) + self._draft_working * is_first

    def _model_working(self, is_first: bool) -> int:
        layout, shape = self._layout, self._layout.activations
        working = self._computation
        if not self.first_gpu_layer and not self.moved_experts and not self._moved_ffn_total:
            return working + (PIPELINE_COPIES * self._inputs if self._setup.gpus > 1 else 0)
        if not is_first:
            return working
        # The first GPU reads prompts for the layers in RAM too, copying in their weights and their cache.
        weight = shape.largest_experts if self.moved_experts or layout.experts[self.first_gpu_layer] else 0
        cache = 0
        if self.first_gpu_layer or self._moved_ffn_total:
            weight = max(weight, shape.largest_weight)
        if self.first_gpu_layer:
            cache = shape.widest_kv * self._cells // QUANTISED_BLOCK * self._block_bytes
        return max(working, self._masks + max(weight + self._peak * 4 // 5, cache + self._attention))

    def ram_working(self) -> int:
        return self._inputs if self._setup.layers else self._computation + self._draft_working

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
