"""A chat's system prompt and sampling, and named sets of them."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from radeonchat.base.findings import failure
from radeonchat.base.text import without_surrogates
from radeonchat.inference import Effort, Message, ModelRef, ReasoningControls, Request, Sampling

DEFAULT_PRESET = "Default"  # what a new chat starts with
ASK_CACHE_KEY = "ask"  # the prompt cache of `radeonchat ask`, which belongs to no chat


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

    def same_style(self, other: "Options") -> bool:
        """Equal but for the reasoning and the tools, which have controls of their own."""
        return (
            replace(self, thinking=other.thinking, reasoning_level=other.reasoning_level, tools=other.tools)
            == other
        )

    def encodable(self) -> "Options":
        texts = {
            field: without_surrogates(getattr(self, field)) for field in ("system_prompt", "json_schema")
        }
        return replace(self, stop=tuple(map(without_surrogates, self.stop)), **texts)


BUILT_IN_PRESETS = {
    DEFAULT_PRESET: Options(),
    "Precise": Options("Answer accurately and briefly. Say so when you are not sure.", temperature=0.2),
    "Creative": Options("You are an imaginative writer with a distinct voice.", temperature=1.1),
    "Programmer": Options(
        "You are an expert programmer. Give working code in fenced blocks, and explain it briefly.",
        temperature=0.3,
    ),
}

_SAMPLING_FIELDS = [field for field in Sampling.__struct_fields__ if field in Options.__struct_fields__]


def recommended(model: ModelRef | None) -> dict[str, float]:
    """The sampling values in which the model's file differs from the app's defaults."""
    own, usual = asdict(model.sampling if model else Sampling()), asdict(Sampling())
    return {field: own[field] for field in _SAMPLING_FIELDS if own[field] != usual[field]}


def sampling_for(options: Options, model: ModelRef | None) -> Sampling:
    chosen = {field: value for field in _SAMPLING_FIELDS if (value := getattr(options, field)) is not None}
    return replace(model.sampling if model else Sampling(), **chosen)


def request_for(options: Options, model: ModelRef | None, cache_key: str) -> Request:
    """All of a turn's request but the conversation and the tools. Raises RadeonChatError for a bad schema."""
    controls = model.reasoning if model else ReasoningControls()
    system_prompt = options.system_prompt.strip()
    thinks = options.thinking is not False or not controls.has_switch
    return Request(
        (Message.of("system", system_prompt),) if system_prompt else (),
        model,
        sampling=sampling_for(options, model),
        max_tokens=options.max_tokens,
        stop=tuple(filter(None, options.stop)),
        thinking=thinks if controls.has_switch else None,
        reasoning_effort=options.reasoning_level if controls.has_levels and thinks else None,
        json_schema=_schema(options.json_schema) if options.json_schema.strip() else None,
        cache_key=cache_key,
    )


def _schema(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        title, fix = (
            "This chat's JSON schema is not a JSON object.",
            "Correct or clear it in the chat's settings.",
        )
        raise failure("invalid_request", title, fix, detail=str(error)) from error
