"""Works out what one setup puts on each device, and by how much that exceeds the budget."""

from collections.abc import Sequence

from msgspec import Struct

from radeonchat.base.text import MIB
from radeonchat.planning.memory.buffers import Setup, Sizes
from radeonchat.planning.memory.dry_runs import Corrections
from radeonchat.planning.shape.drafting import Drafting
from radeonchat.planning.shape.layout import Layout
from radeonchat.planning.values import Budget, DryRunResult, GpuBudget, GpuPlan

MARGIN = 256 * MIB  # left free on each GPU, for the estimate's error and for the desktop
WORKER_RAM = 200 * MIB  # the process itself: Python, the libraries, the vocabulary


class Usage(Struct, frozen=True):
    setup: Setup
    gpus: tuple[GpuPlan, ...]
    ram_weights: int
    ram_cache: int
    ram: int
    gpu_shortfall: int
    ram_shortfall: int
    oversize: int  # by how much one tensor exceeds the driver's largest buffer

    @property
    def fits_gpus(self) -> bool:
        return not (self.gpu_shortfall or self.oversize)

    @property
    def fits(self) -> bool:
        return not (self.gpu_shortfall or self.oversize or self.ram_shortfall)

    @property
    def room(self) -> int:
        """What is left on the first GPU."""
        return self.gpus[0].limit - self.gpus[0].total if self.gpus else 0


class Meter:
    def __init__(
        self, layout: Layout, drafting: Drafting | None, budget: Budget, dry_runs: Sequence[DryRunResult]
    ) -> None:
        self.layout, self.drafting, self.budget = layout, drafting, budget
        self.largest_buffer = largest_buffer(budget)
        self._limits = [(gpu, self._limit(gpu)) for gpu in budget.gpus]
        self._corrections = Corrections(layout, drafting, dry_runs)
        self._measured: dict[Setup, Usage] = {}

    def usage(self, setup: Setup) -> Usage:
        if (usage := self._measured.get(setup)) is None:
            usage = self._measured[setup] = self._measure(setup)
        return usage

    def _measure(self, setup: Setup) -> Usage:
        sizes = self._corrections.sizes(setup)
        gpus: list[GpuPlan] = []
        start, shortfall, borrowed_ram = sizes.first_gpu_layer, 0, 0
        # Each GPU with its limit and overhead; the first of them has larger working buffers.
        cards = [(gpu, limit, sizes.overhead(gpu)) for gpu, limit in self._limits[: setup.gpus]]
        later_working = sizes.gpu_working(is_first=False) if len(cards) > 1 else 0
        for index, (gpu, limit, overhead) in enumerate(cards):
            working = later_working if gpus else sizes.gpu_working(is_first=True)
            later_room = sum(max(most - taken - later_working, 0) for _, most, taken in cards[index + 1 :])
            end = self._end_of_share(sizes, start, max(limit - overhead - working, 0), later_room)
            if end == start:
                continue
            weights, cache = sizes.gpu_weights(start, end), sizes.cache(start, end)
            share, shaders, experts = float(end - start), sizes.shaders(gpu), setup.expert_cache
            gpus.append(GpuPlan(gpu.id, weights, cache, working, overhead, share, limit, shaders, experts))
            total = gpus[-1].total
            shortfall += max(total - limit, 0)
            if gpu.integrated:
                borrowed_ram += max(total - gpu.dedicated_bytes, 0)
            start = end
        weights, cache = sizes.ram_weights(), sizes.cache(0, sizes.first_gpu_layer)
        ram = weights + cache + sizes.ram_working() + WORKER_RAM
        ram_shortfall = max(ram + borrowed_ram - self.budget.ram_bytes, 0)
        oversize = max(sizes.largest_tensor() - self.largest_buffer, 0) if gpus and self.largest_buffer else 0
        return Usage(setup, tuple(gpus), weights, cache, ram, shortfall, ram_shortfall, oversize)

    def _limit(self, gpu: GpuBudget) -> int:
        free = gpu.free_bytes
        if gpu.integrated:
            free = min(free, gpu.dedicated_bytes + self.budget.ram_bytes)
        return max(free - MARGIN, 0)

    def _end_of_share(self, sizes: Sizes, start: int, room: int, later_room: int) -> int:
        """GPUs take consecutive layers in proportion to their room. The last one takes what is left."""
        last = self.layout.layers
        if not later_room:
            return last

        def held(end: int) -> int:
            return sizes.gpu_weights(start, end) + sizes.cache(start, end)

        remaining = held(last)
        fair = min(remaining * room // (room + later_room), room)
        # Most layers are alike, so this guess is at most a step or two off.
        end = start + (last - start) * fair // max(remaining, 1)
        size, guess = held(end), end
        while size < fair:
            end += 1
            size = held(end)
        while size > room or (start < end <= guess and held(end - 1) >= fair):
            end -= 1
            size = held(end)
        return end


def largest_buffer(budget: Budget) -> int | None:
    return min((gpu.max_allocation for gpu in budget.gpus if gpu.max_allocation), default=None)
