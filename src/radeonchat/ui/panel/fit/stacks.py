"""Who takes how much of each GPU. Where there is a reading, the sums are the reading's."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.text import MIB
from radeonchat.hardware import Reading
from radeonchat.planning import Budget, GpuBudget, GpuPlan, Plan
from radeonchat.runtime import State
from radeonchat.ui.look.tokens import Token

_WORTH_NAMING = 256 * MIB
_TRIFLE = 16 * MIB
_USER_COLOURS: tuple[Token, ...] = ("muted", "disabled")


class Segment(Struct, frozen=True):
    name: str
    size: int
    colour: Token


class Stack(Struct, frozen=True):
    title: str
    capacity: int
    segments: tuple[Segment, ...]
    excess: int = 0  # over the limit, which leaves a margin free
    spilled: int = 0

    @property
    def used(self) -> int:
        return sum(segment.size for segment in self.segments)

    @property
    def legend(self) -> tuple[Segment, ...]:
        free = Segment("Free", max(self.capacity - self.used, 0), "hairline")
        last = Segment("Too much by", self.excess, "error") if self.excess else free
        return (
            *self.segments,
            last,
            *([Segment("Pushed out to RAM", self.spilled, "warning")] * bool(self.spilled)),
        )


def stacks_of(plan: Plan, state: State, readings: Mapping[str, Reading], *, running: bool) -> list[Stack]:
    assert state.budget is not None
    known, stacks = {gpu.id: gpu for gpu in state.budget.gpus}, []
    for placed in plan.gpus:
        if gpu := known.get(placed.id):
            reading = readings.get(gpu.id, Reading())
            if running and reading.vram_used is not None and reading.vram_ours and not gpu.integrated:
                stacks.append(_as_read(gpu, placed, reading, state))
            else:
                stacks.append(_as_planned(gpu, placed, reading, plan))
    return stacks or [_in_ram(plan, state.budget, state.machine.ram_total if state.machine else 0)]


def _as_planned(gpu: GpuBudget, placed: GpuPlan, reading: Reading, plan: Plan) -> Stack:
    others = max(gpu.total_bytes - gpu.free_bytes, 0)
    if reading.vram_used is not None and not gpu.integrated:
        others = reading.vram_used - (reading.vram_ours or 0)
    projector = plan.projector if placed is plan.gpus[0] else None
    pictures = projector.bytes if projector and projector.on_gpu else 0
    segments = (
        *_other_programs(others, reading),
        *_the_model(placed.weights, placed.cache, placed.experts, pictures),
        Segment("Working space", placed.working + placed.overhead, "pink"),
    )
    return Stack(gpu.name, gpu.total_bytes, segments, max(placed.total - placed.limit, 0))


def _as_read(gpu: GpuBudget, placed: GpuPlan, reading: Reading, state: State) -> Stack:
    assert state.host and state.loaded and reading.vram_used is not None
    left = reading.vram_ours or 0
    others = _other_programs(reading.vram_used - left, reading)

    def take(size: int) -> int:
        nonlocal left
        taken = max(0, min(size, left))
        left -= taken
        return taken

    guests = [host.loaded for host in state.hosts.values() if host.loaded and host is not state.host]
    guests_bytes = take(
        sum(each.used_bytes or each.plan.gpu_bytes for each in guests if each.device == gpu.id)
    )
    projector = state.loaded.projector if state.loaded.device == gpu.id else None
    spilled = reading.evicted or 0
    # The driver does not say which buffers it moved; the weights are the likeliest.
    weights, pictures = take(placed.weights - spilled), take(projector.gpu_bytes if projector else 0)
    model = _the_model(weights, take(placed.cache), take(placed.experts), pictures)
    beside = [Segment("Other models", guests_bytes, "accent_hover")] * bool(guests_bytes)
    segments = (*others, *beside, *model, Segment("Working space", left, "pink"))
    return Stack(gpu.name, reading.vram_total or gpu.total_bytes, segments, spilled=spilled)


def _other_programs(size: int, reading: Reading) -> list[Segment]:
    named = []
    for user, colour in zip(reading.users, _USER_COLOURS, strict=False):
        if (share := min(user.bytes, size)) >= _WORTH_NAMING:
            named.append(Segment(user.name, share, colour))
            size -= share
    if named and size < _TRIFLE:
        return [*named[:-1], replace(named[-1], size=named[-1].size + size)]
    return [*named, Segment("Other programs", size, "outline")]


def _the_model(weights: int, cache: int, experts: int, pictures: int) -> list[Segment]:
    optional = (Segment("Expert cache", experts, "blue"), Segment("Reading pictures", pictures, "ok"))
    always = [Segment("Model", weights, "accent"), Segment("Context", cache, "teal")]
    return [*always, *(segment for segment in optional if segment.size)]


def _in_ram(plan: Plan, budget: Budget, ram_total: int) -> Stack:
    total, pictures = max(ram_total, budget.ram_bytes), plan.projector.bytes if plan.projector else 0
    model = _the_model(plan.ram_bytes - plan.kv_bytes, plan.kv_bytes, 0, pictures)
    segments = (Segment("Other programs", total - budget.ram_bytes, "outline"), *model)
    return Stack("RAM", total, segments, max(plan.ram_bytes - budget.ram_bytes, 0))
