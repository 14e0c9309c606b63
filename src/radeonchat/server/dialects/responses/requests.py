"""From the body of /v1/responses to a request."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from radeonchat.inference import Image, Message, ModelRef, Request, ToolCall
from radeonchat.server.dialects import translation
from radeonchat.server.dialects.attachments import Attachments
from radeonchat.server.dialects.dialect import Note
from radeonchat.server.dialects.parameters import Alternatives, Sampled, Stops, converted
from radeonchat.server.dialects.responses.tools import CUSTOM_ARGUMENT, Toolbox, flat_name
from radeonchat.server.dialects.wire import Json
from radeonchat.server.errors import invalid, unsupported

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")
_BUILT_IN_CONTENT = ("name", "action", "operation", "arguments", "code", "queries", "results", "output")


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: str | None = None
    file_data: str | None = None
    filename: str | None = None


class Item(Struct):
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[Part] | None = None
    summary: list[Part] | None = None
    call_id: str | None = None
    name: str | None = None
    namespace: str | None = None
    arguments: Any = None
    input: str | None = None
    output: str | list[Part] | Json | None = None
    tools: list[Json] = []


class Named(Struct):
    name: str = ""
    namespace: str | None = None


class Choice(Named):
    mode: Literal["auto", "required"] = "auto"
    tools: list[Named] | None = None


class Format(Struct):
    type: Literal["text", "json_object", "json_schema"] = "text"
    schema: Json | None = None


class TextOptions(Struct):
    format: Format | None = None


class Reasoning(Struct):
    effort: str | None = None


class Parameters(Sampled, kw_only=True):
    input: str | Annotated[list[Json], Meta(max_length=translation.MAX_MESSAGES)]
    model: str = ""
    instructions: str = ""
    stream: bool = False
    max_output_tokens: int | None = None
    stop: Stops = ""
    tools: tuple[Json, ...] = ()
    tool_choice: translation.ToolChoice | Choice = "auto"
    parallel_tool_calls: bool = True
    reasoning: Reasoning | None = None
    text: TextOptions | None = None
    include: tuple[str, ...] = ()
    top_logprobs: Alternatives = 0
    truncation: Literal["auto", "disabled"] = "disabled"


def request_from(given: Parameters, model: ModelRef, toolbox: Toolbox, note: Note) -> Request:
    limit = translation.token_limit(max_output_tokens=given.max_output_tokens)
    request = translation.new_request(model, given, max_tokens=limit, stop=given.stop)
    toolbox.add(given.tools, "tools")
    messages = [Message.of("system", given.instructions)] if given.instructions else []
    items = [{"role": "user", "content": given.input}] if isinstance(given.input, str) else given.input
    for message in _messages(items, toolbox, Attachments(model), note):
        if messages and _continues(messages[-1], message):
            message = _merged(messages.pop(), message)
        messages.append(message)
    if not messages:
        raise invalid("input", "holds no message")
    request = _with_tools(translation.with_messages(request, messages), given, toolbox)
    request = translation.with_schema(request, _schema(given.text), "text.format")
    request = translation.with_reasoning(request, note, None, (given.reasoning or Reasoning()).effort)
    scored = given.top_logprobs or "message.output_text.logprobs" in given.include
    return replace(
        request,
        logprobs=given.top_logprobs if scored else None,
        overflow="trim" if given.truncation == "auto" else "refuse",
    )


def _messages(items: list[Json], toolbox: Toolbox, attachments: Attachments, note: Note) -> Iterator[Message]:
    for index, fields in enumerate(items):
        place = f"input[{index}]"
        kind = str(fields.get("type") or ("message" if "role" in fields else "item_reference"))
        if kind == "item_reference":
            raise unsupported(place, "refers to a stored item, and none is kept; set `store` to false")
        if kind not in ("message", "reasoning", "additional_tools", *_CALLS, *_RESULTS):
            yield from _built_in(kind, fields, note)
            continue
        item = converted(fields, Item, place)
        if kind == "additional_tools":
            toolbox.add(item.tools, f"{place}.tools")
        elif kind == "reasoning":
            thoughts = _pieces(item.content or item.summary, f"{place}.content", attachments)
            yield Message("assistant", (), "\n".join(text for text in thoughts if isinstance(text, str)))
        elif kind in _CALLS:
            arguments = item.arguments if kind == "function_call" else {CUSTOM_ARGUMENT: item.input or ""}
            name = flat_name(item.name or "", item.namespace)
            call = ToolCall(item.call_id or "", name, translation.arguments_text(arguments))
            yield Message("assistant", (), tool_calls=(call,))
        elif kind in _RESULTS:
            output = translation.json_text(item.output) if isinstance(item.output, dict) else item.output
            parts = translation.joined(_pieces(output, f"{place}.output", attachments))
            yield Message("tool", parts, tool_call_id=item.call_id or "")
        elif item.role is None:
            raise invalid(f"{place}.role", "is missing")
        else:
            parts = translation.joined(_pieces(item.content, f"{place}.content", attachments))
            yield Message("system" if item.role == "developer" else item.role, parts)


def _built_in(kind: str, fields: Json, note: Note) -> Iterator[Message]:
    """The call or result of a built-in tool, from a past turn on another server."""
    call_id = str(fields.get("call_id") or fields.get("id") or "")
    content = {name: fields[name] for name in _BUILT_IN_CONTENT if name in fields}
    if kind.endswith("_call"):
        call = ToolCall(call_id, kind.removesuffix("_call"), translation.json_text(content))
        yield Message("assistant", (), tool_calls=(call,))
    elif kind.endswith("_call_output") and kind != "computer_call_output":  # which is a screenshot
        yield Message("tool", translation.joined([translation.json_text(content)]), tool_call_id=call_id)
    else:
        note(f"Left out of the history: an item of the type {kind[:60]}.")


def _pieces(content: str | list[Part] | None, place: str, attachments: Attachments) -> Iterator[str | Image]:
    if not isinstance(content, list):
        yield content or ""
        return
    for index, part in enumerate(content):
        inner, text = f"{place}[{index}]", part.refusal if part.text is None else part.text
        if part.type == "input_image":
            yield attachments.picture(part.image_url, inner)
        elif part.type == "input_file":
            yield attachments.document(part.file_data, part.filename, inner)
        elif text is None:
            raise unsupported(inner, f"({part.type[:40]}) is not text, a picture or a document")
        else:
            yield text


def _continues(last: Message, item: Message) -> bool:
    """One turn of the assistant's arrives as several items: reasoning, text, and each call."""
    return last.role == item.role == "assistant" and not (last.parts and item.parts and not last.tool_calls)


def _merged(first: Message, second: Message) -> Message:
    reasoning = "\n".join(filter(None, (first.reasoning, second.reasoning)))
    return Message("assistant", first.parts + second.parts, reasoning, first.tool_calls + second.tool_calls)


def _with_tools(request: Request, given: Parameters, toolbox: Toolbox) -> Request:
    tools, choice, parallel = toolbox.offered, given.tool_choice, given.parallel_tool_calls
    if isinstance(choice, str):
        return translation.with_tools(request, tools, choice, parallel=parallel)
    if choice.tools is None:
        forced = flat_name(choice.name, choice.namespace)
        return translation.with_tools(request, tools, "required", [forced], parallel=False)
    names = [flat_name(tool.name, tool.namespace) for tool in choice.tools if tool.name]
    return translation.with_tools(request, tools, choice.mode if names else "none", names, parallel=parallel)


def _schema(text: TextOptions | None) -> Json | None:
    wanted = (text and text.format) or Format()
    if wanted.type == "json_schema" and wanted.schema is None:
        raise invalid("text.format.schema", "is missing")
    return {"text": None, "json_object": {"type": "object"}, "json_schema": wanted.schema}[wanted.type]
