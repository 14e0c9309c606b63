"""Models with drafting heads whose guesses are right about as often as a test wants."""

from statistics import NormalDist

import gguf
import numpy as np

from tests.support.shapes import write_shape


def write_with_head(name, path, disturbance=0, **changes):
    """A qwen35 shape whose head guesses what the model would write if its blocks did nothing.

    `disturbance` scales what the blocks add: at 0 every guess is right, and at 1 hardly any.
    """
    write_shape(name, path, **changes)
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    head = next(key for key in tensors if "eh_proj" in key).partition("nextn")[0]
    generator = np.random.default_rng(0)
    for key, tensor in tensors.items():
        if "eh_proj" in key:
            identity = np.eye(*reversed(tensor.shape.tolist()), dtype=np.float32)
            tensor.data[...] = gguf.quantize(identity, tensor.tensor_type)
        elif key.endswith(("attn_output.weight", "ffn_down.weight", "ssm_out.weight")):
            _scales(tensor)[...] *= 0 if key.startswith(head) else disturbance
        elif key in ("token_embd.weight", "output.weight"):
            # A large tensor repeats its rows, and tokens that tie would be chosen by chance.
            _scales(tensor)[...] *= generator.integers(2, size=_scales(tensor).shape, dtype=np.int8) * 2 - 1
    return path


def set_hit_rate(path, hit_rate):
    """Blurs the head of an undisturbed model, so that about that share of its greedy guesses is right.

    The blur is worked out for independent weights. The full-sized 27B hits more often.
    """
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(path, "r+").tensors}
    norm = next(tensor.data for key, tensor in tensors.items() if key.endswith("nextn.enorm.weight"))
    generator, vocabulary = np.random.default_rng(0), int(tensors["output.weight"].shape[-1])
    norm[...] = 1 + _blur_for(hit_rate, vocabulary, generator) * generator.choice([-1, 1], norm.size)


def _scales(tensor):
    if tensor.tensor_type in (gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.F32):
        return tensor.data
    # Each block of Q4_0 and Q8_0 begins with its own scale.
    block_bytes = gguf.GGML_QUANT_SIZES[tensor.tensor_type][1]
    return tensor.data.reshape(-1, block_bytes).view(np.float16)[:, 0]


def _blur_for(hit_rate, vocabulary, generator):
    """The noise, against the logits' own spread, that leaves the best logit on top that often."""
    ranks = generator.exponential(size=(2000, 200)).cumsum(axis=1) / (vocabulary + 200)
    best = -np.vectorize(NormalDist().inv_cdf)(ranks)
    noise = generator.normal(size=best.shape)
    blurs = np.geomspace(0.005, 10, 150)
    rates = np.array([np.mean((best + blur * noise).argmax(axis=1) == 0) for blur in blurs])
    return blurs[np.abs(rates - hit_rate).argmin()]
