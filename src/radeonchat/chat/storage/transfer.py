"""Exporting and importing. Both wait for the disk, and raise RadeonChatError."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.files import describe_os_error, replacing
from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.base.text import format_bytes
from radeonchat.chat.records.chats import Chat, in_order
from radeonchat.chat.records.messages import ChatMessage, blobs_of
from radeonchat.chat.storage import exchange
from radeonchat.chat.storage.archive import Archive
from radeonchat.chat.storage.database import migrate
from radeonchat.chat.storage.exchange import DamagedChat, WholeChat
from radeonchat.chat.storage.store import Store

# Small transactions, so that a reply being written is still saved on time.
_BATCH_BYTES, _ROW_BYTES = 2**17, 200
_COPY_MARK = "+"  # a copy's id is its original's, this, and a number


class Export:
    """What cannot be read is left out, and then named: an export is never silently partial."""

    def __init__(self, archive: Archive, in_memory: Mapping[str, Sequence[ChatMessage]]) -> None:
        """The messages `in_memory`, by chat, are used when the database fails."""
        self._archive, self._in_memory = archive, in_memory
        self._gaps: dict[str, None] = {}

    def every_chat(self, known: Iterable[Chat] = ()) -> list[Chat]:
        """The stored chats, with the `known` ones in place of their stored versions."""
        chats = {chat.id: chat for chat in known}
        try:
            stored, unreadable = self._archive.use(lambda store: (store.chats(), store.unreadable)).result()
        except RadeonChatError as error:
            if not chats:
                raise
            self._gaps[f"Your other chats could not be read. {error.finding.message}"] = None
            return in_order(chats.values())
        if unreadable:
            self._gaps[f"Damaged chats were left out: {unreadable}."] = None
        return in_order(({chat.id: chat for chat in stored} | chats).values())

    def write(self, chats: Sequence[Chat], path: Path) -> Finding:
        """Markdown for a name that ends in .md, otherwise JSON."""
        if path.resolve() == self._archive.path.resolve():
            raise failure("invalid_request", f"{path} is the database itself.", "Choose another name.")
        if path.exists() and not path.is_file():  # a device or a pipe would be replaced, not written to
            raise failure("invalid_request", f"{path} is not a file.", "Give the name of a file.")
        saved = self._archive.save().result()
        wholes = (WholeChat(chat, self._messages(chat, saved)) for chat in chats)
        as_json = path.suffix.lower() != ".md"
        try:
            with replacing(path.resolve()) as target:
                if as_json:
                    exchange.write_chats(target, map(self._with_blobs, wholes))
                else:
                    from radeonchat.chat.storage.markdown import as_markdown

                    target.write("\n".join(map(as_markdown, wholes)).encode())
                size = target.tell()
        except OSError as error:
            raise RadeonChatError(describe_os_error(error, path)) from error
        self._gaps |= dict.fromkeys(loss.title for loss in self._archive.losses)
        if self._gaps:
            title = f"{path.name} was written with {_chats(len(chats))}, but it is not complete."
            raise failure("export_incomplete", title, " ".join(self._gaps))
        title = f"Exported {_chats(len(chats))} to {path}."
        if as_json and size > exchange.MAX_IMPORT_BYTES:
            fix = (
                f"Over {format_bytes(exchange.MAX_IMPORT_BYTES)} cannot be imported: export fewer at a time."
            )
            return Finding("exported", title, fix, "warning")
        return Finding("exported", title, severity="info")

    def _messages(self, chat: Chat, saved: bool) -> tuple[ChatMessage, ...]:
        try:
            if saved or chat.id not in self._in_memory:
                messages, unreadable = self._archive.use(
                    lambda s: (s.messages(chat.id), s.unreadable)
                ).result()
                if unreadable:
                    self._gaps[f"Part of “{chat.name}” is damaged, and was left out."] = None
                return tuple(messages)
        except RadeonChatError:
            if chat.id not in self._in_memory:
                raise
        return tuple(message.settled() for message in self._in_memory[chat.id])

    def _with_blobs(self, whole: WholeChat) -> WholeChat:
        blobs = {}
        for sha256 in sorted(whole.needed_blobs):
            try:
                data = self._archive.blob(sha256)
            except RadeonChatError:
                data = None
            if data:
                blobs[sha256] = data
            else:
                self._gaps[f"A picture in “{whole.chat.name}” could not be read."] = None
        return replace(whole, blobs=blobs)


class Import(Struct):
    """Never overwrites: a chat that differs from the one here comes in as a copy, once."""

    added: list[Chat] = []
    already_here: int = 0
    damaged: int = 0
    first_damage: str = ""
    lost_pictures: int = 0
    restored_pictures: int = 0

    def run(self, archive: Archive, path: Path) -> Finding:
        wholes = exchange.read_chats(path)
        try:
            self._bring_in(wholes, archive)
        except RadeonChatError as error:
            if not self.added:
                raise
            title = f"The import stopped after {_chats(len(self.added))}. {error.finding.title}"
            raise failure(error.finding.cause, title, f"{error.finding.fix} Then import it again.") from error
        if self.damaged and not (self.added or self.already_here):
            title = f"Nothing was imported: every chat in {path.name} is damaged."
            raise failure("bad_import", title, self.first_damage)
        return self._report()

    def _bring_in(self, wholes: Iterable[WholeChat | DamagedChat], archive: Archive) -> None:
        taken = archive.use(Store.taken_ids).result()
        versions = defaultdict[str, list[str]](list)  # the listed chats, by their original's id
        for chat_id in filter(taken.get, taken):
            versions[_original(chat_id)].append(chat_id)
        batch = _Batch(archive, self.added)
        for place, whole in enumerate(wholes, 1):
            if isinstance(whole, DamagedChat):
                self.damaged += 1
                self.first_damage = self.first_damage or f"Chat {place} in the file: {whole.reason}"
                continue
            original = _original(whole.chat.id)
            if holder := next((each for each in versions[original] if batch.holds(each, whole)), None):
                self.already_here += 1
                self.restored_pictures += batch.restore_blobs(holder, whole)
                continue
            ids = chain([whole.chat.id], (f"{original}{_COPY_MARK}{number}" for number in count(1)))
            chat_id = next(each for each in ids if each and each not in taken)
            taken[chat_id] = True
            versions[original].append(chat_id)
            self.lost_pictures += len(whole.needed_blobs - whole.blobs.keys())
            batch.add(replace(whole, chat=replace(whole.chat, id=chat_id)))
        batch.write()

    def _report(self) -> Finding:
        counts = {
            "Already here": self.already_here,
            "Lost pictures brought back": self.restored_pictures,
            "Damaged, and left out": self.damaged,
            "Pictures that were missing or damaged": self.lost_pictures,
        }
        notes = " ".join(f"{label}: {number}." for label, number in counts.items() if number)
        title = f"Imported {_chats(len(self.added))}."
        notes = f"{notes} {self.first_damage}".strip()
        return Finding("imported", title, notes, "warning" if self.damaged or self.lost_pictures else "info")


class _Batch:
    """Gathers several chats into one transaction, since each costs a wait for the disk."""

    def __init__(self, archive: Archive, added: list[Chat]) -> None:
        self._archive, self._added = archive, added
        self._blobs: list[tuple[str, str, bytes]] = []
        self._messages: list[tuple[str, ChatMessage]] = []
        self._chats: list[Chat] = []
        self._size = 0

    def holds(self, chat_id: str, whole: WholeChat) -> bool:
        """Whether that chat has all of these messages."""
        if any(chat.id == chat_id for chat in self._chats):
            self.write()
        stored = self._archive.use(lambda store: store.messages(chat_id)).result()
        return set(map(_content, whole.messages)) <= set(map(_content, stored))

    def restore_blobs(self, chat_id: str, whole: WholeChat) -> int:
        """Gives that chat the pictures of these messages that it has lost, and says how many."""
        offered = blobs_of(whole.messages) & whole.blobs.keys()
        lost = [sha256 for sha256 in offered if not self._archive.blob(sha256)]
        for sha256 in lost:
            self._add_blob(chat_id, sha256, whole.blobs[sha256])
        return len(lost)

    def add(self, whole: WholeChat) -> None:
        """The chat comes last, so that it is listed only once it is whole."""
        for sha256, data in whole.blobs.items():
            self._add_blob(whole.chat.id, sha256, data)
        for message in whole.messages:
            self._messages.append((whole.chat.id, message))
            self._grow(len(message.text) + sum(len(each.text) for each in message.attachments))
        self._chats.append(whole.chat)
        self._grow(len(whole.chat.draft.text))

    def write(self) -> None:
        if self._size:
            self._archive.use(self._put).result()
        self._added += self._chats
        self._blobs, self._messages, self._chats, self._size = [], [], [], 0

    def _add_blob(self, chat_id: str, sha256: str, data: bytes) -> None:
        self._blobs.append((chat_id, sha256, data))
        self._grow(len(data))

    def _grow(self, size: int) -> None:
        self._size += size + _ROW_BYTES
        if self._size > _BATCH_BYTES:
            self.write()

    def _put(self, store: Store) -> None:
        migrate(store.connection)
        for blob in self._blobs:
            store.put_blob(*blob)
        store.put_messages(self._messages)
        for chat in self._chats:
            store.put_chat(chat)


def _original(chat_id: str) -> str:
    return chat_id.partition(_COPY_MARK)[0]


def _content(message: ChatMessage) -> Hashable:
    files = tuple((each.name, each.text, each.blob) for each in message.attachments)
    return message.id, message.role, message.text, message.reasoning, message.tool_calls, files


def _chats(number: int) -> str:
    return "1 chat" if number == 1 else f"{number:,} chats"
