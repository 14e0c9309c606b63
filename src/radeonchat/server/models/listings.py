"""The models on offer, as each API lists them."""

import hashlib
import math
from contextlib import suppress
from datetime import UTC, datetime

from radeonchat.models import ModelInfo
from radeonchat.server.dialects.wire import Json
from radeonchat.server.models.catalogue import Offer

_OLLAMA_CAPABILITIES = {
    "vision": "vision",
    "tools": "tools",
    "reasoning": "thinking",
    "embedding": "embedding",
}
_NEVER = "2300-01-01T00:00:00Z"  # as Ollama says that a model stays loaded


def openai_entry(offer: Offer) -> Json:
    head = {"id": offer.name, "object": "model", "created": int(_modified(offer).timestamp())}
    more = {"context_length": offer.context, "capabilities": offer.model.capabilities}
    return {**head, "owned_by": "radeonchat", **more}


def openai_list(offers: list[Offer]) -> Json:
    return {"object": "list", "data": list(map(openai_entry, offers))}


def anthropic_entry(offer: Offer) -> Json:
    head = {"id": offer.name, "type": "model", "display_name": offer.name, "lifecycle": "active"}
    return {**head, "created_at": _modified(offer).isoformat(), "max_input_tokens": offer.context}


def anthropic_list(offers: list[Offer]) -> Json:
    entries = [anthropic_entry(offer) for offer in offers if offer.model.kind == "chat"]
    first, last = (entries[0]["id"], entries[-1]["id"]) if entries else (None, None)
    return {"data": entries, "has_more": False, "first_id": first, "last_id": last}


def ollama_tags(offers: list[Offer]) -> Json:
    return {"models": list(map(_ollama_entry, offers))}


def ollama_running(offers: list[Offer]) -> Json:
    running = []
    for offer in offers:
        if offer.loaded:
            on_gpus = sum(buffers.total for buffers in offer.loaded.placement.gpus.values())
            sizes = {"size": on_gpus + offer.loaded.placement.ram.total, "size_vram": on_gpus}
            running.append(
                _ollama_entry(offer) | sizes | {"context_length": offer.context, "expires_at": _NEVER}
            )
    return {"models": running}


def ollama_show(offer: Offer) -> Json:
    model = offer.model
    facts = {key: value for key, value in model.metadata.items() if _is_short_fact(value)}
    facts["general.parameter_count"] = _parameter_count(model)
    if offer.context:  # clients size their prompts by this
        facts[f"{model.architecture}.context_length"] = offer.context
    return {
        "modified_at": _modified(offer).isoformat(),
        "template": model.chat_template or "",
        "modelfile": "",
        "parameters": f"num_ctx {offer.context}" if offer.context else "",
        "details": _ollama_details(model),
        "model_info": facts,
        "capabilities": _ollama_capabilities(model),
    }


def _ollama_entry(offer: Offer) -> Json:
    return {
        "name": offer.name,
        "model": offer.name,
        "modified_at": _modified(offer).isoformat(),
        "size": offer.model.bytes,
        "digest": hashlib.sha256(offer.model.fingerprint.encode()).hexdigest(),
        "details": _ollama_details(offer.model),
    }


def _ollama_details(model: ModelInfo) -> Json:
    millions = _parameter_count(model) / 1e6
    return {
        "parent_model": "",
        "format": "gguf",
        "family": model.architecture,
        "families": [model.architecture],
        "parameter_size": f"{millions / 1000:.1f}B" if millions >= 1000 else f"{millions:.2f}M",
        "quantization_level": model.quantisation,
    }


def _ollama_capabilities(model: ModelInfo) -> list[str]:
    named = [_OLLAMA_CAPABILITIES[each] for each in model.capabilities if each in _OLLAMA_CAPABILITIES]
    return ["completion", *named] if model.kind == "chat" else named


def _parameter_count(model: ModelInfo) -> int:
    return sum(math.prod(tensor.shape) for tensor in model.tensors)


def _is_short_fact(value: object) -> bool:
    if isinstance(value, str):
        return len(value) <= 200
    return isinstance(value, int | float) and math.isfinite(value)


def _modified(offer: Offer) -> datetime:
    with suppress(OSError, ValueError, OverflowError):
        return datetime.fromtimestamp(offer.model.path.stat().st_mtime, UTC)
    return datetime.fromtimestamp(0, UTC)
