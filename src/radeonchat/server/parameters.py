"""The parameters of OpenAI's two kinds of request, with their types and ranges."""

import re
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from radeonchat.inference import Sampling
from radeonchat.server.bodies import parse_object
from radeonchat.server.errors import ApiError, unsupported

_DEFAULT = Sampling()
_Share = Annotated[float, Meta(ge=0, le=1)]
_Penalty = Annotated[float, Meta(ge=-2, le=2)]
_Factor = Annotated[float, Meta(gt=0, le=10)]
_Limit = Annotated[int, Meta(ge=1)]
_Stop = Annotated[str, Meta(max_length=256)]
_ToolName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.:-]{1,128}\Z")]

# These have no bearing on the answer.
_IGNORED = frozenset({
    "user", "metadata", "store", "service_tier", "safety_identifier", "prediction", "prompt_cache_key",
    "prompt_cache_retention", "cache_prompt", "keep_alive",
})  # fmt: skip
# These are supported only at the value that changes nothing.
_ONLY: dict[str, Any] = {
    "n": 1, "best_of": 1, "logprobs": False, "top_logprobs": 0, "suffix": "", "modalities": ["text"],
    "verbosity": "medium", "functions": [], "function_call": "none", "typical_p": 1, "mirostat": 0,
}  # fmt: skip


class StreamOptions(Struct):
    include_usage: bool | None = None


class SchemaFormat(Struct):
    schema: dict[str, Any]


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: SchemaFormat | None = None
    schema: dict[str, Any] | None = None  # where llama.cpp's own server takes it


class Part(Struct):
    type: str
    text: str | None = None


class CalledFunction(Struct):
    name: str
    arguments: str = ""


class PastCall(Struct):
    id: str
    function: CalledFunction


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[Part] | None = None
    name: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None
    function_call: Any = None


class Function(Struct):
    name: _ToolName
    description: str | None = None
    parameters: dict[str, Any] | None = None


class Tool(Struct):
    function: Function
    type: Literal["function"] = "function"


class TemplateOptions(Struct, forbid_unknown_fields=True):
    enable_thinking: bool | None = None


class Common(Struct, kw_only=True):
    model: str = ""
    stream: bool = False
    stream_options: StreamOptions | None = None
    max_tokens: _Limit | None = None
    max_completion_tokens: _Limit | None = None
    stop: _Stop | Annotated[list[_Stop], Meta(max_length=64)] = ""
    seed: int = -1
    temperature: Annotated[float, Meta(ge=0, le=2)] = _DEFAULT.temperature
    top_p: _Share = _DEFAULT.top_p
    top_k: Annotated[int, Meta(ge=-1, lt=2**31)] = _DEFAULT.top_k
    min_p: _Share = _DEFAULT.min_p
    repeat_penalty: _Factor | None = None
    repetition_penalty: _Factor | None = None
    presence_penalty: _Penalty = 0.0
    frequency_penalty: _Penalty = 0.0
    logit_bias: dict[Annotated[int, Meta(ge=0, lt=2**31)], Annotated[float, Meta(ge=-100, le=100)]] = {}
    response_format: ResponseFormat | None = None


class ChatParameters(Common, kw_only=True):
    messages: Annotated[list[ChatMessage], Meta(min_length=1)]
    tools: list[Tool] = []
    tool_choice: Literal["auto", "none", "required"] | Tool = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None = None
    chat_template_kwargs: TemplateOptions | None = None


class TextParameters(Common, kw_only=True):
    prompt: str | Annotated[list[str], Meta(min_length=1, max_length=1)]
    echo: bool = False


Parameters = TypeVar("Parameters", bound=Common)


def read_parameters(body: bytes, kind: type[Parameters]) -> Parameters:
    try:
        given = {name: value for name, value in parse_object(body).items() if value is not None}
    except ValueError as error:
        raise ApiError(400, "invalid_json", f"The request {error}.") from error
    for name, value in given.items():
        # Compared as text, because a `logprobs` of 0 asks for something and one of false does not.
        if name in _ONLY and (only := _as_json(_ONLY[name])) != _as_json(value).removesuffix(".0"):
            raise unsupported(name, f"is supported only as {only}")
        if name not in kind.__struct_fields__ and name not in _ONLY and name not in _IGNORED:
            raise unsupported(name[:100])
    try:
        return msgspec.convert(given, kind, str_keys=True)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).rpartition(" - at ")
        named = re.search(r"`\$\.([^`]+)`" if problem else "`([^`]+)`", place)
        param = named[1] if named else None
        raise ApiError(400, "invalid_value", f"`{param}`: {(problem or place)[:300]}.", param) from error


def _as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
