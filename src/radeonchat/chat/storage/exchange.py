"""The JSON file in which chats are exported, and from which they are imported."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import format_bytes
from radeonchat.chat.records.branches import MessageTree
from radeonchat.chat.records.chats import Chat, as_name
from radeonchat.chat.records.messages import ChatMessage, blobs_of
from radeonchat.documents import as_imported

FORMAT_NAME = "radeonchat-chats"
FORMAT_VERSION = 2
MAX_IMPORT_BYTES = 2**30


class WholeChat(Struct, frozen=True, omit_defaults=True):
    chat: Chat
    messages: tuple[ChatMessage, ...]  # of every branch, oldest first
    blobs: dict[str, bytes] = {}  # by SHA-256; base64 in the file

    @property
    def needed_blobs(self) -> set[str]:
        return blobs_of((*self.messages, self.chat.draft, self.chat.queued))


class DamagedChat(Struct, frozen=True):
    reason: str


class _File(Struct):
    format: str
    version: int
    chats: list[msgspec.Raw] | None = None


def write_chats(target: BinaryIO, chats: Iterable[WholeChat]) -> None:
    """One chat at a time, since all of their pictures need not fit in memory."""
    target.write(f'{{"format": "{FORMAT_NAME}", "version": {FORMAT_VERSION}, "chats": ['.encode())
    for number, chat in enumerate(chats):
        target.write(b",\n" if number else b"\n")
        target.write(msgspec.json.format(msgspec.json.encode(chat)))
    target.write(b"\n]}\n")


def read_chats(path: Path) -> Iterator[WholeChat | DamagedChat]:
    """The chats of an exported file, decoded one at a time."""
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
            raise ValueError("It has another program's format")
    except OSError as error:
        raise RadeonChatError(describe_os_error(error, path)) from error
    except MemoryError as error:
        title = f"There is not enough memory to read {path.name}."
        raise failure(
            "out_of_ram", title, "Close other programs, or export fewer chats at a time."
        ) from error
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        title = f"{path.name} is not a complete JSON export from RadeonChat."
        raise failure("bad_import", title, f"{_sentence(error)} Nothing was imported.") from error
    if file.version > FORMAT_VERSION:
        raise failure("newer_format", f"{path.name} comes from a newer RadeonChat.", "Update RadeonChat.")
    if file.chats is None:
        raise failure("bad_import", f"{path.name} has no list of chats.", "Nothing was imported.")
    return map(_checked, file.chats)


def _sentence(error: Exception) -> str:
    return f"{as_name(str(error))}."


def _checked(raw: msgspec.Raw) -> WholeChat | DamagedChat:
    try:
        whole = msgspec.json.decode(raw, type=WholeChat)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        return DamagedChat(_sentence(error))
    tree = MessageTree(map(_plain, _told_apart(whole.messages)), whole.chat.leaf)
    chat = whole.chat.unqueued()
    draft = replace(chat.draft, attachments=tuple(map(as_imported, chat.draft.attachments)))
    title, folder = as_name(chat.title), as_name(chat.folder)
    chat = replace(chat, title=title, folder=folder, draft=draft, leaf=tree.leaf, deleted=False)
    needed = whole.needed_blobs
    sound = {
        sha256: data
        for sha256, data in whole.blobs.items()
        if sha256 in needed and hashlib.sha256(data).hexdigest() == sha256
    }
    return WholeChat(chat, tree.all(), sound)


def _told_apart(messages: Iterable[ChatMessage]) -> Iterator[ChatMessage]:
    """A message that repeats another's id, as in a file edited by hand, gets one of its own."""
    ids = set()
    for number, message in enumerate(messages):
        yield replace(message, id=digest(message.id, str(number))) if message.id in ids else message
        ids.add(message.id)


def _plain(message: ChatMessage) -> ChatMessage:
    attachments = tuple(map(as_imported, message.attachments))
    return replace(message.settled(), attachments=attachments, branch=0, branches=1, left_prompt=False)
