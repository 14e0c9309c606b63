"""From a model, a budget and options to a complete plan."""

from collections.abc import Sequence

from msgspec.structs import replace

from radeonchat.base.load_options import MAX_CONTEXT, LoadOptions
from radeonchat.models import ModelInfo
from radeonchat.planning import advice, speed
from radeonchat.planning.layout import EXPERT_TENSORS, layout_of
from radeonchat.planning.search import Ceiling, Search
from radeonchat.planning.usage import Meter, Usage, largest_buffer
from radeonchat.planning.values import Budget, DryRunResult, Plan

GPU_ONLY_THREADS = 4  # the CPU then only looks tokens up, and more threads cost more to wake than they save

_AUTOMATIC = LoadOptions()


def plan_model(
    model: ModelInfo, budget: Budget, options: LoadOptions = _AUTOMATIC, dry_runs: Sequence[DryRunResult] = ()
) -> Plan:
    """The fastest plan that fits and keeps the options; else the closest one, with its `problem`."""
    return plan_below(Ceiling(), model, budget, options, dry_runs)


def plan_below(
    ceiling: Ceiling,
    model: ModelInfo,
    budget: Budget,
    options: LoadOptions,
    dry_runs: Sequence[DryRunResult] = (),
) -> Plan:
    budget = _usable(budget, options)
    layout = layout_of(model, largest_buffer(budget))
    meter = Meter(layout, budget, dry_runs)
    search = Search(meter, options, ceiling)
    usage = any_layers = any_context = search.best()
    setup = usage.setup
    if options.layers is not None:
        any_layers = Search(meter, replace(options, layers=None), ceiling).best()
    if options.context is not None:
        any_context = Search(meter, replace(options, context=None), ceiling).best()
    longest = min(max(layout.trained_context, setup.context), MAX_CONTEXT)
    most_context = search.longest_context(any_context.setup, longest)
    most_layers = any_layers.setup.layers

    cpu_computes = setup.layers < layout.layers or setup.cpu_expert_layers > 0
    threads = options.threads or max(
        min(budget.cpu_cores, budget.cpu_cores if cpu_computes else GPU_ONLY_THREADS), 1
    )
    forced_flash = True if setup.kv_type != "f16" else options.flash_attention
    return Plan(
        fits=usage.fits,
        layers=setup.layers,
        total_layers=layout.layers,
        cpu_expert_layers=setup.cpu_expert_layers,
        context=setup.context,
        kv_type=setup.kv_type,
        flash_attention=setup.flash_attention and forced_flash,
        micro_batch=setup.micro_batch,
        threads=threads,
        mmap=not (ceiling.pinning and _copies_weights(usage, budget, cpu_computes)),
        cpu_tensors=_expert_patterns(setup.cpu_expert_layers),
        gpus=usage.gpus,
        kv_bytes=usage.ram_cache + sum(gpu.cache for gpu in usage.gpus),
        gpu_bytes=sum(gpu.total for gpu in usage.gpus),
        ram_bytes=usage.ram,
        expected_tokens_per_second=speed.tokens_per_second(layout, budget, usage, threads),
        problem=None
        if usage.fits
        else advice.problem(meter, usage, most_layers if any_layers.fits else None, most_context),
        notes=advice.notes(layout, options, usage),
        most_layers=most_layers,
        most_context=most_context,
        has_experts=layout.experts[-1] > 0,
    )


def _usable(budget: Budget, options: LoadOptions) -> Budget:
    """Unasked, a model never spreads to an integrated GPU, which is no faster than the RAM it borrows."""
    if options.backend == "cpu":
        return replace(budget, gpus=())
    others = (gpu for gpu in budget.gpus[1:] if options.all_gpus or not gpu.integrated)
    return replace(budget, gpus=(*budget.gpus[:1], *others))


def _copies_weights(usage: Usage, budget: Budget, cpu_computes: bool) -> bool:
    """Weights in pinned RAM reach the GPU several times faster than a mapped file's, but cannot be paged."""
    if not usage.gpus or not usage.fits:
        return False
    if budget.gpus[0].integrated:
        return not cpu_computes  # a mapping would hold the weights in the one pool a second time
    return cpu_computes and usage.ram <= budget.ram_bytes // 2  # AMD's drivers pin at most half of the RAM


def _expert_patterns(blocks: int) -> tuple[str, ...]:
    numbers = "|".join(map(str, range(blocks)))
    return (rf"blk\.({numbers})\.{EXPERT_TENSORS}",) if blocks else ()
