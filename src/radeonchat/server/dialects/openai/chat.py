"""/v1/chat/completions."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from radeonchat.inference import CallDelta, Delta, Logprob, Reply, Request
from radeonchat.server.dialects.attachments import Attachments
from radeonchat.server.dialects.blocks import unsent_calls
from radeonchat.server.dialects.dialect import FindModel, Note
from radeonchat.server.dialects.openai.common import Common, Completion, common_request
from radeonchat.server.dialects.openai.messages import ChatMessage, Function, Tool, message
from radeonchat.server.dialects.parameters import Alternatives, converted, read_parameters
from radeonchat.server.dialects.translation import with_messages, with_reasoning, with_tools
from radeonchat.server.dialects.wire import Json, logprob_entries
from radeonchat.server.errors import invalid

_OUR_VARIABLES = frozenset({"messages", "tools", "add_generation_prompt", "bos_token", "eos_token"})


class AllowedTools(Struct):
    tools: list[Tool]
    mode: Literal["auto", "required"] = "auto"


class Choice(Struct):
    function: Function | None = None
    allowed_tools: AllowedTools | None = None


class Reasoning(Struct):
    effort: str | None = None
    enabled: bool | None = None
    type: str | None = None


class TemplateSwitches(Struct):
    enable_thinking: bool | None = None
    thinking: bool | None = None
    reasoning_effort: str | None = None


class ChatParameters(Common, kw_only=True):
    messages: Annotated[list[ChatMessage], Meta(min_length=1)]
    tools: tuple[Tool, ...] = ()
    tool_choice: Literal["auto", "none", "required", "any"] | Choice = "auto"
    parallel_tool_calls: bool = True
    logprobs: bool = False
    top_logprobs: Alternatives = 0
    reasoning_effort: str | None = None
    # As other servers name them
    reasoning: Reasoning | bool | str | None = None
    thinking: Reasoning | bool | str | None = None
    think: bool | str | None = None
    enable_thinking: bool | None = None
    chat_template_kwargs: Json = field(default_factory=dict)
    continue_final_message: bool = True
    add_generation_prompt: bool = False


class ChatDialect(Completion):
    _prefix, _whole_object, _chunk_object = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def __init__(self, note: Note) -> None:
        super().__init__(note)
        self._sent_calls: list[str] = []

    def parse(self, body: bytes, find_model: FindModel) -> Request:
        given = read_parameters(body, ChatParameters, self._note)
        model = self._find(given, find_model)
        request, attachments = common_request(given, model), Attachments(model)
        messages = [message(each, f"messages[{i}]", attachments) for i, each in enumerate(given.messages)]
        may_continue = given.continue_final_message and not given.add_generation_prompt
        request = _with_tools(with_messages(request, messages, may_continue=may_continue), given)
        return replace(
            with_reasoning(request, self._note, *_reasoning(given)),
            template_values=_template_values(given.chat_template_kwargs),
            logprobs=given.top_logprobs if given.logprobs or given.top_logprobs else None,
        )

    def _opening(self) -> Json:
        return {"delta": {"role": "assistant", "content": ""}}

    def _piece(self, delta: Delta) -> Json | None:
        piece: Json = {}
        if delta.reasoning:
            piece["reasoning_content"] = delta.reasoning
        if delta.text:
            piece["content"] = delta.text
        if delta.calls:
            piece["tool_calls"] = [_call_piece(call) for call in delta.calls]
            self._sent_calls += [call.id for call in delta.calls if call.id]
        return {"delta": piece} if piece or delta.logprobs else None

    def _closing(self, reply: Reply) -> list[Json]:
        unsent = unsent_calls(reply, self._sent_calls)
        return [*({"delta": {"tool_calls": [_call_piece(call)]}} for call in unsent), {"delta": {}}]

    def _content(self, reply: Reply) -> Json:
        answer: Json = {"role": "assistant", "content": reply.text, "refusal": None}
        if reply.reasoning:
            answer["reasoning_content"] = reply.reasoning
        if reply.tool_calls:
            calls = [_call(call.id, call.name, call.arguments) for call in reply.tool_calls]
            answer |= {"content": reply.text or None, "tool_calls": calls}
        return {"message": answer}

    def _logprobs(self, logprobs: tuple[Logprob, ...]) -> Json:
        return {"content": logprob_entries(logprobs), "refusal": None}


def _call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _call_piece(call: CallDelta) -> Json:
    rest = (
        _call(call.id, call.name, call.arguments) if call.id else {"function": {"arguments": call.arguments}}
    )
    return {"index": call.index} | rest


def _with_tools(request: Request, given: ChatParameters) -> Request:
    tools, choice, parallel = [t.offered() for t in given.tools], given.tool_choice, given.parallel_tool_calls
    if isinstance(choice, str):
        return with_tools(request, tools, "required" if choice == "any" else choice, parallel=parallel)
    if choice.function:
        return with_tools(request, tools, "required", [choice.function.name], parallel=False)
    if choice.allowed_tools:
        names = [tool.function.name for tool in choice.allowed_tools.tools]
        return with_tools(
            request, tools, choice.allowed_tools.mode if names else "none", names, parallel=parallel
        )
    raise invalid("tool_choice", "names no function")


def _reasoning(given: ChatParameters) -> tuple[bool | None, str | None]:
    """The switch and the effort, each from the first place that has it."""
    inner = converted(given.chat_template_kwargs, TemplateSwitches, "chat_template_kwargs")
    said: list[object] = [inner.enable_thinking, inner.thinking, given.enable_thinking]
    said += [inner.reasoning_effort, given.reasoning_effort, given.think]
    for form in (given.reasoning, given.thinking):
        if isinstance(form, Reasoning):
            said += [form.enabled, form.effort, form.type != "disabled" if form.type else None]
        else:
            said.append(form)
    switch = next((value for value in said if isinstance(value, bool)), None)
    return switch, next((value for value in said if isinstance(value, str)), None)


def _template_values(given: Json) -> Json:
    if taken := sorted(_OUR_VARIABLES.intersection(given)):
        raise invalid("chat_template_kwargs", f"may not set {taken[0]}")
    return {name: value for name, value in given.items() if name not in TemplateSwitches.__struct_fields__}
