"""Puts into words why a setup does not fit, what would, and which options could not be kept."""

from msgspec.structs import replace

from radeonchat.base.findings import Finding
from radeonchat.base.load_options import KvType, LoadOptions
from radeonchat.base.text import format_bytes
from radeonchat.planning.memory.usage import Meter, Usage
from radeonchat.planning.shape.layout import Layout

_SMALLER_CACHES: tuple[KvType, ...] = ("q8_0", "q4_0")


def problem(meter: Meter, usage: Usage, most_layers: int | None, most_context: int) -> Finding:
    """`most_layers` is None, and `most_context` 0, where no number of them would fit."""
    if usage.gpu_shortfall:
        cause = "out_of_vram"
        title = f"This needs {format_bytes(usage.gpu_shortfall)} more GPU memory than is free."
    elif usage.oversize:
        cause = "allocation_limit"
        title = (
            f"This needs one piece of memory {format_bytes(usage.oversize)} larger than the driver allows."
        )
    else:
        cause = "out_of_ram"
        title = f"This needs {format_bytes(usage.ram_shortfall)} more RAM than is free."

    remedies = []
    if 0 < most_context < usage.setup.context:
        remedies.append(f"a context of {most_context:,} tokens")
    if most_layers is not None and most_layers != usage.setup.layers - usage.setup.cpu_ffn_layers:
        remedies.append(f"{most_layers} of its {meter.layout.layers} layers on the GPU")
    if meter.layout.can_quantise_cache and usage.setup.flash_attention:
        fitting = (kind for kind in _SMALLER_CACHES if meter.usage(replace(usage.setup, kv_type=kind)).fits)
        if kind := next(fitting, None):
            remedies.append(f"the {kind.upper()} cache type")
    if remedies:
        return Finding(cause, title, f"It would fit with {', or with '.join(remedies)}.")

    weights = usage.ram_weights + sum(gpu.weights for gpu in usage.gpus)
    room = weights - usage.gpu_shortfall - usage.ram_shortfall
    model = f"a model file of at most {format_bytes(room)}" if room > weights / 10 else "a much smaller model"
    return Finding(cause, title, f"Close other programs, or choose {model}.")


def notes(layout: Layout, options: LoadOptions, usage: Usage) -> tuple[Finding, ...]:
    found = []
    if options.kv_type and options.kv_type != usage.setup.kv_type:
        kind = options.kv_type.upper()
        if layout.can_quantise_cache:
            title = f"The {kind} cache type needs flash attention, so F16 is used."
            found.append(Finding("kv_quant_needs_flash_attention", title, "Turn flash attention on.", "info"))
        else:
            title = f"This model cannot use the {kind} cache type, so F16 is used."
            found.append(Finding("kv_type_unsupported", title, severity="info"))
    if usage.setup.context > layout.trained_context > 0:
        title = (
            f"This model was trained on {layout.trained_context:,} tokens, and may write nonsense past them."
        )
        found.append(Finding("context_beyond_training", title, "Choose a shorter context.", "warning"))
    return tuple(found)
