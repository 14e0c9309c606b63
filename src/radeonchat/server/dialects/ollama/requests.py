"""From the bodies of /api/chat and /api/generate to a request."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from radeonchat.inference import Message, ModelRef, Part, Request, ToolCall
from radeonchat.server.dialects import translation
from radeonchat.server.dialects.attachments import Attachments
from radeonchat.server.dialects.dialect import Note
from radeonchat.server.dialects.openai.messages import PastCall, Tool
from radeonchat.server.dialects.parameters import Alternatives, Sampled, Stops, read_fields
from radeonchat.server.dialects.wire import Json
from radeonchat.server.errors import unsupported


class Options(Sampled, kw_only=True):
    temperature: Annotated[float, Meta(ge=0, le=100)] | None = None  # Ollama does not stop at 2
    num_predict: int | None = None
    stop: Stops = ""


class Common(Struct, kw_only=True):
    model: str = ""
    stream: bool = True
    options: Json = {}
    format: Literal["", "json"] | Json = ""
    think: bool | str | None = None
    logprobs: bool = False
    top_logprobs: Alternatives = 0
    keep_alive: float | str | None = None
    truncate: bool = False


class Turn(Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | None = None
    thinking: str | None = None
    images: list[str] | None = None
    tool_calls: Annotated[list[PastCall], Meta(max_length=translation.MAX_TOOLS)] | None = None
    tool_name: str | None = None
    tool_call_id: str | None = None

    def answers(self, call: ToolCall) -> bool:
        """Ollama's calls need no ids: a result names its tool, or just comes in turn."""
        return call.id == self.tool_call_id if self.tool_call_id else self.tool_name in (None, "", call.name)


class ChatParameters(Common, kw_only=True):
    messages: list[Turn] = []
    tools: list[Tool] = []


class GenerateParameters(Common, kw_only=True):
    prompt: str = ""
    suffix: str = ""
    system: str = ""
    images: list[str] = []
    raw: bool = False


def chat_request(given: ChatParameters, model: ModelRef, note: Note) -> Request:
    messages: list[Message] = []
    unanswered: list[ToolCall] = []
    attachments = Attachments(model)
    for index, turn in enumerate(given.messages):
        calls = [past.call() for past in turn.tool_calls or ()] if turn.role == "assistant" else []
        calls = [replace(call, id=call.id or f"call_{index}_{number}") for number, call in enumerate(calls)]
        unanswered, call_id = list(calls) or unanswered, turn.tool_call_id or ""
        if turn.role == "tool" and (call := next(filter(turn.answers, unanswered), None)):
            unanswered.remove(call)
            call_id = call.id
        parts = _parts(turn.content, turn.images, f"messages[{index}].images", attachments)
        messages.append(Message(turn.role, parts, turn.thinking or "", tuple(calls), call_id))
    request = translation.with_messages(_request(given, model, note), messages)
    return translation.with_tools(request, [tool.offered() for tool in given.tools])


def generate_request(given: GenerateParameters, model: ModelRef, note: Note) -> Request:
    request = _request(given, model, note)
    if not (given.raw or given.suffix):
        system = [Message.of("system", given.system)] if given.system else []
        question = Message("user", _parts(given.prompt, given.images, "images", Attachments(model)))
        return translation.with_messages(request, [*system, question])
    if given.images:
        raise unsupported("images", "is not supported with `raw` or `suffix`")
    if given.system:
        note("Not used: system.")
    return translation.with_prompt(request, given.prompt, given.suffix)


def loading_request(given: Common, model: ModelRef) -> Request:
    """A request with nothing to answer asks for its model to be loaded, which one token of a reply does."""
    if given.keep_alive in (0, "0", "0s", "0m"):
        raise unsupported(
            "keep_alive", "cannot unload a model; RadeonChat does that when it needs the memory"
        )
    return Request(model=model, prompt="a", max_tokens=1)


def _parts(
    text: str | None, images: list[str] | None, place: str, attachments: Attachments
) -> tuple[Part, ...]:
    pictures = (attachments.picture(data, f"{place}[{index}]") for index, data in enumerate(images or ()))
    return translation.joined([*pictures, text or ""])


def _request(given: Common, model: ModelRef, note: Note) -> Request:
    options = read_fields(given.options, Options, note, "options")
    if given.keep_alive is not None:
        note("Not used: keep_alive.")
    limit = translation.token_limit(num_predict=options.num_predict or None)
    request = translation.new_request(model, options, max_tokens=limit, stop=options.stop)
    schema = {"type": "object"} if given.format == "json" else given.format
    request = translation.with_schema(request, schema if isinstance(schema, dict) else None, "format")
    switch, effort = (None, given.think) if isinstance(given.think, str) else (given.think, None)
    return replace(
        translation.with_reasoning(request, note, switch, effort),
        logprobs=given.top_logprobs if given.logprobs or given.top_logprobs else None,
        overflow="trim" if given.truncate else "refuse",
    )
