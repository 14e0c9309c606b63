"""The messages and tools of a chat completion."""

from typing import Any, Literal

from msgspec import Struct

from radeonchat.inference import Image, Message, Role, ToolCall
from radeonchat.server.dialects.attachments import Attachments
from radeonchat.server.dialects.parameters import ToolName
from radeonchat.server.dialects.translation import arguments_text, function_tool, joined, json_text
from radeonchat.server.dialects.wire import Json
from radeonchat.server.errors import invalid, unsupported


class Function(Struct):
    name: ToolName
    description: str | None = None
    parameters: Any = None
    strict: bool | None = None


class Tool(Struct):
    function: Function
    type: Literal["function"] | None = None

    def offered(self) -> Json:
        function = self.function
        return function_tool(function.name, function.description, function.parameters, function.strict)


class ImageUrl(Struct):
    url: str


class File(Struct):
    file_data: str | None = None
    filename: str | None = None


class Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    thinking: str | None = None
    image_url: ImageUrl | str | None = None
    file: File | None = None


class CalledFunction(Struct):
    name: str | None = None
    arguments: Any = None


class PastCall(Struct):
    function: CalledFunction
    id: str | None = None

    def call(self) -> ToolCall:
        return ToolCall(self.id or "", self.function.name or "", arguments_text(self.function.arguments))


class ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | Json | None = None  # an object, from a tool
    name: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: Any = None  # the same, as Ollama and OpenRouter name it
    tool_calls: list[PastCall] | None = None
    tool_call_id: str | None = None
    function_call: CalledFunction | None = None


_ROLES: dict[str, Role] = {
    "system": "system", "developer": "system", "user": "user", "assistant": "assistant",
    "tool": "tool", "function": "tool",
}  # fmt: skip


def message(given: ChatMessage, place: str, attachments: Attachments) -> Message:
    calls = given.tool_calls or ([PastCall(given.function_call)] if given.function_call else [])
    if given.content is None and given.role in ("system", "developer", "user"):
        raise invalid(f"{place}.content", "is missing")
    if calls and given.role != "assistant":
        raise invalid(f"{place}.tool_calls", "belongs only in an assistant's message")
    reasoning = given.reasoning_content or (given.reasoning if isinstance(given.reasoning, str) else "")
    if isinstance(given.content, list):
        pieces = [
            _piece(part, f"{place}.content[{index}]", attachments) for index, part in enumerate(given.content)
        ]
        reasoning = reasoning or "\n".join(part.thinking for part in given.content if part.thinking)
    elif isinstance(given.content, dict):
        if _ROLES[given.role] != "tool":
            raise invalid(f"{place}.content", "must be text or a list of parts")
        pieces = [json_text(given.content)]
    else:
        pieces = [given.content or given.refusal or ""]
    if given.name and given.role == "user":
        text = pieces.pop(0) if pieces and isinstance(pieces[0], str) else ""
        pieces.insert(0, f"{given.name}: {text}")
    past_calls = tuple(call.call() for call in calls)
    return Message(_ROLES[given.role], joined(pieces), reasoning, past_calls, given.tool_call_id or "")


def _piece(part: Part, place: str, attachments: Attachments) -> str | Image:
    if part.image_url is not None:
        url = part.image_url if isinstance(part.image_url, str) else part.image_url.url
        return attachments.picture(url, place)
    if part.file is not None:
        return attachments.document(part.file.file_data, part.file.filename, place)
    if part.type in ("thinking", "redacted_thinking"):
        return ""
    text = part.refusal if part.text is None else part.text
    if text is None:
        raise unsupported(place, f"({part.type[:40]}) is not text, a picture or a document")
    return text
