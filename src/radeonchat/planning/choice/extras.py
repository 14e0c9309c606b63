"""What a plan gains from the memory that its layers and context leave over."""

from itertools import pairwise

from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.planning.memory.usage import Meter, Usage
from radeonchat.planning.shape.drafting import LONGEST_DRAFT

MOST_SLOTS = 4
# Below this many times the experts that one token uses, nearly every one would have to cross the bus.
_LEAST_CACHED_TOKENS = 2


def with_expert_cache(meter: Meter, usage: Usage, options: LoadOptions) -> Usage:
    """Every expert in RAM, and the GPU's room given to copies of the busiest, in place of fixed layers."""
    layout, budget, setup = meter.layout, meter.budget, usage.setup
    blocks = layout.layers - 1
    if not (
        usage.fits and len(usage.gpus) == 1 and setup.cpu_expert_layers and setup.layers == layout.layers
    ):
        return usage
    suits = options.cpu_expert_layers is None and setup.cpu_expert_layers > blocks // 4
    if not (suits if options.expert_cache is None else options.expert_cache) or budget.gpus[0].integrated:
        return usage
    moved = setup.cpu_expert_layers if options.cpu_expert_layers else blocks
    bare = meter.usage(replace(setup, cpu_expert_layers=moved))
    size = min(bare.room, layout.experts[moved])
    if meter.largest_buffer and layout.activations.largest_experts:
        # The copies of all blocks' largest kind of tensor lie in one buffer.
        busiest = max(after - before for before, after in pairwise(layout.experts))
        size = min(size, meter.largest_buffer * busiest // layout.activations.largest_experts * 15 // 16)
    # Unpinned, the experts would cross the bus several times more slowly.
    pinned = bare.ram <= budget.ram_bytes // 2 or (options.expert_cache and bare.fits)
    least = min(_LEAST_CACHED_TOKENS * layout.expert_share, 0.5) * layout.experts[moved]
    return meter.usage(replace(bare.setup, expert_cache=size)) if pinned and size >= max(least, 1) else usage


def with_rollback(meter: Meter, usage: Usage, reserved: int) -> Usage:
    """Lets a recurrent model check guesses from earlier text."""
    if meter.layout.can_roll_back and not usage.setup.rollback:
        return _if_it_fits(meter.usage(replace(usage.setup, rollback=LONGEST_DRAFT)), reserved) or usage
    return usage


def with_slots(meter: Meter, usage: Usage, reserved: int) -> Usage:
    wider = (meter.usage(replace(usage.setup, slots=slots)) for slots in range(MOST_SLOTS, 1, -1))
    return next(filter(None, (_if_it_fits(other, reserved) for other in wider)), usage)


def _if_it_fits(usage: Usage, reserved: int) -> Usage | None:
    return usage if usage.fits and usage.room >= reserved else None
