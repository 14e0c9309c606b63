"""Tiny models that see, each with its projector beside it, and pictures to show them.

"qwen" is a hybrid whose pictures have positions in three dimensions (M-RoPE) and a cell for every 8 by 8
pixels. "gemma" has a sliding window, and reads every picture as 16 cells that all see each other. "gemma4"
does so too, with at least 70 cells, and more for a larger picture.
"""

import io
import math
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import PIL.Image

from radeonchat.inference import Image
from tests.support.shapes import write_shape


class Encoder(NamedTuple):
    blocks: int = 1
    width: int = 32
    inner: int = 64
    heads: int = 1
    patch: int = 4
    side: int = 64


_FAMILIES = {
    "qwen": ("tiny-nextn", "qwen3vl_merger"),
    "gemma": ("tiny-gemma3", "gemma3"),
    "gemma4": ("tiny-gemma4", "gemma4v"),
}
# Those of Qwen 3.5 9B, Gemma 3 and Gemma 4 E4B.
FULL_SIZE = {
    "qwen": Encoder(27, 1152, 4304, 16, 16, 768),
    "gemma": Encoder(27, 1152, 4304, 16, 14, 896),
    "gemma4": Encoder(16, 768, 3072, 12, 16, 224),
}
_LARGEST_DRAWN = 1_000_003  # larger tensors repeat these values


def write_seeing_model(family, folder):
    """Returns the paths of the model and of its projector."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    # With tied tables, a random model only repeats its last token.
    model = write_shape(_FAMILIES[family][0], folder / f"{family}-vision.gguf", tied=False)
    return model, write_projector(family, folder / f"mmproj-{family}-vision.gguf")


def write_projector(family, path, model_width=128, *, full_size=False):
    (shape, kind), encoder = _FAMILIES[family], FULL_SIZE[family] if full_size else Encoder()
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_name(shape)
    writer.add_type("mmproj")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_string("clip.projector_type", kind)
    keys = ("block_count", "embedding_length", "feed_forward_length", "attention.head_count", "patch_size")
    for key, value in zip((*keys, "image_size", "projection_dim"), (*encoder, model_width), strict=True):
        writer.add_uint32(f"clip.vision.{key}", value)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for key in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{key}", [0.5] * 3)
    generator = np.random.default_rng(0)
    for name, dimensions in _tensors(family, encoder, model_width).items():
        writer.add_tensor(name, _draw(generator, name, dimensions))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def _draw(generator, name, dimensions):
    if len(dimensions) == 1:
        return generator.normal(name.endswith("weight"), 0.1, dimensions).astype(np.float32)
    values = generator.normal(
        0, math.prod(dimensions[1:]) ** -0.5, min(math.prod(dimensions), _LARGEST_DRAWN)
    )
    return np.resize(values.astype(np.float32 if "embd" in name else np.float16), dimensions)


def _tensors(family, encoder, model_width):
    width, inner = encoder.width, encoder.inner
    patch = (width, 3, encoder.patch, encoder.patch)
    block = {"ln1": (width,), "ln2": (width,), "attn_out": (width, width)}
    block |= {"ffn_up": (inner, width), "ffn_down": (width, inner)}
    layers = {"v.patch_embd": patch}
    tensors = {"v.position_embd.weight": ((encoder.side // encoder.patch) ** 2, width)}
    if family == "qwen":
        block["attn_qkv"] = (3 * width, width)
        layers |= {"v.post_ln": (width,), "mm.0": (4 * width, 4 * width), "mm.2": (model_width, 4 * width)}
        tensors["v.patch_embd.weight.1"] = patch
    else:
        block |= {f"attn_{part}": (width, width) for part in "qkv"}
    if family == "gemma":
        layers["v.post_ln"] = (width,)
        tensors |= {"mm.input_projection.weight": (width, model_width), "mm.soft_emb_norm.weight": (width,)}
    if family == "gemma4":
        block |= {"ffn_gate": (inner, width), "attn_post_norm": (width,), "ffn_post_norm": (width,)}
        block |= {f"attn_{part}_norm": (width // encoder.heads,) for part in "qk"}
        tensors = {
            "v.position_embd.weight": (2, 10240, width),
            "mm.input_projection.weight": (model_width, width),
        }
    layers |= {f"v.blk.{n}.{name}": size for n in range(encoder.blocks) for name, size in block.items()}
    for name, dimensions in layers.items():
        tensors[f"{name}.weight"] = dimensions
        if family != "gemma4":
            tensors[f"{name}.bias"] = dimensions[:1]
    return tensors


def picture(seed=0, size=(96, 64)):
    """A PNG of coloured squares, as a request holds it."""
    squares = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    file = io.BytesIO()
    PIL.Image.fromarray(squares).resize(size, PIL.Image.Resampling.NEAREST).save(file, "PNG")
    return Image.of("image/png", file.getvalue())
