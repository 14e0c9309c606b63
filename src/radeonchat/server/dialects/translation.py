"""The parts of a `Request` that every dialect builds in the same way."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from radeonchat.base.findings import failure
from radeonchat.base.text import KIB, MIB, format_bytes
from radeonchat.inference import Effort, Image, Message, ModelRef, Part, Request, Text
from radeonchat.server.dialects.dialect import Note
from radeonchat.server.dialects.parameters import Sampled, Stops
from radeonchat.server.dialects.wire import Json
from radeonchat.server.errors import invalid

MAX_TEXT_CHARACTERS = 8 * MIB
MAX_SCHEMA_BYTES = 512 * KIB
MAX_TOOLS = 512
MAX_MESSAGES = 20_000  # with their tool calls
_SEEDS = 2**32 - 1  # the engine takes the one above these as "draw a seed"

ToolChoice = Literal["auto", "none", "required"]


def new_request(
    model: ModelRef, given: Sampled, *, max_tokens: int | None, stop: Stops | None = None
) -> Request:
    """Sampling that is not given is what the model's file recommends."""
    chosen = {
        name: value for name in Sampled.__struct_fields__ if (value := getattr(given, name)) is not None
    }
    sampling = replace(model.sampling, **chosen)
    sampling = replace(
        sampling,
        top_k=max(sampling.top_k, 0),
        repeat_penalty=sampling.repeat_penalty or 1.0,
        seed=None if sampling.seed in (None, -1) else sampling.seed % _SEEDS,
    )
    stops = tuple(filter(None, [stop] if isinstance(stop, str) else stop or ()))
    return Request(model=model, sampling=sampling, max_tokens=max_tokens, stop=stops, overflow="refuse")


def token_limit(**limits: int | None) -> int | None:
    """The least of those that are given, by parameter. A negative one means none, as in llama.cpp."""
    for param, limit in limits.items():
        if limit == 0:
            raise invalid(param, "must be at least 1, or -1 for no limit")
    return min((limit for limit in limits.values() if limit and limit > 0), default=None)


def check_length(texts: Iterable[str]) -> None:
    if sum(map(len, texts)) > MAX_TEXT_CHARACTERS:
        raise failure(
            "request_too_large", f"The request has over {MAX_TEXT_CHARACTERS:,} characters of text."
        )


def with_prompt(request: Request, prompt: str, suffix: str | None) -> Request:
    check_length((prompt, suffix or ""))
    return replace(request, prompt=prompt, suffix=suffix or None)


def with_messages(request: Request, messages: Sequence[Message], *, may_continue: bool = True) -> Request:
    """A last message of the assistant's is continued."""
    if len(messages) + sum(len(message.tool_calls) for message in messages) > MAX_MESSAGES:
        raise failure("request_too_large", f"The request has over {MAX_MESSAGES:,} messages and tool calls.")
    check_length(text for message in messages for text in _texts(message))
    last = messages[-1]
    unfinished = may_continue and last.role == "assistant" and not last.tool_calls
    if unfinished and not last.text and len(messages) > 1:
        return replace(request, messages=tuple(messages[:-1]))
    return replace(request, messages=tuple(messages), continue_last=unfinished and bool(last.text))


def _texts(message: Message) -> tuple[str, ...]:
    return (message.text, message.reasoning, *(call.arguments for call in message.tool_calls))


def joined(pieces: Iterable[str | Image], separator: str = "\n") -> tuple[Part, ...]:
    """Neighbouring texts become one part."""
    runs: list[list[str] | Image] = []
    for piece in filter(None, pieces):
        if isinstance(piece, Image):
            runs.append(piece)
        elif runs and isinstance(run := runs[-1], list):
            run.append(piece)
        else:
            runs.append([piece])
    return tuple(run if isinstance(run, Image) else Text(separator.join(run)) for run in runs)


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def arguments_text(arguments: object) -> str:
    """Of a past call. Text stays as it is, even when it is not JSON."""
    return (arguments if isinstance(arguments, str) else json_text(arguments or {})) or "{}"


def with_schema(request: Request, schema: Json | None, param: str) -> Request:
    _check_size(param, schema)
    return replace(request, json_schema=schema)


def function_tool(name: str, description: str | None, parameters: object, strict: bool | None) -> Json:
    """With the keys that templates take for granted. PHP writes an empty schema as a list."""
    if not (parameters and isinstance(parameters, dict)):
        parameters = {"type": "object", "properties": {}}
    function: Json = {"name": name, "description": description or "", "parameters": parameters}
    return {"type": "function", "function": function | ({"strict": True} if strict else {})}


def with_tools(
    request: Request,
    tools: Sequence[Json],
    choice: ToolChoice = "auto",
    allowed: Sequence[str] = (),
    *,
    parallel: bool = True,
) -> Request:
    names = {tool["function"]["name"] for tool in tools}
    _check_size("tools", tools)
    if len(tools) > MAX_TOOLS:
        raise invalid("tools", f"has more than {MAX_TOOLS} entries")
    if len(names) < len(tools):
        raise invalid("tools", "has two functions of the same name")
    if not names.issuperset(allowed) or (choice == "required" and not names):
        raise invalid("tool_choice", "asks for a function that is not in `tools`")
    if not tools:
        return request
    return replace(
        request,
        tools=tuple(tools),
        tool_choice=choice,
        allowed_tools=tuple(allowed),
        parallel_tool_calls=parallel,
    )


def _check_size(param: str, value: object) -> None:
    if len(msgspec.json.encode(value)) > MAX_SCHEMA_BYTES:
        raise invalid(param, f"is over {format_bytes(MAX_SCHEMA_BYTES)}")


def with_reasoning(request: Request, note: Note, switch: bool | None, effort: str | None) -> Request:
    """Clients send one setting to every model, so what this one has no control for is only noted."""
    level: Any = "minimal" if effort == "none" else effort
    if level is not None and level not in get_args(Effort):
        note(f"Not used: the reasoning effort “{level[:40]}”.")
        level = None
    if request.model is None or (switch is None and level is None):
        return request
    controls = request.model.reasoning
    thinking = level != "minimal" if switch is None else switch
    if thinking and not controls.reasons:
        note("Reasoning was asked for, and this model does not reason.")
    elif not thinking and controls.reasons and not controls.has_switch:
        note("This model's reasoning cannot be turned off.")
        level = "minimal"
    return replace(
        request,
        thinking=thinking if controls.has_switch else None,
        reasoning_effort=level if controls.has_levels else None,
    )
