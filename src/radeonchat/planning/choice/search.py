"""The automatic choice: setups in a fixed order from the fastest down, of which the first that fits wins.

The order does not depend on the free memory, so more memory never gives a worse plan.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.load_options import MAX_CONTEXT, MIN_CONTEXT, KvType, LoadOptions
from radeonchat.base.text import MIB
from radeonchat.planning.memory.buffers import CONTEXT_STEP, Setup, Sizes
from radeonchat.planning.memory.usage import Meter, Usage
from radeonchat.planning.shape.drafting import LONGEST_DRAFT, Drafting

USEFUL_CONTEXT = 8192
LONGER_CONTEXTS = (32768, 24576, 16384, 12288)
SHORTER_CONTEXTS = (4096, 2048, 1024, 512)
SPARE = 512 * MIB  # beyond the margin: a context that nobody asked for must not crowd the desktop
MICRO_BATCH = 512
# Experts in RAM cross the bus once for each micro-batch, so a large one reads prompts several times faster.
EXPERT_MICRO_BATCH = 2048
LEAN_MICRO_BATCH = 128  # reads prompts more slowly, but a smaller one frees hardly any more memory
SMALLEST_MICRO_BATCH = 32
EMBEDDING_CONTEXT = 2048  # an encoder reads a whole text in one batch, so its working buffers grow with it


class Ceiling(Struct, frozen=True):
    """What a failed load taught us not to exceed."""

    context: int = MAX_CONTEXT
    micro_batch: int = MAX_CONTEXT
    pinning: bool = True
    extras: bool = True  # slots, drafters and the expert cache that nobody asked for


class _Stage(Struct, frozen=True):
    """Placements from the best down, each taking less GPU memory than the one before."""

    gpus: int
    layers: Sequence[int]
    cpu_expert_layers: Sequence[int]  # only one of the three holds several values
    micro_batch: int = MICRO_BATCH
    cpu_ffn_layers: Sequence[int] = (0,)


class Search:
    def __init__(
        self, meter: Meter, options: LoadOptions, ceiling: Ceiling, drafting: Drafting | None
    ) -> None:
        self._meter, self._options, self._ceiling, self._drafting = meter, options, ceiling, drafting
        self._layout = layout = meter.layout
        self._longest = min(max(layout.trained_context, MIN_CONTEXT), ceiling.context)
        if layout.embedding:
            self._longest = min(self._longest, EMBEDDING_CONTEXT)
        self._flash_attention = layout.can_flash and options.flash_attention is not False
        self._kv_types: tuple[KvType, ...] = ("f16",)
        if layout.can_quantise_cache and self._flash_attention and not layout.embedding:
            self._kv_types = (options.kv_type,) if options.kv_type else ("f16", "q8_0")

    def best(self) -> Usage:
        """If nothing fits, the setup that comes closest."""
        useful = min(USEFUL_CONTEXT, self._longest)
        contexts = [useful, *(context for context in SHORTER_CONTEXTS if context < useful)]
        if self._options.context:
            contexts = [
                min(self._options.context, self._longest) if self._layout.embedding else self._options.context
            ]
        misses = []
        for context in contexts:
            for stage in self._stages(context):
                usage = self._best_in(stage, context)
                if usage.fits:
                    return self._lengthened(usage)
                misses.append(usage)
        # What overflows only the RAM can still run, reading the file as it goes, so it keeps its context.
        runnable = next((usage for usage in misses if usage.fits_gpus), None)
        return runnable or min(misses, key=lambda usage: usage.gpu_shortfall + usage.oversize)

    def longest_context(self, placed: Setup, upper: int) -> int:
        """With the layers and experts where `placed` has them, spread over every GPU if need be."""
        gpus = len(self._meter.budget.gpus) if placed.gpus else 0
        steps, fitting = range(1, -(-upper // CONTEXT_STEP) + 1), 0

        def overflows(kv_type: KvType, count: int) -> bool:
            return not self._usage(
                replace(placed, gpus=gpus, context=count * CONTEXT_STEP, kv_type=kv_type)
            ).fits

        # The smallest cache nearly always goes furthest, but its shaders can take more than it saves.
        for kv_type in reversed(self._kv_types):
            if fitting < len(steps) and not overflows(kv_type, steps[fitting]):
                fitting = bisect_left(steps, True, fitting + 1, key=partial(overflows, kv_type))
        return min(fitting * CONTEXT_STEP, upper)

    def _stages(self, context: int) -> Iterator[_Stage]:
        options, gpus, total = self._options, self._meter.budget.gpus, self._layout.layers
        layers = total if options.layers is None else min(options.layers, total)
        if gpus and layers and options.cpu_ffn_layers and self._layout.feed_forward[-1]:
            split = min(options.cpu_ffn_layers, total - 1)
            lowest = split + 1 if options.layers is None else min(layers + split, total)
            yield _Stage(
                len(gpus), range(min(layers + split, total), lowest - 1, -1), [0], cpu_ffn_layers=[split]
            )
            if options.layers is not None:
                return
        elif gpus and layers:
            blocks = total - 1 if self._layout.experts[-1] else 0
            moved = min(options.cpu_expert_layers or 0, blocks)
            large = MICRO_BATCH if gpus[0].integrated else EXPERT_MICRO_BATCH
            # While few experts are in RAM, a large micro-batch costs more of them than it is worth.
            few = blocks // 8
            for count in range(len(gpus) if options.all_gpus else 1, len(gpus) + 1):
                if moved > few:
                    yield _Stage(count, [layers], [moved], large)
                yield (whole := _Stage(count, [layers], [moved]))
                # Only the RAM was short. An integrated GPU's working buffers are RAM too.
                if gpus[0].integrated and self._best_in(whole, context).fits_gpus:
                    yield replace(whole, micro_batch=LEAN_MICRO_BATCH)
            if blocks and options.cpu_expert_layers is None:
                if few:
                    yield _Stage(len(gpus), [layers], range(1, few + 1))
                yield _Stage(len(gpus), [layers], range(few + 1, blocks + 1), large)
                moved = blocks
                yield _Stage(len(gpus), [layers], [moved])
                # Where the RAM is short, the large micro-batch's room goes to experts.
                yield _Stage(len(gpus), [layers], range(few + 1, blocks + 1))
            if options.layers is not None:
                return
            if split := self._most_ffn_layers(context):
                yield _Stage(len(gpus), [total], [0], cpu_ffn_layers=range(1, split + 1))
            if total > 1:
                yield _Stage(len(gpus), range(total - 1, 0, -1), [moved], cpu_ffn_layers=[split])
        yield _Stage(0, [0], [0])

    def _most_ffn_layers(self, context: int) -> int:
        """Attention on the CPU is what slows a long chat down; a short one is faster with whole layers."""
        layout = self._layout
        suits = context > USEFUL_CONTEXT and layout.keys[0][-1] and not layout.experts[-1]
        if self._options.cpu_ffn_layers is None and suits and not self._meter.budget.gpus[0].integrated:
            # Beyond half of the blocks, short chats would pay too much for a cache that they leave empty.
            return (layout.layers - 1) // 2 if layout.feed_forward[-1] else 0
        return 0

    def _best_in(self, stage: _Stage, context: int) -> Usage:
        options, ranges = self._options, (stage.layers, stage.cpu_expert_layers, stage.cpu_ffn_layers)
        batch = min(options.micro_batch or stage.micro_batch, self._ceiling.micro_batch)
        batch = context if self._layout.reads_whole else batch
        rollback = LONGEST_DRAFT if self._drafting and self._layout.can_roll_back else 0

        def usage(index: int, kv_type: KvType) -> Usage:
            layers, experts, ffn = (values[min(index, len(values) - 1)] for values in ranges)
            placed = stage.gpus, layers, experts, context, kv_type, self._flash_attention, batch
            ffn = min(ffn, max(layers - 1, 0))  # the output layer has none
            return self._usage(Setup(*placed, ffn, options.slots or 1, rollback, self._drafting))

        last = max(map(len, ranges)) - 1
        best, index = None, last
        # A smaller cache wins only if it puts more on the GPU, or fits where the exact one does not.
        # It is searched first, since the exact one then seldom needs a search of its own.
        for kv_type in reversed(self._kv_types):
            if not usage(index, kv_type).fits_gpus:
                continue
            if best is None or (index and usage(index - 1, kv_type).fits_gpus):
                index = bisect_left(range(index), True, key=lambda n: usage(n, kv_type).fits_gpus)
                best = usage(index, kv_type)
            elif (exact := usage(index, kv_type)).fits:
                best = exact
        return best or usage(last, self._kv_types[-1])

    def _usage(self, setup: Setup) -> Usage:
        """With the micro-batch cut until its results fit the driver's largest buffer."""
        usage, limit = self._meter.usage(setup), self._meter.largest_buffer
        if not usage.oversize or not limit:
            return usage
        while (
            setup.micro_batch > SMALLEST_MICRO_BATCH and Sizes(self._layout, setup).largest_result() > limit
        ):
            setup = replace(setup, micro_batch=setup.micro_batch // 2)
        return self._meter.usage(setup)

    def _lengthened(self, usage: Usage) -> Usage:
        """Only a model that gave up nothing gets more context: otherwise the room is better spent on it."""
        setup, options = usage.setup, self._options
        gave_up_layers = options.layers is None and setup.layers - setup.cpu_ffn_layers < self._layout.layers
        gave_up_experts = options.cpu_expert_layers is None and setup.cpu_expert_layers
        if options.context or not usage.gpus or gave_up_layers or gave_up_experts:
            return usage
        if setup.kv_type != self._kv_types[0]:
            return usage
        for context in LONGER_CONTEXTS:
            longer = self._meter.usage(replace(setup, context=min(context, self._longest)))
            if longer.fits and all(gpu.total + SPARE <= gpu.limit for gpu in longer.gpus):
                return longer
        return usage
