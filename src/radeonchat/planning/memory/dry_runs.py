"""Corrects the estimates by what the engine reported for the same or a similar setup."""

from collections.abc import Sequence

from msgspec import Struct

from radeonchat.planning.memory.buffers import Setup, Sizes
from radeonchat.planning.shape.drafting import Drafting
from radeonchat.planning.shape.layout import Layout
from radeonchat.planning.values import DryRunResult

REMEMBERED = 8  # only the latest dry runs are used, to keep planning instant
_ROUNDING = 2**20  # the engine's figure is rounded, and includes a quantised cache's small tables


class _Correction(Struct, frozen=True):
    setup: Setup
    cache_factor: float
    unforeseen_cache: int  # for each layer, of a model whose header showed no cache at all
    gpu_factor: float
    ram_factor: float


class _CorrectedSizes(Sizes):
    def __init__(self, layout: Layout, setup: Setup, correction: _Correction, same_graph: bool) -> None:
        super().__init__(layout, setup)
        self._correction = correction
        # A smaller figure for one kind of graph says nothing about another kind.
        self._least_factor = 0 if same_graph else 1

    def cache(self, start: int, end: int) -> int:
        foreseen = round(super().cache(start, end) * self._correction.cache_factor)
        return foreseen + self._correction.unforeseen_cache * (end - start)

    def gpu_working(self, is_first: bool) -> int:
        return round(super().gpu_working(is_first) * max(self._correction.gpu_factor, self._least_factor))

    def ram_working(self) -> int:
        return round(super().ram_working() * max(self._correction.ram_factor, self._least_factor))


class Corrections:
    def __init__(self, layout: Layout, drafting: Drafting | None, dry_runs: Sequence[DryRunResult]) -> None:
        self._layout = layout
        self._latest_first = [
            _correction(layout, drafting, result) for result in reversed(dry_runs[-REMEMBERED:])
        ]
        self._by_graph: dict[object, list[_Correction]] = {}
        for correction in self._latest_first:
            self._by_graph.setdefault(_graph(layout, correction.setup), []).append(correction)

    def sizes(self, setup: Setup) -> Sizes:
        if not self._latest_first:
            return Sizes(self._layout, setup)
        alike = self._by_graph.get(_graph(self._layout, setup))
        if not alike:
            return _CorrectedSizes(self._layout, setup, self._latest_first[0], same_graph=False)

        def distance(correction: _Correction) -> tuple[bool, int, int]:
            other = correction.setup
            moved = abs(other.layers - setup.layers) + abs(other.cpu_expert_layers - setup.cpu_expert_layers)
            return other.kv_type != setup.kv_type, abs(other.context - setup.context), moved

        return _CorrectedSizes(self._layout, setup, min(alike, key=distance), same_graph=True)


def _graph(layout: Layout, setup: Setup) -> object:
    split = setup.layers < layout.layers
    moved = split, setup.cpu_expert_layers > 0, setup.cpu_ffn_layers > 0
    return setup.gpus, moved, setup.flash_attention, setup.micro_batch, setup.drafting is None


def _correction(layout: Layout, drafting: Drafting | None, result: DryRunResult) -> _Correction:
    plan = result.plan
    flash_attention = plan.flash_attention is not False
    setup = Setup(
        len(plan.gpus),
        plan.layers + plan.cpu_ffn_layers,
        plan.cpu_expert_layers,
        plan.context,
        plan.kv_type,
        flash_attention,
        plan.micro_batch,
        plan.cpu_ffn_layers,
        plan.slots,
        plan.rollback,
        drafting if plan.draft else None,
    )
    sizes = Sizes(layout, setup)
    expected, reported = sizes.cache(0, layout.layers), sum(result.gpu_cache) + result.ram_cache
    if abs(reported - expected) < _ROUNDING:
        reported = expected
    gpu_factors = (size / max(sizes.gpu_working(n == 0), 1) for n, size in enumerate(result.gpu_working))
    return _Correction(
        setup,
        cache_factor=reported / expected if expected else 1,
        unforeseen_cache=0 if expected else reported // layout.layers,
        gpu_factor=max(gpu_factors, default=1),
        ram_factor=result.ram_working / max(sizes.ram_working(), 1),
    )
