import json
import subprocess
import sys
import threading

import gguf
import numpy as np
import pytest

from radeonchat.base import folders
from radeonchat.base.findings import Cancelled
from radeonchat.base.settings import Settings
from radeonchat.models import fetch, order_address, read_model
from tests.support.model_files import refusal

CONFIG = {
    "architectures": ["LlamaForCausalLM"], "model_type": "llama", "hidden_size": 64, "intermediate_size": 96,
    "num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 32,
    "vocab_size": 12, "max_position_embeddings": 512, "rms_norm_eps": 1e-3, "rope_theta": 77.0,
}  # fmt: skip
TOKENIZER = {
    "added_tokens": [{"id": 8, "content": "<end>", "special": True}, {"id": 9, "content": "<think>"}],
    "pre_tokenizer": {
        "type": "ByteLevel",
        "add_prefix_space": False,
        "trim_offsets": True,
        "use_regex": True,
    },
    "model": {
        "type": "BPE",
        "vocab": {word: n for n, word in enumerate([*"abcdefĊ", "ab"])},
        "merges": [["a", "b"]],
    },
}


def make_weights():
    shapes = {"model.embed_tokens": (12, 64), "lm_head": (12, 64), "model.norm": (64,)}
    block = {
        "input_layernorm": (64,), "post_attention_layernorm": (64,), "self_attn.q_proj": (128, 64),
        "self_attn.k_proj": (64, 64), "self_attn.v_proj": (64, 64), "self_attn.o_proj": (64, 128),
        "mlp.gate_proj": (96, 64), "mlp.up_proj": (96, 64), "mlp.down_proj": (64, 96),
    }  # fmt: skip
    shapes |= {f"model.layers.{layer}.{name}": shape for layer in range(2) for name, shape in block.items()}
    generator = np.random.default_rng(1)
    # Small multiples of 1/128 are exact in every format.
    return {
        f"{name}.weight": np.round(generator.normal(0.9 * (len(shape) == 1), 0.15, shape) * 128).astype(
            np.float32
        )
        / 128
        for name, shape in shapes.items()
    }


def safetensors(weights, dtype):
    index, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        stored = {"F16": values.astype("<f2"), "BF16": (values.view("<u4") >> 16).astype("<u2")}.get(
            dtype, values
        )
        index[name] = {
            "dtype": dtype,
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + stored.nbytes],
        }
        data += stored.tobytes()
    encoded = json.dumps(index).encode()
    return len(encoded).to_bytes(8, "little") + encoded + data


def publish(hub, config=(), tokenizer=(), weights=None, dtype="BF16"):
    weights = list((weights or make_weights()).items())
    files = {
        "config.json": json.dumps(CONFIG | dict(config)).encode(),
        "tokenizer.json": json.dumps(TOKENIZER | dict(tokenizer)).encode(),
        "tokenizer_config.json": json.dumps({"eos_token": {"content": "<end>"}}).encode(),
        "chat_template.jinja": b"{{ messages }}",
        "model-00001-of-00002.safetensors": safetensors(dict(weights[:9]), dtype),
        "model-00002-of-00002.safetensors": safetensors(dict(weights[9:]), dtype),
        "training_args.bin": b"never fetched",
    }
    hub.add("a/tiny", files)


def pull(spec="a/tiny", on_progress=None, cancel=None):
    return fetch(order_address(spec, Settings(), choose=None), Settings(), on_progress, cancel)


def reference_logits(weights, tokens):
    """The forward pass as Transformers defines it."""

    def norm(x, name):
        return (
            x / np.sqrt((x**2).mean(-1, keepdims=True) + CONFIG["rms_norm_eps"]) * weights[f"{name}.weight"]
        )

    def project(x, name):
        return x @ weights[f"{name}.weight"].T

    def heads(x, repeat):
        return x.reshape(len(tokens), -1, 32).transpose(1, 0, 2).repeat(repeat, 0)

    def rotate(x):
        angles = np.tile(np.outer(range(len(tokens)), CONFIG["rope_theta"] ** (-np.arange(16) / 16)), 2)
        return x * np.cos(angles) + np.concatenate([-x[..., 16:], x[..., :16]], -1) * np.sin(angles)

    x = weights["model.embed_tokens.weight"][tokens]
    for at in ("model.layers.0", "model.layers.1"):
        h = norm(x, f"{at}.input_layernorm")
        q, k, v = (heads(project(h, f"{at}.self_attn.{n}_proj"), 1 if n == "q" else 2) for n in "qkv")
        scores = np.tril(np.exp(rotate(q) @ rotate(k).transpose(0, 2, 1) / np.sqrt(32)))
        mixed = (scores / scores.sum(-1, keepdims=True)) @ v
        x = x + project(mixed.transpose(1, 0, 2).reshape(len(tokens), -1), f"{at}.self_attn.o_proj")
        h = norm(x, f"{at}.post_attention_layernorm")
        gate = project(h, f"{at}.mlp.gate_proj")
        x = x + project(gate / (1 + np.exp(-gate)) * project(h, f"{at}.mlp.up_proj"), f"{at}.mlp.down_proj")
    return project(norm(x, "model.norm"), "lm_head")


ENGINE_LOGITS = """
import json, sys, llama_cpp
model = llama_cpp.Llama(sys.argv[1], logits_all=True, n_threads=1, n_threads_batch=1, verbose=False)
tokens = model.tokenize(b"cabfed<end>dabec", special=True)
model.eval(tokens)
print(json.dumps([tokens, model.scores[: len(tokens)].tolist()]))
"""


def test_the_engine_computes_what_the_publisher_meant(hub):
    publish(hub)
    ran = subprocess.run(
        [sys.executable, "-c", ENGINE_LOGITS, pull("a/tiny:f16")], capture_output=True, check=True
    )
    tokens, logits = json.loads(ran.stdout)
    assert tokens == [2, 7, 5, 4, 3, 8, 3, 7, 4, 2]
    expected = reference_logits(make_weights(), tokens)
    assert expected.std() > 0.5
    np.testing.assert_allclose(logits, expected, atol=0.03)


@pytest.mark.parametrize("dtype", ["F32", "F16", "BF16"])
def test_the_result_is_q8_0_and_all_that_is_kept(hub, dtype):
    publish(hub, dtype=dtype)
    path = pull()
    model, reader = read_model(path), gguf.GGUFReader(path)
    assert (model.name, model.trained_context, model.chat_template) == ("tiny-Q8_0", 512, "{{ messages }}")
    assert reader.fields["tokenizer.ggml.token_type"].contents()[7:] == [1, 3, 4, 5, 5]
    embedding = gguf.dequantize(reader.tensors[0].data, reader.tensors[0].tensor_type)
    np.testing.assert_allclose(embedding, make_weights()["model.embed_tokens.weight"], atol=0.003)
    assert list(path.parent.iterdir()) == [path]
    sent = hub.sent
    assert (pull(), hub.sent) == (path, sent)


@pytest.mark.parametrize(
    ("config", "tokenizer", "words"),
    [
        ({"architectures": ["Qwen2ForCausalLM"], "model_type": "qwen2"}, {}, "“qwen2”"),
        ({"rope_scaling": {"rope_type": "llama3"}}, {}, "rope_scaling"),
        ({"rope_parameters": {"rope_type": "yarn", "rope_theta": 1}}, {}, "rope_type"),
        ({"attention_bias": True}, {}, "attention_bias"),
        ({"hidden_act": "gelu"}, {}, "hidden_act"),
        ({"quantization_config": {"bits": 4}}, {}, "quantization_config"),
        ({"num_hidden_layers": 10**9}, {}, "num_hidden_layers"),
        ({"num_key_value_heads": 3}, {}, "do not fit together"),
        ({"vocab_size": 4}, {}, "vocabulary"),
        ({}, {"pre_tokenizer": {"type": "Metaspace"}}, "splits text"),
        ({}, {"normalizer": {"type": "NFC"}}, "splits text"),
        ({}, {"post_processor": {"type": "TemplateProcessing"}}, "splits text"),
        ({}, {"model": []}, "tokenizer.json"),
    ],
)
def test_what_would_come_out_wrong_is_refused_before_the_weights_are_fetched(hub, config, tokenizer, words):
    publish(hub, config, tokenizer)
    finding = refusal(pull)
    assert finding.cause == "unsupported_architecture"
    assert words in finding.title
    assert not any("safetensors" in path for _, path, _ in hub.requests)
    assert not any(path.is_file() for path in folders.data_dir().rglob("*"))


@pytest.mark.parametrize(
    ("changes", "dtype", "words"),
    [
        ({"model.layers.0.self_attn.q_proj.bias": np.zeros(128, "<f4")}, "F32", "q_proj.bias"),
        ({"lm_head.weight": np.zeros((11, 64), "<f4")}, "F32", "lm_head.weight"),
        ({"model.norm.weight": np.full(64, np.nan, "<f4")}, "F32", "not numbers"),
        ({}, "I32", "I32"),
    ],
)
def test_weights_that_do_not_match_are_refused(hub, changes, dtype, words):
    publish(hub, weights=make_weights() | changes, dtype=dtype)
    assert words in refusal(pull).title
    assert not any(path.is_file() for path in folders.data_dir().rglob("*"))


def test_a_file_that_comes_during_a_conversion_is_not_overwritten(hub):
    publish(hub)
    theirs = folders.models_dir() / "a/tiny/tiny-Q8_0.gguf"

    def copy_in(progress):
        if progress.label == "Converting":
            theirs.write_bytes(b"my own work")

    assert refusal(lambda: pull(on_progress=copy_in)).cause == "file_exists"
    assert theirs.read_bytes() == b"my own work"


def test_a_conversion_that_was_stopped_needs_no_second_download(hub):
    publish(hub)
    cancel = threading.Event()
    with pytest.raises(Cancelled):
        pull(on_progress=lambda progress: progress.label == "Converting" and cancel.set(), cancel=cancel)
    assert not list(folders.models_dir().rglob("*.gguf*"))
    hub.requests.clear()
    assert read_model(pull()).block_count == 2
    assert not any("safetensors" in path for _, path, _ in hub.requests)


def test_the_tiny_model_is_described_as_published(smol_model):
    model = read_model(smol_model)
    assert (model.block_count, model.vocab_size, model.trained_context) == (30, 49152, 8192)
    assert model.metadata["tokenizer.ggml.pre"] == "smollm"
    assert model.metadata["llama.rope.freq_base"] == 100_000
    assert "<|im_start|>" in model.chat_template
