"""Writes the tiny model on which engines are tested. It has no tokenizer; its weights are seeded noise."""

from pathlib import Path

import gguf
import numpy as np

_VOCABULARY, _BLOCKS = 512, 2
_WIDTH, _FEED_FORWARD, _HEADS, _KV_HEADS = 256, 512, 4, 2
_Type = gguf.GGMLQuantizationType


def write_self_test_model(path: Path) -> None:
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(_BLOCKS)
    writer.add_context_length(1024)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_FEED_FORWARD)
    writer.add_head_count(_HEADS)
    writer.add_head_count_kv(_KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_vocab_size(_VOCABULARY)
    writer.add_tokenizer_model("none")
    generator = np.random.default_rng(0)

    def add_matrix(name: str, rows: int, columns: int, kind: gguf.GGMLQuantizationType) -> None:
        values = generator.normal(0, columns**-0.5, (rows, columns)).astype(np.float32)
        writer.add_tensor(f"{name}.weight", gguf.quantize(values, kind), raw_dtype=kind)

    def add_norm(name: str) -> None:
        writer.add_tensor(f"{name}.weight", np.ones(_WIDTH, np.float32))

    add_matrix("token_embd", _VOCABULARY, _WIDTH, _Type.F16)
    add_matrix("output", _VOCABULARY, _WIDTH, _Type.F16)
    add_norm("output_norm")
    kv_width = _WIDTH * _KV_HEADS // _HEADS
    for block in range(_BLOCKS):
        for name, rows, columns, kind in (
            ("attn_q", _WIDTH, _WIDTH, _Type.F16),
            ("attn_k", kv_width, _WIDTH, _Type.F16),
            ("attn_v", kv_width, _WIDTH, _Type.Q8_0),
            ("attn_output", _WIDTH, _WIDTH, _Type.Q8_0),
            ("ffn_gate", _FEED_FORWARD, _WIDTH, _Type.Q4_0),
            ("ffn_up", _FEED_FORWARD, _WIDTH, _Type.Q4_0),
            ("ffn_down", _WIDTH, _FEED_FORWARD, _Type.Q8_0),
        ):
            add_matrix(f"blk.{block}.{name}", rows, columns, kind)
        add_norm(f"blk.{block}.attn_norm")
        add_norm(f"blk.{block}.ffn_norm")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
