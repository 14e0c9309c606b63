"""Other plans than the automatic one: for short chats, and for a race to try."""

from typing import Any

from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.models import ModelInfo
from radeonchat.planning.choice.search import USEFUL_CONTEXT
from radeonchat.planning.planner import plan_model
from radeonchat.planning.values import Budget


def for_short_chats(model: ModelInfo, budget: Budget, options: LoadOptions) -> LoadOptions:
    """Whole layers in place of an automatic feed-forward split, which leaves the CPU more weights to read."""
    may_split = options.cpu_ffn_layers is None and (options.context or 0) > USEFUL_CONTEXT
    if may_split and (split := plan_model(model, budget, options)).cpu_ffn_layers:
        whole_layers = replace(options, cpu_ffn_layers=0)
        plan = plan_model(model, budget, whole_layers)
        if plan.fits and plan.context >= split.context:
            return whole_layers
    return options


def alternatives(model: ModelInfo, budget: Budget, options: LoadOptions) -> list[tuple[str, LoadOptions]]:
    """Other ways to run the model that might be faster, each with a name and one automatic option fixed."""
    plan = plan_model(model, budget, options)
    changes: dict[str, dict[str, Any]] = {
        "expert cache": {"expert_cache": True},
        "fixed experts": {"expert_cache": False},
        "whole layers": {"cpu_ffn_layers": 0},
        "MTP": {"mtp": True},
        "no MTP": {"mtp": False},
    }
    if plan.gpus:
        size = 1024 if plan.micro_batch != 1024 else 512
        changes[f"micro-batch {size:,}"] = {"micro_batch": size}
    if plan.gpus and (missing := plan.total_layers - plan.layers) and not plan.cpu_ffn_layers:
        # Fewer bytes leave the GPU with each of these than with a whole layer, so it takes more of them.
        counts = range(missing, plan.total_layers)
        plans = (plan_model(model, budget, replace(options, cpu_ffn_layers=count)) for count in counts)
        if split := next((p for p in plans if p.layers + p.cpu_ffn_layers == p.total_layers), None):
            changes["all attention on the GPU"] = {"cpu_ffn_layers": split.cpu_ffn_layers}
    found = []
    for name, change in changes.items():
        other = replace(options, **change)
        if all(getattr(options, field) is None for field in change):
            changed = plan_model(model, budget, other)
            if changed.fits and changed != plan and changed.context >= min(plan.context, USEFUL_CONTEXT):
                found.append((name, other))
    return found
