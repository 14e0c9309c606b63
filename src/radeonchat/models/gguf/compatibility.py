"""Whether a projector, a head or a draft model can work with a model, as far as headers tell."""

from radeonchat.base.findings import failure
from radeonchat.models.gguf.capabilities import mentions_pictures
from radeonchat.models.gguf.info import ModelInfo

MAX_VOCABULARY_GAP = 128  # the sizes of one family pad the same vocabulary differently

_QWEN3_VISION = ("qwen3vl", "qwen3vlmoe", "qwen35", "qwen35moe", "qwen4exp")
# The engine compares only widths, which unrelated models often share.
_PROJECTOR_FAMILIES = {
    "gemma3": ("gemma3",),
    "gemma3nv": ("gemma3n",),
    "gemma4v": ("gemma4",),
    "gemma4uv": ("gemma4",),
    "llama4": ("llama4",),
    "qwen2vl_merger": ("qwen2vl",),
    "qwen2.5vl_merger": ("qwen2vl",),
    "qwen3vl_merger": _QWEN3_VISION,
}
# Older converters stored the encoder's own width for these, or none.
_WIDTH_FROM_WEIGHTS = {
    "mlp": "mm.2.bias",
    "ldpv2": "mm.model.peg.0.bias",
    "resampler": "resampler.ln_post.bias",
}


def projector_type(projector: ModelInfo) -> str:
    metadata = projector.metadata
    return str(metadata.get("clip.vision.projector_type") or metadata.get("clip.projector_type") or "mlp")


def projector_mismatch(model: ModelInfo, projector: ModelInfo) -> str | None:
    if not projector.metadata.get("clip.has_vision_encoder"):
        return "it has no part for pictures"
    family = projector_type(projector)
    if model.architecture not in _PROJECTOR_FAMILIES.get(family, [model.architecture]):
        return f"it was made for {_PROJECTOR_FAMILIES[family][0]}, not for {model.architecture[:60]}"
    width, wanted = projector.number("vision.projection_dim"), model.number("embedding_length")
    if weights := _WIDTH_FROM_WEIGHTS.get(family):
        width = next((t.shape[0] for t in projector.tensors if t.name == weights and t.shape), 0)
    if width and width != wanted:
        return f"it was made for a model of width {width:,}, and this one's is {wanted:,}"
    # These models have the architecture and the width of the text models that they were grown from.
    if family == "idefics3" and model.chat_template and not mentions_pictures(model.chat_template):
        return "it needs a model that was trained on pictures, and this one knows only text"
    return None


def draft_mismatch(model: ModelInfo, draft: ModelInfo) -> str | None:
    if draft.kind == "draft":
        if draft.architecture not in (model.architecture, f"{model.architecture}-assistant"):
            return f"it is a head of the kind {draft.architecture[:60]}, which cannot draft for this model"
        if (draft.number("embedding_length_out") or draft.number("embedding_length")) != model.number(
            "embedding_length"
        ):
            return "it is the head of a model of another size"
    keys = ("tokenizer.ggml.model", "tokenizer.ggml.pre")
    if abs(model.vocab_size - draft.vocab_size) > MAX_VOCABULARY_GAP or (
        draft.kind == "chat" and any(model.metadata.get(key) != draft.metadata.get(key) for key in keys)
    ):
        return "its vocabulary is another"
    return None


def require_projector_fits(model: ModelInfo, projector: ModelInfo) -> None:
    if reason := projector_mismatch(model, projector):
        title = f"{projector.path.name} is not the projector of {model.name}: {reason}."
        raise failure("wrong_projector", title, "Use the mmproj file from the model's own repository.")


def require_draft_fits(model: ModelInfo, draft: ModelInfo) -> None:
    if reason := draft_mismatch(model, draft):
        title = f"{draft.path.name} cannot draft for {model.name}: {reason}."
        raise failure("wrong_draft", title, "Choose a small model of the same family.")
