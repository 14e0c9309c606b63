"""Writes a Llama model's safetensors as GGUF, holding one tensor in memory at a time."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Type

from radeonchat.base.download import require_space
from radeonchat.base.network import check_cancelled
from radeonchat.models.conversion.recipe import Config, Recipe, cannot_convert
from radeonchat.models.conversion.safetensors import StoredTensor, list_tensors
from radeonchat.models.gguf.header import damaged


class _Slot(NamedTuple):
    """A tensor that the config calls for."""

    source: str
    name: str
    shape: tuple[int, ...]
    rotary_heads: int = 0


def convert(
    recipe: Recipe,
    weights: Sequence[Path],
    target: Path,
    name: str,
    quantisation: str,
    on_fraction: Callable[[float], None],
    cancel: threading.Event | None,
) -> None:
    stored = {key: tensor for file in weights for key, tensor in list_tensors(file).items()}
    slots = list(_slots(recipe.config))
    _check_tensors(slots, stored, name)
    part = weights[0].with_name("converting")
    writer = gguf.GGUFWriter(part, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{quantisation}"])
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_config(writer, recipe.config)
    _add_vocabulary(writer, recipe)
    kinds, total = [_stored_type(slot.shape, Type[quantisation]) for slot in slots], 0
    for slot, kind in zip(slots, kinds, strict=True):
        size = math.prod(gguf.quant_shape_to_byte_shape(slot.shape, kind))
        writer.add_tensor_info(slot.name, slot.shape, np.dtype(np.float32), size, raw_dtype=kind)
        total += size
    require_space(target.parent, total)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for number, (slot, kind) in enumerate(zip(slots, kinds, strict=True)):
            check_cancelled(cancel)
            on_fraction(number / len(slots))
            values = stored[slot.source].read()
            if not np.abs(values).max() <= np.finfo(np.float16).max:
                raise damaged(name, "some of its weights are not numbers, or are out of range")
            if slot.rotary_heads:
                # Transformers keeps the halves of each rotary pair apart; the engine wants them side by side.
                values = (
                    values.reshape(slot.rotary_heads, 2, -1, slot.shape[1]).swapaxes(1, 2).reshape(slot.shape)
                )
            writer.write_tensor_data(gguf.quantize(values, kind))
        writer.close()
        part.replace(target)
    finally:
        writer.close()
        part.unlink(missing_ok=True)


def _slots(config: Config) -> Iterator[_Slot]:
    width, inner, heads, shared = (
        config.hidden_size,
        config.intermediate_size,
        config.num_attention_heads,
        config.key_value_heads,
    )
    query, key = heads * config.head_size, shared * config.head_size
    yield _Slot("model.embed_tokens.weight", "token_embd.weight", (config.vocab_size, width))
    yield _Slot("model.norm.weight", "output_norm.weight", (width,))
    if not config.tie_word_embeddings:
        yield _Slot("lm_head.weight", "output.weight", (config.vocab_size, width))
    block = (
        _Slot("input_layernorm", "attn_norm", (width,)),
        _Slot("self_attn.q_proj", "attn_q", (query, width), heads),
        _Slot("self_attn.k_proj", "attn_k", (key, width), shared),
        _Slot("self_attn.v_proj", "attn_v", (key, width)),
        _Slot("self_attn.o_proj", "attn_output", (width, query)),
        _Slot("post_attention_layernorm", "ffn_norm", (width,)),
        _Slot("mlp.gate_proj", "ffn_gate", (inner, width)),
        _Slot("mlp.up_proj", "ffn_up", (inner, width)),
        _Slot("mlp.down_proj", "ffn_down", (width, inner)),
    )
    for layer in range(config.num_hidden_layers):
        for slot in block:
            yield slot._replace(
                source=f"model.layers.{layer}.{slot.source}.weight", name=f"blk.{layer}.{slot.name}.weight"
            )


def _check_tensors(slots: list[_Slot], stored: dict[str, StoredTensor], name: str) -> None:
    for slot in slots:
        if slot.source not in stored or stored[slot.source].shape != slot.shape:
            raise cannot_convert(name, f"{slot.source} is missing, or not of the size that config.json gives")
    for key in stored.keys() - {slot.source for slot in slots}:
        # These two only repeat what is already there.
        if key != "lm_head.weight" and not key.endswith(".rotary_emb.inv_freq"):
            raise cannot_convert(name, f"it has weights that a plain Llama model lacks ({key[:80]})")


def _stored_type(shape: tuple[int, ...], wanted: Type) -> Type:
    if len(shape) == 1:
        return Type.F32
    return Type.F16 if shape[-1] % gguf.GGML_QUANT_SIZES[wanted][0] else wanted


def _add_config(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.key_value_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_rope_dimension_count(config.head_size)
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_vocab_size(config.vocab_size)


def _add_vocabulary(writer: gguf.GGUFWriter, recipe: Recipe) -> None:
    numbers = range(recipe.config.vocab_size)
    types = [
        gguf.TokenType.NORMAL if number in recipe.tokens else gguf.TokenType.UNUSED for number in numbers
    ]
    for token in recipe.added_tokens:
        types[token.id] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(recipe.pre_tokenizer)
    writer.add_token_list([recipe.tokens.get(number, f"[PAD{number}]") for number in numbers])
    writer.add_token_types(types)
    writer.add_token_merges(recipe.merges)
    writer.add_eos_token_id(recipe.eos)
    writer.add_add_bos_token(recipe.add_bos)
    if recipe.bos is not None:
        writer.add_bos_token_id(recipe.bos)
    if recipe.chat_template:
        writer.add_chat_template(recipe.chat_template)
