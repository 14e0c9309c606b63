"""From a model, a budget and options to a complete plan."""

from collections.abc import Sequence

from msgspec.structs import replace

from radeonchat.base.load_options import MAX_CONTEXT, LoadOptions
from radeonchat.models import ModelInfo
from radeonchat.planning import speed
from radeonchat.planning.choice import advice
from radeonchat.planning.choice.extras import with_expert_cache, with_rollback, with_slots
from radeonchat.planning.choice.search import USEFUL_CONTEXT, Ceiling, Search
from radeonchat.planning.memory.buffers import Setup, Sizes
from radeonchat.planning.memory.projectors import plan_projector
from radeonchat.planning.memory.usage import Meter, Usage, largest_buffer
from radeonchat.planning.shape.drafting import drafting_of
from radeonchat.planning.shape.layout import EXPERT_TENSORS, FFN_TENSORS, Layout, layout_of
from radeonchat.planning.values import Budget, DraftPlan, DryRunResult, Plan, ProjectorPlan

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
    meter = Meter(layout, drafting_of(model, layout), budget, dry_runs)
    usage = _placed(meter, options, ceiling)
    # The marks show what could be had, which is without a drafter that nobody asked for.
    drafting = meter.drafting if _insists_on_drafting(meter, options) else None
    any_layers = Search(meter, replace(options, layers=None, cpu_ffn_layers=0), ceiling, drafting).best()
    search = Search(meter, replace(options, context=None), ceiling, drafting)
    longest = min(max(layout.trained_context, usage.setup.context), MAX_CONTEXT)
    most_context = search.longest_context(search.best().setup, longest)
    most_layers = any_layers.setup.layers
    usage, projector = _with_extras(meter, usage, model, options, ceiling)
    setup = usage.setup

    cpu_computes = setup.layers < layout.layers or setup.cpu_expert_layers > 0 or setup.cpu_ffn_layers > 0
    threads = options.threads or max(
        min(budget.cpu_cores, budget.cpu_cores if cpu_computes else GPU_ONLY_THREADS), 1
    )
    forced_flash = True if setup.kv_type != "f16" else options.flash_attention
    return Plan(
        fits=usage.fits,
        layers=setup.layers - setup.cpu_ffn_layers,
        total_layers=layout.layers,
        cpu_expert_layers=setup.cpu_expert_layers,
        context=setup.context,
        kv_type=setup.kv_type,
        flash_attention=setup.flash_attention and forced_flash,
        micro_batch=setup.micro_batch,
        threads=threads,
        mmap=not (ceiling.pinning and _copies_weights(usage, budget, cpu_computes)),
        cpu_tensors=_cpu_tensors(layout, setup),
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
        slots=setup.slots,
        rollback=setup.rollback,
        cpu_ffn_layers=setup.cpu_ffn_layers,
        expert_cache_bytes=setup.expert_cache,
        draft=DraftPlan(setup.drafting.kind, setup.drafting.path, Sizes(layout, setup).draft_bytes())
        if setup.drafting
        else None,
        projector=projector,
        embedding=layout.embedding,
    )


def _insists_on_drafting(meter: Meter, options: LoadOptions) -> bool:
    return meter.drafting is not None and (meter.drafting.kind == "model" or options.mtp is True)


def _placed(meter: Meter, options: LoadOptions, ceiling: Ceiling) -> Usage:
    """Unasked, an MTP head may take the room of a longer context or an exact cache, but never of a layer."""
    if _insists_on_drafting(meter, options):
        return Search(meter, options, ceiling, meter.drafting).best()
    plain = Search(meter, options, ceiling, None).best()
    if meter.drafting is None or options.mtp is False or not ceiling.extras:
        return plain
    drafted = Search(meter, options, ceiling, meter.drafting).best()
    was, now = plain.setup, drafted.setup
    same_places = all(
        getattr(was, name) == getattr(now, name) for name in ("layers", "cpu_expert_layers", "cpu_ffn_layers")
    )
    # On a split model it fits only by the chance of rounding, and a plan should not turn on that.
    unsplit = now.layers in (0, meter.layout.layers) and not (now.cpu_expert_layers or now.cpu_ffn_layers)
    keeps_context = now.context >= min(was.context, USEFUL_CONTEXT)
    return drafted if drafted.fits and same_places and unsplit and keeps_context else plain


def _with_extras(
    meter: Meter, usage: Usage, model: ModelInfo, options: LoadOptions, ceiling: Ceiling
) -> tuple[Usage, ProjectorPlan | None]:
    """Each from what the earlier ones left: the projector, rollback, slots, the expert cache."""
    projector = plan_projector(model.projector, usage.setup.context, usage.room) if model.projector else None
    if not usage.fits or meter.layout.embedding:
        return usage, projector
    if ceiling.extras:
        reserved = projector.bytes if projector and projector.on_gpu else 0
        usage = with_rollback(meter, usage, reserved)
        usage = usage if options.slots else with_slots(meter, usage, reserved)
    if ceiling.extras or options.expert_cache:
        usage = with_expert_cache(meter, usage, options)
        if model.projector and usage.setup.expert_cache:
            projector = plan_projector(model.projector, usage.setup.context, usage.room)
    return usage, projector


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


def _cpu_tensors(layout: Layout, setup: Setup) -> tuple[str, ...]:
    first = layout.layers - setup.layers
    moved = {
        EXPERT_TENSORS: range(setup.cpu_expert_layers),
        FFN_TENSORS: range(first, first + setup.cpu_ffn_layers),
    }
    return tuple(rf"blk\.({'|'.join(map(str, blocks))})\.{kind}" for kind, blocks in moved.items() if blocks)
