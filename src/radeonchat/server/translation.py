"""From OpenAI's parameters to a request for the runtime."""

import json
import re
from typing import Any

import msgspec
from msgspec.structs import replace

from radeonchat.base.text import KIB, format_bytes
from radeonchat.inference import Message, Request, Sampling, ToolCall
from radeonchat.server.bodies import parse_object
from radeonchat.server.errors import invalid, unsupported
from radeonchat.server.parameters import ChatMessage, ChatParameters, Common, PastCall, TextParameters, Tool

MAX_SCHEMA_BYTES = 512 * KIB
MAX_TOOLS = 256
_DEFAULT_TEXT_TOKENS = 16  # as at OpenAI: a bare prompt has no natural end
_SEEDS = 2**32 - 1  # the engine takes the one above these as "draw a seed"
_EFFORTS = {"none": "low", "minimal": "low", "xhigh": "high"}


def text_request(given: TextParameters) -> Request:
    request = _common(given)
    prompt = given.prompt if isinstance(given.prompt, str) else given.prompt[0]
    return replace(request, prompt=prompt, max_tokens=request.max_tokens or _DEFAULT_TEXT_TOKENS)


def chat_request(given: ChatParameters, template: str) -> Request:
    messages = tuple(_message(message, f"messages[{index}]") for index, message in enumerate(given.messages))
    return _with_reasoning(_with_tools(replace(_common(given), messages=messages), given), given, template)


def _common(given: Common) -> Request:
    sampling = Sampling(
        temperature=given.temperature,
        top_k=max(given.top_k, 0),
        top_p=given.top_p,
        min_p=given.min_p,
        repeat_penalty=given.repeat_penalty or given.repetition_penalty or 1.0,
        presence_penalty=given.presence_penalty,
        frequency_penalty=given.frequency_penalty,
        logit_bias=tuple(given.logit_bias.items()),
        seed=None if given.seed == -1 else given.seed % _SEEDS,
    )
    return Request(
        sampling=sampling,
        max_tokens=min(filter(None, (given.max_tokens, given.max_completion_tokens)), default=None),
        stop=tuple(filter(None, [given.stop] if isinstance(given.stop, str) else given.stop)),
        overflow="refuse",
        json_schema=_schema(given),
    )


def _schema(given: Common) -> dict[str, Any] | None:
    wanted = given.response_format
    if wanted is None or wanted.type == "text":
        return None
    _check_size("response_format", wanted)
    schema = wanted.json_schema.schema if wanted.json_schema else wanted.schema
    if schema is None and wanted.type == "json_schema":
        raise invalid("response_format.json_schema", "is missing")
    return {"type": "object"} if schema is None else schema


def _check_size(param: str, value: object) -> None:
    if len(msgspec.json.encode(value)) > MAX_SCHEMA_BYTES:
        raise invalid(param, f"is over {format_bytes(MAX_SCHEMA_BYTES)}")


def _message(given: ChatMessage, place: str) -> Message:
    if given.function_call is not None:
        raise unsupported(f"{place}.function_call", "is not supported; use `tool_calls`")
    if given.content is None and given.role != "assistant":
        raise invalid(f"{place}.content", "is missing")
    if given.tool_calls and given.role != "assistant":
        raise invalid(f"{place}.tool_calls", "belongs only in an assistant's message")
    if isinstance(given.content, list):
        for index, part in enumerate(given.content):
            if part.type != "text" or part.text is None:
                raise unsupported(
                    f"{place}.content[{index}]", f"({part.type[:40]}) holds no text; only text works"
                )
        content = "\n".join(part.text or "" for part in given.content)
    else:
        content = given.content or ""
    return Message.of(
        "system" if given.role == "developer" else given.role,
        f"{given.name}: {content}" if given.name and given.role == "user" else content,
        given.reasoning_content or "",
        tuple(
            _call(call, f"{place}.tool_calls[{index}]") for index, call in enumerate(given.tool_calls or ())
        ),
        given.tool_call_id or "",
    )


def _call(given: PastCall, place: str) -> ToolCall:
    try:
        arguments = parse_object(given.function.arguments or "{}")
    except ValueError as error:
        raise invalid(f"{place}.function.arguments", str(error)) from error
    return ToolCall(given.id, given.function.name, json.dumps(arguments, ensure_ascii=False))


def _with_tools(request: Request, given: ChatParameters) -> Request:
    names, choice = [tool.function.name for tool in given.tools], given.tool_choice
    _check_size("tools", given.tools)
    if len(names) > MAX_TOOLS:
        raise invalid("tools", f"has more than {MAX_TOOLS} entries")
    if len(set(names)) < len(names):
        raise invalid("tools", "has two functions of the same name")
    forced = choice.function.name if isinstance(choice, Tool) else None
    if (forced and forced not in names) or (choice == "required" and not names):
        raise invalid("tool_choice", "asks for a function that is not in `tools`")
    if choice == "none":
        return request
    return replace(
        request,
        tools=tuple(map(_tool, given.tools)),
        tool_choice="auto" if choice == "auto" else "required",
        allowed_tools=(forced,) if forced else (),
        parallel_tool_calls=given.parallel_tool_calls and not forced,
    )


def _tool(given: Tool) -> dict[str, Any]:
    """With the keys that templates take for granted."""
    function = given.function
    parameters = function.parameters or {"type": "object", "properties": {}}
    if parameters.get("type", "object") != "object":
        raise invalid("tools", f"has a function, {function.name}, whose `parameters` are not of type object")
    described = {"name": function.name, "description": function.description or "", "parameters": parameters}
    return {"type": "function", "function": described}


def _with_reasoning(request: Request, given: ChatParameters, template: str) -> Request:
    effort = given.reasoning_effort
    switch = given.chat_template_kwargs and given.chat_template_kwargs.enable_thinking
    if effort is None and not isinstance(switch, bool):
        return request
    thinking = switch if isinstance(switch, bool) else effort not in ("none", "minimal")
    has_levels, has_switch = "reasoning_effort" in template, _has_switch(template)
    reasons = has_levels or any(word in template.lower() for word in ("think>", "[think]"))
    if not has_switch and thinking != reasons and not (has_levels and effort == "minimal"):
        param = "reasoning_effort" if switch is None else "chat_template_kwargs"
        raise unsupported(
            param, f"cannot be met: this model {'always reasons' if reasons else 'does not reason'}"
        )
    level = _EFFORTS.get(effort, effort) if effort and has_levels else None
    return replace(request, thinking=thinking if has_switch else None, reasoning_effort=level)


def _has_switch(template: str) -> bool:
    return (
        "enable_thinking" in template or re.search(r"[^.\w]thinking is (not )?defined", template) is not None
    )
