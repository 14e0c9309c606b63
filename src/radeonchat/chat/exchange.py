"""Chats as files: Markdown to read, and JSON that can be imported again."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.files import describe_os_error, replacing
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import format_bytes
from radeonchat.chat.branches import MessageTree
from radeonchat.chat.chats import MAX_TITLE, Chat
from radeonchat.chat.messages import ChatMessage

FORMAT_NAME = "radeonchat-chats"
FORMAT_VERSION = 1
MAX_IMPORT_BYTES = 2**30


class WholeChat(Struct, frozen=True):
    chat: Chat
    messages: tuple[ChatMessage, ...]  # of every branch, oldest first


class _File(Struct):
    format: str
    version: int
    chats: list[msgspec.Raw] = []


def write_chats(path: Path, chats: Iterable[WholeChat]) -> None:
    """Markdown for a name that ends in .md, otherwise JSON."""
    if path.suffix.lower() == ".md":
        content = "\n".join(map(_markdown, chats)).encode()
    else:
        file = _File(FORMAT_NAME, FORMAT_VERSION, [msgspec.Raw(msgspec.json.encode(chat)) for chat in chats])
        content = msgspec.json.format(msgspec.json.encode(file))
    try:
        with replacing(path) as target:
            target.write(content)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error


def read_chats(path: Path) -> Iterator[WholeChat | None]:
    """The chats of an exported file, decoded one at a time, with None for each damaged one."""
    try:
        if not path.is_file() and path.exists():
            raise failure("bad_import", f"{path.name} is not a file.")
        if path.stat().st_size > MAX_IMPORT_BYTES:
            title = f"{path.name} is larger than the {format_bytes(MAX_IMPORT_BYTES)} that can be imported."
            raise failure("too_large", title, "Export fewer chats at a time.")
        content = path.read_bytes()
        # As a string, a file with one emoji would take four times its size.
        if (encoding := json.detect_encoding(content)) != "utf-8":
            content = content.decode(encoding).encode()
        file = msgspec.json.decode(content, type=_File)
        if file.format != FORMAT_NAME:
            raise ValueError("another program's format")
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error
    except MemoryError as error:
        title = f"There is not enough memory to read {path.name}."
        raise failure(
            "out_of_ram", title, "Close other programs, or export fewer chats at a time."
        ) from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        title = f"{path.name} is not a complete JSON export from RadeonChat."
        raise failure("bad_import", title, "Nothing was imported.", detail=str(error)) from error
    if file.version > FORMAT_VERSION:
        raise failure("newer_format", f"{path.name} comes from a newer RadeonChat.", "Update RadeonChat.")
    return map(_checked, file.chats)


def _checked(raw: msgspec.Raw) -> WholeChat | None:
    try:
        whole = msgspec.json.decode(raw, type=WholeChat)
    except (msgspec.DecodeError, RecursionError, UnicodeError):
        return None
    plain = (replace(message, branch=0, branches=1, left_prompt=False) for message in whole.messages)
    tree = MessageTree(plain, whole.chat.leaf)
    chat = replace(whole.chat, title=whole.chat.title[:MAX_TITLE], leaf=tree.leaf, deleted=False)
    return WholeChat(chat, tree.all())


def _markdown(whole: WholeChat) -> str:
    blocks = [f"# {whole.chat.name}"]
    if system_prompt := whole.chat.options.system_prompt:
        blocks += ["## System prompt", system_prompt]
    for message in MessageTree(whole.messages, whole.chat.leaf).path():
        blocks.append("## You" if message.role == "user" else f"## {message.model or 'Assistant'}")
        blocks += [f"*Attached: {attachment.name}*" for attachment in message.attachments]
        if message.reasoning:
            lines = ["**Reasoning**", "", *message.reasoning.strip().splitlines()]
            blocks.append("\n".join(f"> {line}".rstrip() for line in lines))
        blocks.append(_with_fence_closed(message.text))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _with_fence_closed(text: str) -> str:
    """A reply cut off inside code would turn the rest of the file into code."""
    fences = sum(line.startswith("```") for line in text.splitlines())
    return f"{text}\n```" if fences % 2 else text
