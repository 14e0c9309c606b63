"""Tiny models that see, each with its projector beside it, and pictures to show them.

"qwen" is a hybrid whose pictures have positions in three dimensions (M-RoPE) and a cell for every 8 by 8
pixels. "gemma" has a sliding window, and reads every picture as 16 cells that all see each other.
"""

import io
from pathlib import Path

import gguf
import numpy as np
import PIL.Image

from radeonchat.inference import Image
from tests.support.shapes import write_shape

_WIDTH, _INNER, _PATCH, _SIDE = 32, 64, 4, 64
_FAMILIES = {"qwen": ("tiny-nextn", "qwen3vl_merger"), "gemma": ("tiny-gemma3", "gemma3")}


def write_seeing_model(family, folder):
    """Returns the paths of the model and of its projector."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    model = write_shape(_FAMILIES[family][0], folder / f"{family}-vision.gguf")
    return model, write_projector(family, folder / f"mmproj-{family}-vision.gguf")


def write_projector(family, path, model_width=128):
    shape, kind = _FAMILIES[family]
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_name(shape)
    writer.add_type("mmproj")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    writer.add_string("clip.projector_type", kind)
    sizes = {"embedding_length": _WIDTH, "feed_forward_length": _INNER, "projection_dim": model_width}
    sizes |= {"block_count": 1, "attention.head_count": 1, "image_size": _SIDE, "patch_size": _PATCH}
    for key, value in sizes.items():
        writer.add_uint32(f"clip.vision.{key}", value)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for key in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{key}", [0.5] * 3)
    generator = np.random.default_rng(0)
    for name, dimensions in _tensors(family, model_width).items():
        is_scale = len(dimensions) == 1 and name.endswith("weight")
        values = generator.normal(is_scale, 0.1 if len(dimensions) == 1 else 0.2, dimensions)
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return Path(path)


def _tensors(family, model_width):
    patch = (_WIDTH, 3, _PATCH, _PATCH)
    layers = {"v.patch_embd": patch, "v.post_ln": (_WIDTH,), "v.blk.0.attn_out": (_WIDTH, _WIDTH)}
    layers |= {"v.blk.0.ln1": (_WIDTH,), "v.blk.0.ln2": (_WIDTH,)}
    layers |= {"v.blk.0.ffn_up": (_INNER, _WIDTH), "v.blk.0.ffn_down": (_WIDTH, _INNER)}
    tensors = {"v.position_embd.weight": ((_SIDE // _PATCH) ** 2, _WIDTH)}
    if family == "qwen":
        layers |= {"v.blk.0.attn_qkv": (3 * _WIDTH, _WIDTH)}
        layers |= {"mm.0": (4 * _WIDTH, 4 * _WIDTH), "mm.2": (model_width, 4 * _WIDTH)}
        tensors["v.patch_embd.weight.1"] = patch
    else:
        layers |= {f"v.blk.0.attn_{part}": (_WIDTH, _WIDTH) for part in "qkv"}
        tensors |= {"mm.input_projection.weight": (_WIDTH, model_width), "mm.soft_emb_norm.weight": (_WIDTH,)}
    for name, dimensions in layers.items():
        tensors |= {f"{name}.weight": dimensions, f"{name}.bias": dimensions[:1]}
    return tensors


def picture(seed=0, size=(96, 64)):
    """A PNG of coloured squares, as a request holds it."""
    squares = np.random.default_rng(seed).integers(0, 256, (4, 6, 3), np.uint8)
    file = io.BytesIO()
    PIL.Image.fromarray(squares).resize(size, PIL.Image.Resampling.NEAREST).save(file, "PNG")
    return Image.of("image/png", file.getvalue())
