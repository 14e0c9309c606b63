"""What a drafter adds to a model: an MTP head, inside its file or beside it, or a smaller model."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from radeonchat.models import ModelInfo
from radeonchat.planning.shape.hyperparameters import Hyperparameters
from radeonchat.planning.shape.layout import Layout, block_of, layout_of

LONGEST_DRAFT = 3  # where a guess must be taken back from recurrent state, which is then kept once for each


class Drafting(Struct, frozen=True):
    """It lies on the device that has the model's output layer. Counts are as in `Layout`."""

    kind: Literal["mtp", "model"]
    path: Path | None
    weights: int
    peak: int
    ram_weights: int = 0
    full_width: int = 0
    sliding_width: int = 0
    window: int = 0
    state: int = 0


def drafting_of(model: ModelInfo, layout: Layout) -> Drafting | None:
    if model.draft:
        own = layout_of(model.draft, None)
        full, sliding = (keys[-1] + values[-1] for keys, values in zip(own.keys, own.values, strict=True))
        peak, state = own.activations.peak, own.state[-1]
        return Drafting(
            "model",
            model.draft.path,
            own.weights[-1],
            peak,
            own.ram_weights,
            full,
            sliding,
            own.window,
            state,
        )
    if head := model.head:
        # Gemma's head reads the model's own cache, and its token table doubles as its output.
        shares_cache = head.architecture != model.architecture
        table = sum(tensor.bytes for tensor in head.tensors if tensor.name == "token_embd.weight")
        tied = all(tensor.name != "output.weight" for tensor in head.tensors)
        weights = sum(tensor.bytes for tensor in head.tensors) - table * (not tied)
        if shares_cache:
            return Drafting("mtp", head.path, weights, 4 * layout.activations.width, table)
        return Drafting("mtp", head.path, weights, layout.activations.peak, table, _head_cache_width(head))
    if model.has_own_head:
        first = Hyperparameters(model).used_blocks
        weights = sum(tensor.bytes for tensor in model.tensors if (block_of(tensor) or 0) >= first)
        return Drafting("mtp", None, weights, layout.activations.peak, full_width=_head_cache_width(model))
    return None


def _head_cache_width(model: ModelInfo) -> int:
    header = Hyperparameters(model)
    sizes = ((block, header.head_sizes(block)) for block in range(header.used_blocks, header.blocks))
    return sum(header.kv_heads[block] * (key + value * (not header.latent)) for block, (key, value) in sizes)
