"""What each layer of a model holds, as running totals, so that any span of layers is sized at once."""

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import accumulate

from msgspec import Struct

from radeonchat.models import ModelInfo, Tensor
from radeonchat.planning.shape import architectures
from radeonchat.planning.shape.activations import Activations, activations_of
from radeonchat.planning.shape.hyperparameters import Hyperparameters

EXPERT_TENSORS = r"ffn_(up|down|gate|gate_up)_(ch)?exps"
FFN_TENSORS = r"ffn_(up|down|gate)\."
QUANTISED_BLOCK = 32  # values in one block of a Q8_0 or Q4_0 cache

_BLOCK = re.compile(r"blk\.(\d{1,9})\.(.*)")
_EXPERT, _FFN = re.compile(EXPERT_TENSORS), re.compile(FFN_TENSORS)
_LOOKUP_TABLES = ("token_embd.", "position_embd.", "token_types.", "value_embd.", "per_layer_token_embd.")
_RECURRENT = ("ssm_", "shortconv.", "time_mix_")
_NODES_PER_ROTATED_BLOCK = 50
_POOLING_LAST = 3

Totals = tuple[int, ...]  # [n] covers the layers before n; the last layer is the output


class Layout(Struct, frozen=True):
    layers: int
    trained_context: int
    ram_weights: int  # never on a GPU: lookup tables, and tensors larger than the driver's largest buffer
    tied_weights: int  # of the output layer's, those that copy a lookup table
    weights: Totals
    experts: Totals  # part of `weights`
    feed_forward: Totals  # another part: those of dense blocks
    expert_share: float  # of the experts, those that one token uses
    keys: tuple[Totals, Totals]  # numbers cached for each token: in full layers, and in sliding ones
    values: tuple[Totals, Totals]
    padded_values: tuple[Totals, Totals]  # without flash attention, all are as wide as the widest
    state: Totals
    block_state: int  # of one recurrent block
    window: int
    widest_cache: int  # numbers for each token in the largest tensor of a full layer
    can_quantise_cache: bool
    can_flash: bool
    can_roll_back: bool
    embedding: bool
    reads_whole: bool  # a text goes through it in one batch
    activations: Activations


class _Keyed:
    """Lets a cache tell models apart without comparing their thousands of tensors."""

    def __init__(self, model: ModelInfo) -> None:
        self.model = model

    def __hash__(self) -> int:
        return id(self.model)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Keyed) and other.model is self.model


def layout_of(model: ModelInfo, largest_buffer: int | None) -> Layout:
    return _layout(_Keyed(model), largest_buffer)


@lru_cache(maxsize=8)
def _layout(keyed: _Keyed, largest_buffer: int | None) -> Layout:
    model, header = keyed.model, Hyperparameters(keyed.model)
    tables, layers = _by_layer(model, header)
    is_encoder = "bert" in model.architecture  # it has neither a cache nor an output layer
    tied = 0
    if (
        not is_encoder
        and "output.weight" not in layers[-1]
        and (embedding := tables.get("token_embd.weight"))
    ):
        layers[-1]["output.weight"], tied = embedding, embedding.bytes

    def placeable(tensor: Tensor) -> int:
        return 0 if largest_buffer and tensor.bytes > largest_buffer else tensor.bytes

    if tied and not placeable(layers[-1]["output.weight"]):
        tied = 0
        del layers[-1]["output.weight"]
    weights = _totals(sum(map(placeable, layer.values())) for layer in layers)
    everything = sum(tensor.bytes for layer in (tables, *layers) for tensor in layer.values())

    recurrent = [any(name.startswith(_RECURRENT) for name in layer) for layer in layers]
    parallel = model.architecture in architectures.PARALLEL_HYBRIDS
    attending = {
        block: header.head_sizes(block)
        for block in range(min(header.cached_blocks(), header.blocks))
        if header.kv_heads[block] and (parallel or not recurrent[block])
    }
    cached = {} if is_encoder else attending
    keys = {block: key * header.kv_heads[block] for block, (key, _) in cached.items()}
    # Latent attention reads its values out of the keys.
    values = {b: value * header.kv_heads[b] for b, (_, value) in cached.items() if not header.latent}
    padded_values = dict.fromkeys(values, max(values.values(), default=0))

    def by_kind(widths: dict[int, int]) -> tuple[Totals, Totals]:
        full, sliding = (
            _totals(widths[n] if n in widths and header.sliding[n] == kind else 0 for n in range(len(layers)))
            for kind in (False, True)
        )
        return full, sliding

    used_experts = max(header.per_block("expert_used_count", []), default=0)
    can_flash = model.architecture not in architectures.WITHOUT_FLASH_ATTENTION
    whole_blocks = all(size % QUANTISED_BLOCK == 0 for sizes in attending.values() for size in sizes)
    state = 4 * header.state_values()
    return Layout(
        layers=len(layers),
        trained_context=model.trained_context,
        ram_weights=everything - weights[-1],
        tied_weights=tied,
        weights=weights,
        experts=_totals(sum(placeable(t) for n, t in layer.items() if _EXPERT.match(n)) for layer in layers),
        feed_forward=_totals(
            sum(placeable(t) for n, t in layer.items() if _FFN.match(n)) for layer in layers
        ),
        expert_share=min(used_experts / max(header.number("expert_count"), 1), 1),
        keys=by_kind(keys),
        values=by_kind(values),
        padded_values=by_kind(padded_values),
        state=_totals(state * carries for carries in recurrent),
        block_state=state * any(recurrent),
        window=header.window,
        widest_cache=max(
            (width for kind in (keys, values) for n, width in kind.items() if not header.sliding[n]),
            default=0,
        ),
        can_quantise_cache=can_flash and whole_blocks and not _rotation_overflows(model, attending),
        can_flash=can_flash,
        can_roll_back=model.architecture in architectures.WITH_ROLLBACK,
        reads_whole=model.kind == "embedding" and not _embeds_in_pieces(model),
        embedding=model.kind == "embedding",
        activations=activations_of(header, layers, attending, used_experts, model.vocab_size),
    )


def block_of(tensor: Tensor) -> int | None:
    match = _BLOCK.match(tensor.name)
    return int(match[1]) if match else None


def _by_layer(model: ModelInfo, header: Hyperparameters) -> tuple[dict[str, Tensor], list[dict[str, Tensor]]]:
    """The lookup tables, and each layer's tensors by their name within it."""
    tables: dict[str, Tensor] = {}
    layers: list[dict[str, Tensor]] = [{} for _ in range(header.blocks + 1)]
    for tensor in model.tensors:
        if match := _BLOCK.match(tensor.name):
            if int(match[1]) < header.used_blocks:
                layers[int(match[1])][match[2]] = tensor
        elif tensor.name.startswith(_LOOKUP_TABLES):
            tables[tensor.name] = tensor
        elif tensor.name.startswith("per_layer_"):
            layers[0][tensor.name] = tensor
        elif tensor.name.startswith("rope_"):
            # Copied to each device that holds a block, so to any that holds the last one.
            layers[max(header.used_blocks - 1, 0)][tensor.name] = tensor
        else:
            layers[-1][tensor.name] = tensor
    return tables, layers


def _embeds_in_pieces(model: ModelInfo) -> bool:
    """Only a causal model's last token is the same whether its text is read whole or in pieces."""
    name = model.architecture
    is_causal = model.metadata.get(f"{name}.attention.causal") is not False and "embedding" not in name
    return is_causal and model.number("pooling_type") in (0, _POOLING_LAST)


def _rotation_overflows(model: ModelInfo, attending: dict[int, tuple[int, int]]) -> bool:
    """A quantised cache adds rotations to the graph, and the engine aborts if they overflow its table.

    It sizes that table by the number of tensors, which is too few where they are fused, as in Phi-4.
    """
    rotated = sum(key % 64 == 0 for key, _ in attending.values())
    table: int = 2 ** (max(8 * len(model.tensors), 1024) - 1).bit_length()
    return len(model.tensors) + _NODES_PER_ROTATED_BLOCK * rotated > table


def _totals(sizes: Iterable[int]) -> Totals:
    return tuple(accumulate(sizes, initial=0))
