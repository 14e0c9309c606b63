"""Models with drafting heads whose guesses are right about as often as a test wants."""

import gguf
import numpy as np

from tests.support.shapes import write_shape


def write_with_head(name, path, disturbance, **changes):
    """A qwen35 shape whose head guesses what the model would write if its blocks did nothing.

    `disturbance` scales what the blocks add: at 0 every guess is right, and at 1 hardly any.
    """
    write_shape(name, path, **changes)
    tensors = gguf.GGUFReader(path, "r+").tensors
    head = next(tensor.name for tensor in tensors if "eh_proj" in tensor.name).partition("nextn")[0]
    for tensor in tensors:
        if "eh_proj" in tensor.name:
            identity = np.eye(*reversed(tensor.shape.tolist()), dtype=np.float32)
            tensor.data[...] = gguf.quantize(identity, tensor.tensor_type)
        elif tensor.name.endswith(("attn_output.weight", "ffn_down.weight", "ssm_out.weight")):
            _scale(tensor, 0 if tensor.name.startswith(head) else disturbance)
    return path


def _scale(tensor, factor):
    if tensor.tensor_type in (gguf.GGMLQuantizationType.F16, gguf.GGMLQuantizationType.F32):
        tensor.data[...] *= factor
    else:  # each block of Q4_0 and Q8_0 begins with its own scale
        block_bytes = gguf.GGML_QUANT_SIZES[tensor.tensor_type][1]
        tensor.data.reshape(-1, block_bytes).view(np.float16)[:, 0] *= factor
