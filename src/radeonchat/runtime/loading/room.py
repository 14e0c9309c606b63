"""Whether a model may load beside those that are running, and which of them must go first. Pure."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.planning import Budget, Plan


class Neighbour(Struct, frozen=True):
    """Another running model. The GPU figures are by the GPU's id."""

    path: Path
    held: dict[str, int]
    promised: dict[str, int] = {}  # to a projector that no picture has called for yet
    ram: int = 0
    mapped: int = 0  # the part of `ram` that the system counts as free, since it could be read again
    movable: bool = True


class Crowded(Exception):
    """That neighbour must be unloaded first. None means that no room can be made on the GPU."""

    def __init__(self, neighbour: Path | None) -> None:
        super().__init__(neighbour)
        self.neighbour = neighbour


def _shifted(budget: Budget, gpus: Sequence[dict[str, int]], ram: int, sign: int) -> Budget:
    def free(gpu_id: str, now: int, total: int) -> int:
        return max(0, min(total, now + sign * sum(each.get(gpu_id, 0) for each in gpus)))

    shifted = tuple(replace(g, free_bytes=free(g.id, g.free_bytes, g.total_bytes)) for g in budget.gpus)
    return replace(budget, gpus=shifted, ram_bytes=max(0, budget.ram_bytes + sign * ram))


def beside(measured: Budget, neighbours: Sequence[Neighbour]) -> Budget:
    """What a model may take without harming them."""
    return _shifted(measured, [n.promised for n in neighbours], sum(n.mapped for n in neighbours), -1)


def without(measured: Budget, neighbours: Sequence[Neighbour]) -> Budget:
    """What would be measured once they have gone."""
    return _shifted(measured, [n.held for n in neighbours], sum(n.ram - n.mapped for n in neighbours), +1)


def who_must_leave(
    plan_for: Callable[[Budget], Plan], measured: Budget, neighbours: Sequence[Neighbour]
) -> Neighbour | None:
    """The first of `neighbours` whose going helps. None if the plan is the one that it would get alone."""

    def outcome(leaving: Sequence[Neighbour]) -> tuple[object, ...]:
        staying = [neighbour for neighbour in neighbours if neighbour not in leaving]
        plan = plan_for(beside(without(measured, leaving), staying))
        placed = (plan.layers, plan.cpu_expert_layers, plan.cpu_ffn_layers, [gpu.id for gpu in plan.gpus])
        extras = (plan.draft is not None, plan.expert_cache_bytes, plan.projector and plan.projector.on_gpu)
        return (plan.fits, plan.context, plan.kv_type, *placed, *extras)

    leaving = [neighbour for neighbour in neighbours if neighbour.movable]
    if not leaving:
        return None
    alone = outcome(leaving)
    for neighbour in reversed(leaving.copy()):
        if outcome(others := [other for other in leaving if other is not neighbour]) == alone:
            leaving = others
    return leaving[0] if leaving else None
