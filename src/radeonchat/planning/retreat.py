"""A smaller plan after a load has failed, which shows that the budget promised too much."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.models import ModelInfo
from radeonchat.planning.choice.search import (
    LONGER_CONTEXTS,
    MICRO_BATCH,
    SHORTER_CONTEXTS,
    SMALLEST_MICRO_BATCH,
    Ceiling,
)
from radeonchat.planning.memory.usage import MARGIN
from radeonchat.planning.planner import plan_below
from radeonchat.planning.values import Budget, DryRunResult, Plan

KEPT_SHARE = 0.7  # of the buffers that did not fit a GPU


def smaller_plan(
    model: ModelInfo,
    budget: Budget,
    options: LoadOptions,
    failed: Plan,
    cause: str,
    dry_runs: Sequence[DryRunResult] = (),
) -> Plan | None:
    """None when no smaller plan on the same backend is left, or none would help against `cause`."""
    ceiling = Ceiling(failed.context, failed.micro_batch, pinning=not failed.mmap, extras=False)
    # An earlier step may have gone below the options already.
    options = replace(
        options,
        context=options.context and failed.context,
        layers=options.layers and failed.layers,
        kv_type=failed.kv_type if options.kv_type else None,
    )
    if cause == "out_of_vram" and failed.gpus:
        budget = _shrunk(budget, failed)
    elif cause == "kv_quant_needs_flash_attention" and failed.kv_type != "f16":
        options = replace(options, kv_type="f16")
    elif (lower := _lowered(ceiling, options, failed, cause)) != ceiling:
        ceiling = lower
        options = replace(options, context=options.context and lower.context)
    else:
        return None
    if not failed.gpus:
        budget = replace(budget, gpus=())
    for relaxed in _relaxations(options):
        plan = plan_below(ceiling, model, budget, relaxed, dry_runs)
        overflows_gpu = plan.problem is not None and plan.problem.cause != "out_of_ram"
        if not overflows_gpu and bool(plan.gpus) == bool(failed.gpus):
            return plan
    return None


def _shrunk(budget: Budget, failed: Plan) -> Budget:
    allowed = {gpu.id: int(gpu.buffers * KEPT_SHARE) + gpu.overhead + MARGIN for gpu in failed.gpus}
    gpus = (gpu for gpu in budget.gpus if gpu.id in allowed)
    return replace(budget, gpus=tuple(replace(g, free_bytes=min(g.free_bytes, allowed[g.id])) for g in gpus))


def _lowered(ceiling: Ceiling, options: LoadOptions, failed: Plan, cause: str) -> Ceiling:
    shorter = min(max(failed.context // 4, SHORTER_CONTEXTS[-1]), LONGER_CONTEXTS[0], failed.context)
    if cause == "out_of_ram":
        batch = min(failed.micro_batch, MICRO_BATCH)
        return replace(
            ceiling, context=shorter if failed.mmap else failed.context, micro_batch=batch, pinning=False
        )
    if cause not in ("allocation_limit", "device_lost"):
        return ceiling
    # A job that timed out is cured by its size alone, and a context that the user chose goes last.
    first_try = failed.micro_batch >= MICRO_BATCH
    keeps_context = first_try and (cause == "device_lost" or options.context is not None)
    batch = max(min(failed.micro_batch, MICRO_BATCH) // 4, SMALLEST_MICRO_BATCH)
    return replace(ceiling, context=failed.context if keeps_context else shorter, micro_batch=batch)


def _relaxations(options: LoadOptions) -> Iterator[LoadOptions]:
    """Speed is given up before the context, which the conversation may need."""
    yield options
    options = replace(
        options, cpu_expert_layers=None, cpu_ffn_layers=None, layers=None, expert_cache=None, mtp=None
    )
    yield options
    yield replace(options, context=None)
