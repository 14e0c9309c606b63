"""The sampling that a model's file recommends."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from radeonchat.inference import Sampling

# Each field's key under general.sampling, and the values that make sense.
_FIELDS = {
    "temperature": ("temp", 0, 5),
    "top_k": ("top_k", 0, 1000),
    "top_p": ("top_p", 0.0001, 1),
    "min_p": ("min_p", 0, 1),
    "repeat_penalty": ("penalty_repeat", 0.5, 3),
}


def recommended_sampling(metadata: Mapping[str, Any]) -> Sampling:
    sampling = Sampling()
    for field, (key, lowest, highest) in _FIELDS.items():
        value, kind = metadata.get(f"general.sampling.{key}"), type(getattr(sampling, field))
        if type(value) in (int, kind) and value is not None and lowest <= value <= highest:
            # Headers hold float32: 0.6 arrives as 0.6000000238.
            sampling = replace(sampling, **{field: kind(round(value, 4))})
    return sampling
