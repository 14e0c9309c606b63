"""What the fit panel offers and says, worked out from the runtime's state."""

from typing import Literal

from msgspec.structs import replace

from radeonchat.base.load_options import BACKEND_NAMES, MAX_CONTEXT, MIN_CONTEXT, Backend, LoadOptions
from radeonchat.base.text import format_bytes
from radeonchat.planning import Plan
from radeonchat.runtime import State

ALL_GPUS = "all"
_GPU_BACKENDS: tuple[Backend, ...] = ("vulkan", "rocm")

Option = tuple[str, object]


def gpu_options(state: State) -> list[Option]:
    names = {gpu.pci: gpu.short_name for gpu in (state.machine.gpus if state.machine else ())}
    names |= {gpu.id: gpu.name for gpu in (state.budget.gpus if state.budget else ())}
    twins = len(set(names.values())) < len(names)
    options = [(f"{name} ({device})" if twins else name, device) for device, name in names.items()]
    return [*options, *([("All together", ALL_GPUS)] if len(options) > 1 else [])]


def gpu_names(plan: Plan, state: State) -> str:
    names = {gpu.id: gpu.name for gpu in (state.budget.gpus if state.budget else ())}
    return " + ".join(names.get(gpu.id, gpu.id) for gpu in plan.gpus) or "none"


def backend_options(state: State) -> list[Option]:
    def words(backend: Backend) -> str:
        why = state.unusable.get(backend, "")
        return f"{BACKEND_NAMES[backend]} ({why[:1].lower()}{why[1:]})" if why else BACKEND_NAMES[backend]

    return [(words(backend), backend) for backend in (*_GPU_BACKENDS, "cpu")]


def next_backend(plan: Plan, options: LoadOptions, state: State) -> Backend:
    """The one that loading this plan would end on, as far as is known."""
    winner = state.host.outlook.winner if state.host and state.host.outlook else None
    wanted = (options.backend, winner.backend if winner else None, *_GPU_BACKENDS)
    usable = (backend for backend in wanted if backend in _GPU_BACKENDS and backend not in state.unusable)
    return next(usable, "cpu") if plan.gpus else "cpu"


def options_in_force(state: State, chosen_gpu: str) -> LoadOptions:
    """The chosen GPU is remembered for all models, and holds while that GPU is present."""
    present = any(device == chosen_gpu for _, device in gpu_options(state))
    return (
        replace(state.options, device=chosen_gpu) if present and not state.options.device else state.options
    )


def context_stops(trained: int) -> list[int]:
    """Four stops for each doubling, so that short contexts get as much of the slider as long ones."""
    stops = (2**power * quarters // 4 for power in range(10, 24) for quarters in range(4, 8))
    longest = max(min(trained, MAX_CONTEXT), MIN_CONTEXT)
    return [*(stop for stop in (256, 512, *stops) if stop < longest), longest]


def is_whole(plan: Plan) -> bool:
    return plan.layers == plan.total_layers and not plan.cpu_expert_layers


def verdict(
    plan: Plan, options: LoadOptions, state: State, *, running: bool
) -> tuple[str, Literal["ok", "warning", "error"]]:
    """For the plan that runs it agrees with the status chip, even after the banner was dismissed."""
    if running and state.loaded and state.health == "bad":
        if not state.loaded.fell_back:
            return "Part of the model was pushed out of the GPU's memory, which slows it down.", "warning"
        if plan.gpus:
            backend = BACKEND_NAMES[state.loaded.backend]
            return f"It runs on {backend}, because the first choice did not work.", "warning"
        return "It runs on the CPU, because the GPU could not be used.", "error"
    if plan.problem:
        return plan.problem.message, "error"
    if plan.gpus and not running and next_backend(plan, options, state) == "cpu":
        then = f"{plan.summary[0].lower()}{plan.summary[1:]}"
        return f"It will run on the CPU until an engine for this GPU works. Then {then}", "warning"
    winner = state.host.outlook.winner if state.host and state.host.outlook else None
    if winner and winner.beat_a_gpu and winner.backend == "cpu" and options.backend is None:
        return "The model runs on the CPU, which was faster when it was last timed.", "warning"
    return plan.summary, "ok" if is_whole(plan) else "warning"


def speed_line(plan: Plan, backend: Backend, state: State, *, running: bool) -> str:
    if running and state.tokens_per_second:
        return f"{_speed(state.tokens_per_second)} tokens/s, measured"
    if state.model is None or not plan.fits or (plan.gpus and backend == "cpu"):
        return ""
    speed, source = state.speeds.pace(state.model, plan, backend)
    if source == "measured":
        return f"{_speed(speed)} tokens/s, measured"
    basis = "judging by other models here" if source == "corrected" else "an estimate"
    return f"About {_speed(speed)} tokens/s ({basis})"


def figures(plan: Plan, backend: Backend, state: State, *, running: bool) -> list[str]:
    lines = [speed_line(plan, backend, state, running=running)]
    history = state.speeds.of(state.model, plan, backend) if state.model else []
    if history and (slowdown := state.speeds.slowdown(history[-1])):
        lines.append(f"It is {slowdown}")
    if plan.gpus:
        lines.append(
            f"Planned: {format_bytes(plan.gpu_bytes)} of VRAM, {format_bytes(plan.ram_bytes)} of RAM"
        )
    if plan.projector:
        seen = state.loaded.projector if running and state.loaded else None
        on_gpu = seen.device is not None if seen else plan.projector.on_gpu
        slower = f"on the CPU, in {format_bytes(plan.projector.bytes)} of RAM"
        lines.append(f"Pictures are read {'on the GPU' if on_gpu else slower}")
    return [line for line in lines if line]


def speed_history(plan: Plan, state: State) -> list[str]:
    """For this model and plan, the latest first."""
    lines = []
    for record in reversed(state.speeds.of(state.model, plan) if state.model else []):
        setup = ", ".join(
            filter(None, [BACKEND_NAMES[record.backend], record.driver, f"engine {record.engine[:6]}"])
        )
        lines.append(f"{_speed(record.median)} tokens/s on {record.day}: {setup}")
    return lines


def _speed(tokens_per_second: float) -> str:
    return f"{tokens_per_second:,.0f}" if tokens_per_second >= 10 else f"{tokens_per_second:.1f}"
