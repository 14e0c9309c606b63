"""What the fit panel offers and says, worked out from the runtime's state."""

from typing import Literal

from msgspec.structs import replace

from radeonchat.base.load_options import BACKEND_NAMES, MAX_CONTEXT, MIN_CONTEXT, LoadOptions
from radeonchat.base.text import format_bytes
from radeonchat.planning import Plan
from radeonchat.runtime import State

ALL_GPUS = "all"
AUTOMATIC = ("Automatic", None)


def gpu_options(state: State) -> list[tuple[str, object]]:
    names = {gpu.pci: gpu.short_name for gpu in (state.machine.gpus if state.machine else ())}
    names |= {gpu.id: gpu.name for gpu in (state.budget.gpus if state.budget else ())}
    twins = len(set(names.values())) < len(names)
    options = [(f"{name} ({device})" if twins else name, device) for device, name in names.items()]
    return [AUTOMATIC, *options, *([("All together", ALL_GPUS)] if len(options) > 1 else [])]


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


def verdict(plan: Plan, running: State | None) -> tuple[str, Literal["ok", "warning", "error"]]:
    """For the plan that runs it agrees with the status chip, even after the banner was dismissed."""
    if running and running.loaded and running.health == "bad":
        if not running.loaded.fell_back:
            return "Part of the model was pushed out of the GPU's memory, which slows it down.", "error"
        if plan.gpus:
            backend = BACKEND_NAMES[running.loaded.backend]
            return f"It runs on {backend}, because the first choice did not work.", "error"
        return "It runs on the CPU, because the GPU could not be used.", "error"
    if plan.problem:
        return plan.problem.message, "error"
    whole = plan.layers == plan.total_layers and not plan.cpu_expert_layers
    return plan.summary, "ok" if whole else "warning"


def figures(plan: Plan, running: State | None) -> list[str]:
    lines = []
    if running and running.tokens_per_second:
        lines.append(f"{_speed(running.tokens_per_second)} tokens/s, measured")
    elif plan.fits:
        lines.append(f"About {_speed(plan.expected_tokens_per_second)} tokens/s (an estimate)")
    if plan.gpus:
        used = running.loaded.used_bytes if running and running.loaded else None
        using = "" if used is None else f", using {format_bytes(used)}"
        lines.append(f"GPU: planned {format_bytes(plan.gpu_bytes)}{using}")
        lines.append(f"RAM: planned {format_bytes(plan.ram_bytes)}")
    return lines


def _speed(tokens_per_second: float) -> str:
    return f"{tokens_per_second:,.0f}" if tokens_per_second >= 10 else f"{tokens_per_second:.1f}"
