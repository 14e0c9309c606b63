"""radeonchat plan: how a model would be fitted, without loading it."""

import click
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.load_options import MAX_CONTEXT, MAX_LAYERS, MAX_SLOTS, MIN_CONTEXT, KvType, LoadOptions
from radeonchat.base.settings import Settings
from radeonchat.base.text import MIB, format_bytes
from radeonchat.cli.output import findings_json, json_option, print_json, say
from radeonchat.cli.settings import open_settings
from radeonchat.hardware import detect, preferred_gpu, unusable_cards
from radeonchat.models import (
    ModelInfo,
    is_supported_architecture,
    read_model,
    resolve_model,
    unsupported_architecture,
    with_chosen_files,
)
from radeonchat.planning import Budget, GpuBudget, Plan, knows_architecture, plan_model
from radeonchat.runtime import current_budget, dry_run_on_cpu

_MEMORY = click.IntRange(0, 2**30)


@click.command()
@click.argument("model")
@click.option("--vram", type=_MEMORY, metavar="MIB", multiple=True, help="Free memory of a GPU; repeatable.")
@click.option("--ram", type=_MEMORY, metavar="MIB", help="Free RAM.")
@click.option("--layers", type=click.IntRange(0, MAX_LAYERS), metavar="N", help="Layers on the GPU.")
@click.option("--context", type=click.IntRange(MIN_CONTEXT, MAX_CONTEXT), metavar="N", help="In tokens.")
@click.option("--kv-type", type=click.Choice(["f16", "q8_0", "q4_0"], case_sensitive=False))
@click.option(
    "--cpu-experts", type=click.IntRange(0, MAX_LAYERS), metavar="N", help="Layers whose experts stay in RAM."
)
@click.option("--flash-attention/--no-flash-attention", default=None)
@click.option("--parallel", type=click.IntRange(1, MAX_SLOTS), metavar="N", help="Requests answered at once.")
@click.option("--draft", metavar="MODEL", help="A smaller model that guesses ahead.")
@json_option
def command(
    model: str,
    vram: tuple[int, ...],
    ram: int | None,
    layers: int | None,
    context: int | None,
    kv_type: KvType | None,
    cpu_experts: int | None,
    flash_attention: bool | None,
    parallel: int | None,
    draft: str | None,
    as_json: bool,
) -> None:
    """Show how MODEL would fit, without loading it.

    What you do not fix is chosen automatically. --vram plans for a GPU that need not be present.

    \b
    radeonchat plan model.gguf
    radeonchat plan model.gguf --vram 8192 --context 16384
    """
    settings = open_settings().current
    info = read_model(resolve_model(model, settings))
    if not is_supported_architecture(info.architecture):
        raise RadeonChatError(unsupported_architecture(info.architecture))
    budget = _budget(settings, vram, ram)
    options = LoadOptions(
        layers=layers,
        context=context,
        kv_type=kv_type,
        cpu_expert_layers=cpu_experts,
        flash_attention=flash_attention,
        slots=parallel,
        draft=draft and str(resolve_model(draft, settings)),
        mtp=None if settings.speculation else False,
    )
    info = with_chosen_files(info, options)
    plan = plan_model(info, budget, options)
    if not knows_architecture(info):
        # The first answer may move the context, and the second then corrects that one's cache.
        plan = _after_dry_run(info, budget, options, _after_dry_run(info, budget, options, plan))
    if not vram:
        plan = replace(plan, notes=(*plan.notes, *unusable_cards(detect())))
    if as_json:
        print_json(_as_json(plan))
    else:
        _describe(info, budget, plan)


def _after_dry_run(model: ModelInfo, budget: Budget, options: LoadOptions, plan: Plan) -> Plan:
    on_cpu = plan_model(model, budget, replace(options, layers=0, context=plan.context, kv_type=plan.kv_type))
    result = dry_run_on_cpu(model, on_cpu, detect())
    return plan_model(model, budget, options, [result]) if result else plan


def _budget(settings: Settings, vram: tuple[int, ...], ram: int | None) -> Budget:
    if vram:
        machine = detect()
        like = preferred_gpu(machine, settings.gpu or None)  # drivers differ in the scratch space they take
        vendor, gfx = (like.vendor, like.gfx) if like else ("", None)
        gpus = (
            GpuBudget(str(n), f"GPU {n}", mib * MIB, mib * MIB, "vulkan", vendor=vendor, gfx=gfx)
            for n, mib in enumerate(vram, 1)
        )
        budget = Budget(tuple(gpus), machine.ram_available, machine.cpu_cores)
    else:
        budget = current_budget(settings)
    return budget if ram is None else replace(budget, ram_bytes=ram * MIB)


def _as_json(plan: Plan) -> dict[str, object]:
    names = (
        "fits", "layers", "total_layers", "cpu_expert_layers", "context", "kv_type", "kv_bytes", "gpu_bytes",
        "ram_bytes", "flash_attention", "micro_batch", "threads", "mmap", "most_layers", "most_context",
        "slots", "cpu_ffn_layers", "expert_cache_bytes",
    )  # fmt: skip
    gpus = [
        {
            "id": gpu.id,
            "layers": int(gpu.share),
            "weights_bytes": gpu.weights,
            "kv_bytes": gpu.cache,
            "working_bytes": gpu.working,
            "overhead_bytes": gpu.overhead,
            "expert_cache_bytes": gpu.experts,
        }
        for gpu in plan.gpus
    ]
    return {name: getattr(plan, name) for name in names} | {
        "gpus": gpus,
        "drafter": plan.draft and {"kind": plan.draft.kind, "bytes": plan.draft.bytes},
        "projector": plan.projector
        and {
            "path": str(plan.projector.path),
            "on_gpu": plan.projector.on_gpu,
            "bytes": plan.projector.bytes,
        },
        "expected_tokens_per_second": round(plan.expected_tokens_per_second, 1),
        "findings": findings_json(filter(None, (plan.problem, *plan.notes))),
    }


def _describe(model: ModelInfo, budget: Budget, plan: Plan) -> None:
    say(f"{model.name}: {plan.problem.message if plan.problem else plan.summary}")
    say(f"  Layers   {plan.layers} of {plan.total_layers} on the GPU")
    if plan.cpu_ffn_layers:
        say(f"           and the attention of {plan.cpu_ffn_layers} more; short chats run on whole layers")
    say(f"  Context  {plan.context:,} tokens, {format_bytes(plan.kv_bytes)} as {plan.kv_type.upper()}")
    say(f"  Slots    {plan.slots}, which share the context")
    if plan.draft:
        drafter = "An MTP head" if plan.draft.kind == "mtp" else "A draft model"
        say(f"  Drafter  {drafter}, {format_bytes(plan.draft.bytes)}")
    if plan.projector:
        where = "GPU" if plan.projector.on_gpu else "CPU"
        say(f"  Pictures On the {where}, {format_bytes(plan.projector.bytes)} more from the first one on")
    known = {gpu.id: gpu for gpu in budget.gpus}
    for gpu in plan.gpus:
        free = format_bytes(known[gpu.id].free_bytes)
        parts = f"weights {format_bytes(gpu.weights)}, context {format_bytes(gpu.cache)}"
        parts += f", working buffers {format_bytes(gpu.working + gpu.overhead)}"
        parts += f", expert cache {format_bytes(gpu.experts)}" if gpu.experts else ""
        say(f"  VRAM     {format_bytes(gpu.total)} of {free} free on {known[gpu.id].name} ({parts})")
    say(f"  RAM      {format_bytes(plan.ram_bytes)} of {format_bytes(budget.ram_bytes)} free")
    if plan.fits:
        say(f"  Speed    about {plan.expected_tokens_per_second:,.1f} tokens/s (an estimate)")
    for finding in plan.notes:
        say(finding.message)
    if not budget.gpus:
        say("No usable GPU was found. `radeonchat doctor` says why, and --vram plans for one.")
