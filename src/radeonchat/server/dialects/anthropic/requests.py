"""From the body of /v1/messages to a request."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from radeonchat.inference import Image, Message, ModelRef, Request, ToolCall
from radeonchat.server.dialects import translation
from radeonchat.server.dialects.attachments import Attachments
from radeonchat.server.dialects.dialect import Note
from radeonchat.server.dialects.parameters import Sampled, Stops, ToolName, converted
from radeonchat.server.dialects.wire import Json
from radeonchat.server.errors import unsupported

Content = str | list[Json]

# Claude Code begins its system prompt with this. It differs between conversations, defeating the cache.
_BILLING_LINE = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
_SEPARATOR = "\n\n"
_MODES: dict[str, translation.ToolChoice] = {
    "auto": "auto",
    "none": "none",
    "any": "required",
    "tool": "required",
}


class Source(Struct):
    type: str
    data: str = ""
    content: Content = ""


class Block(Struct):
    type: str
    text: str = ""
    thinking: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    tool_name: str = ""
    is_error: bool | None = None
    title: str | None = None
    source: Source | str | None = None
    content: Any = None


class Turn(Struct):
    role: Literal["system", "user", "assistant"]
    content: Content


class Tool(Struct):
    name: ToolName | None = None
    type: str | None = None
    description: str | None = None
    input_schema: Any = None
    strict: bool | None = None


class Choice(Struct):
    type: Literal["auto", "none", "any", "tool"] = "auto"
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class Thinking(Struct):
    type: str = "disabled"
    budget_tokens: int | None = None


class Format(Struct):
    schema: Json


class OutputConfig(Struct):
    effort: str | None = None
    format: Format | None = None


class Parameters(Sampled, kw_only=True):
    messages: Annotated[list[Turn], Meta(min_length=1)]
    model: str = ""
    system: Content = ""
    stream: bool = False
    max_tokens: int | None = None
    stop_sequences: Stops = ""
    tools: tuple[Tool, ...] = ()
    tool_choice: Choice | None = None
    thinking: Thinking | None = None
    output_config: OutputConfig | None = None
    output_format: Format | None = None


def request_from(given: Parameters, model: ModelRef, note: Note) -> Request:
    limit = translation.token_limit(max_tokens=given.max_tokens)
    request = translation.new_request(model, given, max_tokens=limit, stop=given.stop_sequences)
    attachments = Attachments(model)
    pieces = _pieces(given.system, "system", attachments)
    system = [_BILLING_LINE.sub("", piece) if isinstance(piece, str) else piece for piece in pieces]
    messages = [Message("system", translation.joined(system, _SEPARATOR))] if any(system) else []
    for index, turn in enumerate(given.messages):
        messages += _messages(turn, f"messages[{index}].content", attachments)
    request = _with_tools(translation.with_messages(request, messages), given, note)
    output = given.output_config or OutputConfig()
    wanted = output.format or given.output_format
    request = translation.with_schema(request, wanted.schema if wanted else None, "output_config.format")
    if given.thinking and given.thinking.budget_tokens:
        note("Not used: thinking.budget_tokens.")
    # Thinking is off unless it is asked for, and clients that do not ask take the first block for the text.
    if given.thinking is None and not model.reasoning.has_switch:
        return translation.with_reasoning(request, note, None, output.effort)
    thinking = given.thinking is not None and given.thinking.type != "disabled"
    return translation.with_reasoning(request, note, thinking, output.effort)


def _blocks(content: Content, place: str) -> Iterator[tuple[Block, str]]:
    if isinstance(content, str):
        yield Block("text", content), place
    else:
        for index, fields in enumerate(content):
            yield converted(fields, Block, inner := f"{place}[{index}]"), inner


def _messages(turn: Turn, place: str, attachments: Attachments) -> list[Message]:
    """Each result of a tool is a message of its own, before what else the turn says."""
    results, reasoning, calls = [], [], []
    pieces: list[str | Image] = []
    for block, inner in _blocks(turn.content, place):
        if block.type == "tool_result":
            content = list(_pieces(block.content, f"{inner}.content", attachments))
            parts = translation.joined(["Error:", *content] if block.is_error else content)
            results.append(Message("tool", parts, tool_call_id=block.tool_use_id))
        elif block.type == "tool_use" and turn.role == "assistant":
            calls.append(ToolCall(block.id, block.name, translation.arguments_text(block.input)))
        elif block.type in ("thinking", "redacted_thinking"):
            reasoning.append(block.thinking)
        else:
            pieces += _block_pieces(block, inner, attachments)
    parts = translation.joined(pieces, _SEPARATOR)
    said = Message(turn.role, parts, _SEPARATOR.join(filter(None, reasoning)), tuple(calls))
    return results if results and not (parts or calls) else [*results, said]


def _pieces(content: Any, place: str, attachments: Attachments) -> Iterator[str | Image]:
    listed = content if isinstance(content, str) else converted(content or [], list[Json], place)
    for block, inner in _blocks(listed, place):
        yield from _block_pieces(block, inner, attachments)


def _block_pieces(block: Block, place: str, attachments: Attachments) -> Iterator[str | Image]:
    source = block.source if isinstance(block.source, Source) else Source("")
    if block.type == "text":
        yield block.text
    elif block.type == "image":
        yield attachments.picture(source.data, place)
    elif block.type == "document" and source.type in ("text", "content"):
        yield block.title or ""
        yield from _pieces(source.data or source.content, f"{place}.source.content", attachments)
    elif block.type == "document":
        yield attachments.document(source.data, block.title, place)
    elif block.type == "search_result":
        yield block.title or ""
        yield from _pieces(block.content, f"{place}.content", attachments)
    elif block.type == "tool_reference":
        yield f"The tool {block.tool_name} can be called."
    elif block.type.endswith(("tool_use", "tool_result", "compaction")):  # from a past turn on another server
        yield f"{block.name or block.type}: {translation.json_text(block.input or block.content)}"
    else:
        raise unsupported(place, f"({block.type[:40]}) is not text, a picture or a document")


def _with_tools(request: Request, given: Parameters, note: Note) -> Request:
    tools = []
    for tool in given.tools:
        if tool.name and (tool.type in (None, "custom") or tool.input_schema):
            tools.append(
                translation.function_tool(tool.name, tool.description, tool.input_schema, tool.strict)
            )
        else:
            note(f"Not offered to the model: the built-in tool {(tool.name or tool.type or '')[:60]}.")
    choice = given.tool_choice or Choice()
    allowed = [choice.name] if choice.type == "tool" else []
    parallel = not (choice.disable_parallel_tool_use or allowed)
    return translation.with_tools(request, tools, _MODES[choice.type], allowed, parallel=parallel)
