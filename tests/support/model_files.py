"""Small GGUF files with real headers and weights that no engine could run, and stores to keep them in."""

import hashlib
import json
from pathlib import Path

import gguf
import numpy as np
import pytest

from radeonchat.base.findings import RadeonChatError


def write_model(
    path, architecture="llama", *, blocks=range(2), rows=8, words=16, parts=1, keys=None, tensors=()
):
    """With `parts`, `path` is the name without part numbers. Returns the first file."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    names = ["token_embd.weight", *(f"blk.{block}.ffn_up.weight" for block in blocks), *tensors]
    writer = gguf.GGUFWriter(
        path, architecture, split_max_tensors=-(-len(names) // parts) if parts > 1 else 0
    )
    writer.add_block_count(2)
    writer.add_context_length(2048)
    writer.add_embedding_length(64)
    writer.add_head_count(2)
    writer.add_token_list([f"слово{number}" for number in range(words)])
    for key, value in (
        {"general.name": "Test Model", "tokenizer.chat_template": "{{ messages }}"} | (keys or {})
    ).items():
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    generator = np.random.default_rng(0)
    for name in names:
        writer.add_tensor(name, generator.normal(size=(rows, 64)).astype(np.float16))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path.with_name(f"{path.stem}-00001-of-{parts:05}.gguf") if parts > 1 else path


def write_projector(path, family="internvl", width=64, name="Vision"):
    keys = {
        "clip.has_vision_encoder": True,
        "clip.projector_type": family,
        "clip.vision.projection_dim": width,
    }
    return write_model(path, "clip", keys=keys | {"general.name": name})


def add_blob(store, content):
    digest = hashlib.sha256(content).hexdigest()
    (store / "blobs").mkdir(parents=True, exist_ok=True)
    (store / "blobs" / f"sha256-{digest}").write_bytes(content)
    return f"sha256:{digest}"


def ollama_manifest(**layers):
    return {
        "layers": [{"mediaType": f"application/vnd.ollama.image.{k}", "digest": v} for k, v in layers.items()]
    }


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def refusal(work, *arguments, **options):
    """The finding that `work` fails with."""
    with pytest.raises(RadeonChatError) as caught:
        work(*arguments, **options)
    return caught.value.finding
