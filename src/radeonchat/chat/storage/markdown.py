"""A chat as Markdown, to be read by people."""

import re

from markdown_it import MarkdownIt

from radeonchat.chat.records.branches import MessageTree
from radeonchat.chat.records.chats import as_name
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.chat.storage.exchange import WholeChat

_blocks = MarkdownIt().disable("inline")


def as_markdown(whole: WholeChat) -> str:
    """The branch on show."""
    blocks = [f"# {whole.chat.name}"]
    if system_prompt := whole.chat.options.system_prompt:
        blocks += ["## System prompt", _contained(system_prompt)]
    for message in MessageTree(whole.messages, whole.chat.leaf).path():
        blocks += _result(message) if message.role == "tool" else _spoken(message)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _spoken(message: ChatMessage) -> list[str]:
    blocks = ["## You" if message.role == "user" else f"## {as_name(message.model) or 'Assistant'}"]
    blocks += _attached(message)
    if message.reasoning:
        lines = ["**Reasoning**", "", *message.reasoning.strip().splitlines()]
        blocks.append("\n".join(f"> {line}".rstrip() for line in lines))
    blocks.append(_contained(message.text))
    for call in message.tool_calls:
        blocks += [f"**Calls {as_name(call.name)}**", _fenced(call.arguments, "json")]
    places = (as_name(each.name) + (f", page {each.page}" if each.page else "") for each in message.sources)
    if message.sources:
        blocks.append(f"*Sources: {'; '.join(dict.fromkeys(places))}*")
    return blocks


def _result(message: ChatMessage) -> list[str]:
    return [f"**Result ({message.tool_outcome})**", _fenced(message.text), *_attached(message)]


def _attached(message: ChatMessage) -> list[str]:
    return [f"*Attached: {as_name(attachment.name)}*" for attachment in message.attachments]


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"{fence}{language}\n{text}\n{fence}"


def _contained(text: str) -> str:
    """A text that was cut off inside code or raw HTML would swallow the rest of the file."""
    last = _blocks.parse(f"{text}\n\n## next")[-1]
    if last.type == "fence":
        return f"{text}\n{last.markup}"
    return text if last.type == "heading_close" else _fenced(text)
