"""Tools for models whose chat template has no place for them: everything is spelled out in the messages."""

import json
import re

from msgspec.structs import replace

from radeonchat.inference import Message, Request, Text

_INSTRUCTIONS = """\
# Tools

You may call these functions:
<tools>
{tools}
</tools>

To call one, reply with its name and arguments as JSON between these tags:
<tool_call>
{{"name": "the function's name", "arguments": {{"an argument's name": "its value"}}}}
</tool_call>
Its result comes back between <tool_response> tags."""


def knows_tools(template_source: str) -> bool:
    """Whether the template both lists the tools and writes out past calls."""
    return "tool_calls" in template_source and re.search(r"\btools\b", template_source) is not None


def describe_tools(request: Request, template_source: str) -> Request:
    """The request to render: tools, calls and results are in the Hermes format if the template has none."""
    mentioned = any(message.tool_calls or message.role == "tool" for message in request.messages)
    if not (request.tools or mentioned) or knows_tools(template_source):
        return request
    messages = [_spelled_out(message) for message in request.messages]
    if request.tools:
        text = _INSTRUCTIONS.format(tools="\n".join(json.dumps(t, ensure_ascii=False) for t in request.tools))
        if messages and messages[0].role == "system":
            messages[0] = replace(messages[0], parts=(*messages[0].parts, Text(f"\n\n{text}")))
        else:
            messages.insert(0, Message.of("system", text))
    return replace(request, messages=tuple(messages), tools=())


def _spelled_out(message: Message) -> Message:
    if message.role == "tool":
        return Message("user", (Text("<tool_response>\n"), *message.parts, Text("\n</tool_response>")))
    if not message.tool_calls:
        return message
    calls = [
        f'<tool_call>\n{{"name": {json.dumps(call.name)}, "arguments": {call.arguments}}}\n</tool_call>'
        for call in message.tool_calls
    ]
    return Message.of(message.role, "\n".join(filter(None, [message.text, *calls])), message.reasoning)
