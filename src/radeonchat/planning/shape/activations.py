"""How wide a model's intermediate results get, which sets the size of the engine's working buffers.

The factors count the results that llama.cpp's graph keeps alive at once; dry runs are their source.
"""

from msgspec import Struct

from radeonchat.models import Tensor
from radeonchat.planning.shape.hyperparameters import Hyperparameters


class Activations(Struct, frozen=True):
    """Counts are numbers for each token of a micro-batch."""

    width: int
    heads: int  # 0 without attention
    queries_per_key: int
    head_size: int
    peak: int  # alive at once in the busiest step
    attention: int  # alive at once around the attention step
    widest: int  # in the largest single result
    widest_input: int  # going into one multiplication by weights
    widest_kv: int  # in one full layer's keys and values, for each token of the context
    vocabulary: int
    largest_weight: int  # bytes of the largest tensor in a block, experts aside
    largest_experts: int


def activations_of(
    header: Hyperparameters,
    layers: list[dict[str, Tensor]],
    attending: dict[int, tuple[int, int]],
    used_experts: int,
    vocabulary: int,
) -> Activations:
    width = header.width
    blocks = [(name, tensor) for layer in layers[:-1] for name, tensor in layer.items()]

    def input_width(*names: str) -> int:
        return max((tensor.shape[0] for name, tensor in blocks if name in names and tensor.shape), default=0)

    dense = input_width("ffn_down.weight", "ffn_down_shexp.weight", "channel_mix_value.weight")
    expert = used_experts * input_width("ffn_down_exps.weight")
    mixed = used_experts * width if expert else 0
    inner = input_width("ssm_out.weight", "shortconv.out_proj.weight", "time_mix_output.weight")
    queries = max((header.heads[block] * key for block, (key, _) in attending.items()), default=0)
    full = [block for block in attending if not header.sliding[block]]
    carried = 4 * width + 2 * header.number("embedding_length_per_layer_input") * header.blocks
    return Activations(
        width=width,
        heads=max((header.heads[block] for block in attending), default=0),
        queries_per_key=max(
            (header.heads[block] // header.kv_heads[block] for block in attending), default=0
        ),
        head_size=max((key for key, _ in attending.values()), default=0),
        peak=carried + max(3 * dense, 3 * expert, 2 * mixed, 3 * queries, 7 * inner),
        attention=carried + 2 * queries,
        widest=max(dense, expert, mixed, queries, 2 * inner, width),
        widest_input=max(dense, expert, queries, inner, width),
        widest_kv=max((header.kv_heads[block] * sum(attending[block]) for block in full), default=0),
        vocabulary=vocabulary,
        largest_weight=max((tensor.bytes for name, tensor in blocks if "exps" not in name), default=0),
        largest_experts=max((tensor.bytes for name, tensor in blocks if "exps" in name), default=0),
    )
