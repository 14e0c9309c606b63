"""A chat's system prompt and sampling, and named sets of them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta, Struct

from radeonchat.inference import Effort, Sampling

if TYPE_CHECKING:
    from radeonchat.runtime import State


DEFAULT_PRESET = "Default"  # what a new chat starts with


class Options(Struct, frozen=True, omit_defaults=True):
    """None means the model's own recommendation, or else the app's default."""

    system_prompt: str = ""
    temperature: Annotated[float, Meta(ge=0, le=5)] | None = None
    top_k: Annotated[int, Meta(ge=0, le=1000)] | None = None
    top_p: Annotated[float, Meta(gt=0, le=1)] | None = None
    min_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    repeat_penalty: Annotated[float, Meta(ge=0.5, le=3)] | None = None
    presence_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None
    frequency_penalty: Annotated[float, Meta(ge=-2, le=2)] | None = None
    seed: Annotated[int, Meta(ge=0, le=2**32 - 2)] | None = None
    stop: tuple[str, ...] = ()
    json_schema: str = ""  # as the user typed it
    max_tokens: Annotated[int, Meta(ge=1, le=10**7)] | None = None
    thinking: bool | None = None
    reasoning_level: Effort = "medium"
    tools: tuple[str, ...] = ()  # the ids of those that the model is offered


BUILT_IN_PRESETS = {
    DEFAULT_PRESET: Options(),
    "Precise": Options("Answer accurately and briefly. Say so when you are not sure.", temperature=0.2),
    "Creative": Options("You are an imaginative writer with a distinct voice.", temperature=1.1),
    "Programmer": Options(
        "You are an expert programmer. Give working code in fenced blocks, and explain it briefly.",
        temperature=0.3,
    ),
}

_HEADER_KEYS = {
    "temperature": "general.sampling.temp",
    "top_k": "general.sampling.top_k",
    "top_p": "general.sampling.top_p",
    "min_p": "general.sampling.min_p",
    "repeat_penalty": "general.sampling.penalty_repeat",
}
_REASONING_SWITCH = re.compile(r"enable_thinking|%-? *if (?:not )?thinking\b")


def recommended(state: State) -> dict[str, float]:
    """The sampling values in the model's header, less any impossible ones."""
    metadata = state.model.metadata if state.model else {}
    values = {}
    for field, key in _HEADER_KEYS.items():
        try:
            value = getattr(msgspec.convert({field: metadata.get(key)}, Options), field)
        except msgspec.ValidationError:
            continue
        if value is not None:
            values[field] = round(value, 4)  # headers hold float32: 0.6 arrives as 0.6000000238
    return values


def sampling_for(options: Options, state: State) -> Sampling:
    chosen = {field: value for field in _HEADER_KEYS if (value := getattr(options, field)) is not None}
    return msgspec.structs.replace(Sampling(), **(recommended(state) | chosen))


def has_reasoning_switch(state: State) -> bool:
    template = state.model.chat_template if state.model else None
    return bool(_REASONING_SWITCH.search(template or ""))
