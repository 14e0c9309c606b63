"""The memory that a projector takes once a picture has come."""

from radeonchat.base.text import MIB
from radeonchat.models import ModelInfo, projector_type
from radeonchat.planning.values import ProjectorPlan

# A full-HD screenshot takes about 2,000 tokens where a model reads pictures at their own size.
GPU_IMAGE_TOKENS = 2048
CPU_IMAGE_TOKENS = 1024  # the encoder's time grows with the square of this
FEWEST_IMAGE_TOKENS = 64
_SHADERS = 30 * MIB
# Encoders that read a picture at its own size: the side, in patches, of what becomes one token, and
# the most tokens that they were trained for. The others read tiles of one size.
_OWN_SIZE = {
    "qwen2vl_merger": (2, 4096),
    "qwen2.5vl_merger": (2, 4096),
    "qwen3vl_merger": (2, 4096),
    "glm4v": (2, 4096),
    "kimivl": (2, 1024),
    "pixtral": (2, 1024),
    "gemma4v": (3, 1120),
    "gemma4uv": (1, 1120),
}


def plan_projector(projector: ModelInfo, context: int, room: int) -> ProjectorPlan:
    """On the GPU if it fits in the `room` that the model has left there, if need be with smaller pictures."""
    # The engine takes the limit that it is given, even beyond what the encoder was trained for.
    _, trained_tokens = _OWN_SIZE.get(projector_type(projector), (0, GPU_IMAGE_TOKENS))

    def plan(on_gpu: bool, most_tokens: int) -> ProjectorPlan:
        tokens = max(min(most_tokens, trained_tokens, context // 2), FEWEST_IMAGE_TOKENS)
        return ProjectorPlan(projector.path, on_gpu, _bytes(projector, tokens) + _SHADERS * on_gpu, tokens)

    plans = (plan(True, tokens) for tokens in (GPU_IMAGE_TOKENS, CPU_IMAGE_TOKENS))
    return next((on_gpu for on_gpu in plans if on_gpu.bytes <= room), plan(False, CPU_IMAGE_TOKENS))


def _bytes(projector: ModelInfo, tokens: int) -> int:
    patches = (projector.number("vision.image_size") // max(projector.number("vision.patch_size"), 1)) ** 2
    if own_size := _OWN_SIZE.get(projector_type(projector)):
        patches = tokens * own_size[0] ** 2
    width, inner = projector.number("vision.embedding_length"), projector.number("vision.feed_forward_length")
    # The busiest step holds the feed-forward results, an F16 copy of one, and a few copies of the patches.
    results = 3 if any(".ffn_gate." in tensor.name for tensor in projector.tensors) else 1
    working = patches * (4 * (results * inner + 3 * width) + 2 * inner)
    return sum(tensor.bytes for tensor in projector.tensors) + working
