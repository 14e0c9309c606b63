"""Loadable GGUF files in the shapes of well-known models, with made-up weights and vocabulary.

python -m tests.support.shapes NAME OUT.gguf [--sparse]
"""

import math
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import gguf
import numpy as np

from tests.support.shape_tensors import tensor_dimensions

Type = gguf.GGMLQuantizationType
CONTROL_TOKENS = ("<|endoftext|>", "<|im_start|>", "<|im_end|>")
MERGES = ("Ġ t", "h e", "Ġ a", "i n", "Ġt he", "e r", "o n", "r e", "s t", "Ċ Ċ")
CHATML = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\n' + message['content'] + '<|im_end|>\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
_FILE_TYPES = {Type.F16: 1, Type.Q4_0: 2, Type.Q8_0: 7}
_ALIGNMENT = 32
_POOL_BLOCKS = 65521  # a prime, so that the rows of a large tensor differ
_LARGEST_DRAWN = 2**20  # larger tensors repeat the pool, which is as fast as the disk


@dataclass(frozen=True)
class Shape:
    architecture: str
    blocks: int
    width: int
    feed_forward: int
    heads: int
    kv_heads: int | list[int]  # in a list, 0 marks a recurrent block
    head_size: int
    vocabulary: int = 512
    context: int = 8192
    type: Type = Type.F16
    tied: bool = False
    keys: dict = field(default_factory=dict)  # further metadata, without the architecture's prefix


def _experts(count, used, feed_forward):
    return {"expert_count": count, "expert_used_count": used, "expert_feed_forward_length": feed_forward}


def _state_space(inner, state, rank, groups=None):
    keys = {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state}
    return keys | {"ssm.time_step_rank": rank} | ({"ssm.group_count": groups} if groups else {})


def _latent(query_rank, rank, rope, head):
    return {
        "attention.q_lora_rank": query_rank, "attention.kv_lora_rank": rank, "rope.dimension_count": rope,
        "attention.key_length": rank + rope, "attention.value_length": rank,
        "attention.key_length_mla": head + rope, "attention.value_length_mla": head,
        "leading_dense_block_count": 1, "expert_shared_count": 1,
    }  # fmt: skip


def _window(size):
    return {"attention.sliding_window": size}


def _gemma4(blocks, period, window, head, shared, per_layer):
    return _window(window) | {
        "attention.sliding_window_pattern": [(block + 1) % period != 0 for block in range(blocks)],
        "attention.key_length_swa": head, "attention.value_length_swa": head,
        "rope.dimension_count_swa": head,
        "attention.shared_kv_layers": shared, "embedding_length_per_layer_input": per_layer,
    }  # fmt: skip


def _delta_net(inner, state, value_heads, key_heads):
    keys = {"rope.dimension_sections": [11, 11, 10, 0], "rope.dimension_count": 64}
    return keys | _state_space(inner, state, value_heads, key_heads) | {"full_attention_interval": 4}


_Q4, _Q8 = Type.Q4_0, Type.Q8_0
# fmt: off
SHAPES = {
    "tiny-llama": Shape("llama", 2, 128, 256, 4, 2, 32),
    "tiny-gemma3": Shape("gemma3", 6, 128, 256, 2, 1, 64, tied=True, keys=_window(64)),
    "tiny-moe": Shape("qwen3moe", 4, 128, 256, 4, 2, 32, keys=_experts(8, 2, 64)),
    "tiny-mamba": Shape("mamba", 2, 128, 0, 0, 0, 0, keys=_state_space(256, 16, 8)),
    "tiny-hybrid": Shape("granitehybrid", 4, 128, 256, 4, [0, 2, 0, 1], 32,
                         keys=_state_space(256, 128, 4, 1)),
    "tiny-mla": Shape("deepseek2", 3, 128, 256, 4, 1, 32, keys=_latent(64, 64, 32, 32) | _experts(4, 2, 64)),
    "tiny-nextn": Shape("qwen35", 5, 128, 256, 2, 1, 64,
                        keys=_delta_net(256, 64, 4, 2) | {"nextn_predict_layers": 1}),
    "tiny-gemma4": Shape("gemma4", 6, 128, 256, 2, 1, 128, tied=True, keys=_gemma4(6, 2, 64, 64, 2, 32)),
    "tiny-gpt-oss": Shape("gpt-oss", 4, 128, 64, 4, 2, 64, keys=_experts(4, 2, 64) | _window(128)),
    "tiny-lfm2": Shape("lfm2", 3, 128, 256, 4, [0, 2, 0], 32, tied=True, keys={"shortconv.l_cache": 3}),
    "tiny-odd-heads": Shape("llama", 2, 160, 256, 2, 2, 80),
    "llama-1b": Shape("llama", 16, 2048, 8192, 32, 8, 64, 128256, 131072, _Q4, True),
    "llama-8b-q4": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, 131072, _Q4),
    "llama-8b-q8": Shape("llama", 32, 4096, 14336, 32, 8, 128, 128256, 131072, _Q8),
    "llama-70b": Shape("llama", 80, 8192, 28672, 64, 8, 128, 128256, 131072, _Q4),
    "qwen3-4b": Shape("qwen3", 36, 2560, 9728, 32, 8, 128, 151936, 40960, _Q8, True),
    "qwen3-32b": Shape("qwen3", 64, 5120, 25600, 64, 8, 128, 151936, 40960, _Q4),
    "qwen3-30b-a3b": Shape("qwen3moe", 48, 2048, 6144, 32, 4, 128, 151936, 40960, _Q4,
                           keys=_experts(128, 8, 768)),
    "gemma3-12b": Shape("gemma3", 48, 3840, 15360, 16, 8, 256, 262144, 131072, _Q4, True, _window(1024)),
    "gemma2-9b": Shape("gemma2", 42, 3584, 14336, 16, 8, 256, 256000, 8192, _Q4, True, _window(4096)),
    "gemma4-e4b": Shape("gemma4", 42, 2560, 10240, 8, 2, 512, 262144, 131072, _Q4, True,
                        _gemma4(42, 6, 512, 256, 18, 256)),
    "gemma4-e2b": Shape("gemma4", 35, 1536, 6144, 8, 1, 512, 262144, 131072, _Q4, True,
                        _gemma4(35, 5, 512, 256, 20, 256)),
    "phi4-14b": Shape("phi3", 40, 5120, 17920, 40, 10, 128, 100352, 16384, _Q4),
    "gpt-oss-20b": Shape("gpt-oss", 24, 2880, 2880, 64, 8, 64, 201088, 131072, _Q4,
                         keys=_experts(32, 4, 2880) | _window(128)),
    "mamba-1.4b": Shape("mamba", 48, 2048, 0, 0, 0, 0, 50280, 1048576, _Q8, True,
                        _state_space(4096, 16, 128)),
    "granite4-3b": Shape("granitehybrid", 40, 2048, 8192, 32, [8 * (i % 10 == 5) for i in range(40)], 64,
                         100352, 131072, _Q8, True, _state_space(4096, 128, 64, 1)),
    "qwen3.5-9b": Shape("qwen35", 32, 4096, 12288, 16, 4, 256, 248320, 262144, _Q4,
                        keys=_delta_net(4096, 128, 32, 16)),
    "deepseek2-16b": Shape("deepseek2", 27, 2048, 10944, 16, 1, 128, 102400, 163840, _Q4,
                           keys=_latent(0, 512, 64, 128) | _experts(64, 6, 1408)),
    "mla-5b": Shape("deepseek2", 24, 2048, 10240, 20, 1, 192, 102400, 131072, _Q4,
                    keys=_latent(768, 512, 64, 192) | _experts(16, 4, 1536)),
    "qwen3.8-27b": Shape("qwen35", 65, 5120, 17408, 24, 4, 256, 248320, 262144, _Q4,
                         keys=_delta_net(6144, 128, 48, 16) | {"nextn_predict_layers": 1}),
    "mistral-24b": Shape("llama", 40, 5120, 32768, 32, 8, 128, 131072, 131072, _Q4),
}
# Embedders and drafting heads, which cannot chat.
OTHER_SHAPES = {
    "tiny-bert": Shape("bert", 2, 128, 256, 4, 4, 32, context=512, tied=True,
                       keys={"pooling_type": 1, "attention.causal": False,
                             "attention.layer_norm_epsilon": 1e-12}),
    "tiny-embedder": Shape("qwen3", 2, 128, 256, 4, 2, 32, context=512, tied=True, keys={"pooling_type": 3}),
    "tiny-gemma4-head": Shape("gemma4-assistant", 2, 64, 128, 2, 1, 128, tied=True,
                              keys=_gemma4(2, 2, 64, 64, 2, 0)
                              | {"embedding_length_out": 128, "nextn_predict_layers": 2}),
}
# fmt: on


def write_shape(name: str, path: Path, random: bool = True, **changes) -> Path:
    """Writes SHAPES[name] with `changes`. Without `random` the weights are zeros that take no disk space."""
    tensors = write_header(name, path, **changes)
    generator = np.random.default_rng(0)
    pools = {}
    with Path(path).open("r+b") as file:
        offset = _aligned(file.seek(0, 2))
        for key, dimensions, kind, size in tensors:
            file.seek(offset)
            offset += _aligned(size)
            if random and math.prod(dimensions) <= _LARGEST_DRAWN:
                file.write(gguf.quantize(_draw(generator, key, dimensions), kind).tobytes())
            elif random:
                if kind not in pools:
                    values = generator.normal(0, 0.02, (_POOL_BLOCKS, 32)).astype(np.float32)
                    pools[kind] = gguf.quantize(values, kind)
                pool = np.roll(pools[kind], generator.integers(_POOL_BLOCKS), axis=0).tobytes()
                for start in range(0, size, len(pool)):
                    file.write(pool[: size - start])
        file.truncate(offset)
    return Path(path)


def write_header(name: str, path: Path, **changes):
    """Writes the file up to its weights, and returns each tensor's name, dimensions, type and bytes."""
    shape = replace((SHAPES | OTHER_SHAPES)[name], **changes)
    writer = gguf.GGUFWriter(path, shape.architecture)
    writer.add_name(name)
    _add_metadata(writer, shape)
    _add_vocabulary(writer, shape.vocabulary)
    if shape.architecture == "bert":
        writer.add_token_type_count(2)
    tensors = []
    for key, dimensions in tensor_dimensions(shape).items():
        kind = shape.type if _is_matrix(key, dimensions) else Type.F32
        block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
        size = math.prod(dimensions) // block * block_bytes
        writer.add_tensor_info(key, dimensions, np.dtype(np.float32), size, raw_dtype=kind)
        tensors.append((key, dimensions, kind, size))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
    return tensors


def _aligned(size):
    return -(-size // _ALIGNMENT) * _ALIGNMENT


def _is_matrix(key, dimensions):
    kept_exact = ("conv", "ffn_gate_inp", "norm", "ssm_dt", "position_embd")
    return key.endswith(".weight") and len(dimensions) > 1 and not any(part in key for part in kept_exact)


def _draw(generator, key, dimensions):
    """Values that keep activations near 1, so that every token of a prompt moves the logits."""
    if key.endswith(".ssm_a"):
        values = -generator.uniform(0.001, 0.02, dimensions)  # the state fades slowly
    elif key.endswith(".bias"):
        values = generator.normal(0, 0.1, dimensions)
    elif "norm" in key or len(dimensions) == 1:
        values = np.ones(dimensions)
    else:
        values = generator.normal(0, dimensions[-1] ** -0.5, dimensions)
    if key in ("token_embd.weight", "output.weight"):
        values[: len(CONTROL_TOKENS)] *= 0.1  # greedy sampling never ends a reply by chance
    return values.astype(np.float32)


def _add_metadata(writer, shape):
    writer.add_file_type(_FILE_TYPES[shape.type])
    writer.add_layer_norm_rms_eps(1e-5)
    keys = {
        "block_count": shape.blocks, "context_length": shape.context, "embedding_length": shape.width,
        "feed_forward_length": shape.feed_forward, "attention.head_count": shape.heads,
    }  # fmt: skip
    if shape.heads:
        writer.add_rope_freq_base(500000.0)
        keys["attention.head_count_kv"] = shape.kv_heads
        keys["attention.key_length"] = keys["attention.value_length"] = shape.head_size
    for key, value in (keys | shape.keys).items():
        adders = {list: writer.add_array, bool: writer.add_bool, float: writer.add_float32}
        add = adders.get(type(value), writer.add_uint32)
        add(f"{shape.architecture}.{key}", value)


def _add_vocabulary(writer, size):
    """Byte-level BPE as GPT-2 spells it, padded with words that no text is split into."""
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    spelled = [chr(byte if byte in printable else 256 + others.index(byte)) for byte in range(256)]
    tokens = [*CONTROL_TOKENS, *spelled, *(merge.replace(" ", "") for merge in MERGES)]
    tokens += [f"Ġw{number}" for number in range(len(tokens), size)]
    kinds = [gguf.TokenType.CONTROL] * len(CONTROL_TOKENS)
    kinds += [gguf.TokenType.NORMAL] * (size - len(kinds))
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([int(kind) for kind in kinds])
    writer.add_token_merges(list(MERGES))
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)
    writer.add_chat_template(CHATML)


if __name__ == "__main__":
    write_shape(sys.argv[1], Path(sys.argv[2]), random="--sparse" not in sys.argv)
