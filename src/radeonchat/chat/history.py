"""All of the user's chats and presets: in memory for the window, and saved behind its back.

One thread owns a history. Results from other threads come back to it through `post`.
"""

import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from enum import Flag, auto
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.text import without_surrogates
from radeonchat.chat import exchange
from radeonchat.chat.archive import Archive
from radeonchat.chat.branches import MessageTree
from radeonchat.chat.chats import MAX_TITLE, Chat
from radeonchat.chat.exchange import WholeChat
from radeonchat.chat.presets import BUILT_IN_PRESETS, Options
from radeonchat.chat.search import Hit, fold, terms_of
from radeonchat.chat.store import Store

T = TypeVar("T")
Post = Callable[[Callable[[], object]], None]

_LASTING = ("chat_damaged", "chats_damaged", "settings_damaged", "newer_format")


class Change(Flag):
    CHATS = auto()  # the list
    PRESETS = auto()
    FINDINGS = auto()
    OPENED = auto()  # another chat is on show
    MESSAGES = auto()
    REPLY = auto()  # the last message grew, and nothing else changed
    DRAFT = auto()  # by other means than typing
    OPTIONS = auto()
    ACTIVITY = auto()  # what the turn is doing, or waiting for
    TOOLS = auto()  # the tool servers


class History:
    def __init__(self, post: Post, on_change: Callable[[Change], None]) -> None:
        self._post, self._on_change = post, on_change
        self._chats: dict[str, Chat] = {}
        self._searching: Future[list[Hit]] | None = None
        self.trees: dict[str, MessageTree] = {}  # of the chats that were opened
        self.own_presets: dict[str, Options] = {}
        self.findings: tuple[Finding, ...] = ()
        self.save_problem: Finding | None = None
        self.save_problem_dismissed = False
        self.archive = Archive(
            folders.data_dir() / "chats.sqlite",
            lambda finding: post(partial(self.report, finding)),
            lambda finding: post(partial(self._set_save_problem, finding)),
        )

    def load(self, on_done: Callable[[], None]) -> None:
        def read(store: Store) -> tuple[list[Chat], dict[str, Options]]:
            return store.chats(), store.presets()

        def loaded(result: tuple[list[Chat], dict[str, Options]]) -> None:
            self._chats = {chat.id: chat for chat in result[0]} | self._chats
            self.own_presets = result[1] | self.own_presets
            self.purge()
            self._on_change(Change.CHATS | Change.PRESETS)

        reading = self.archive.use(read)
        self._when_done(reading, loaded)
        reading.add_done_callback(lambda _: self._post(on_done))  # whether it worked or not

    def close(self) -> None:
        self.purge()
        self.archive.close()

    # ---- Chats ----

    @property
    def chats(self) -> list[Chat]:
        """Pinned ones first, then the latest."""
        listed = (chat for chat in self._chats.values() if not chat.deleted)
        return sorted(listed, key=lambda chat: (not chat.pinned, -chat.updated))

    def get(self, chat_id: str) -> Chat | None:
        return self._chats.get(chat_id)

    def put(self, chat: Chat) -> None:
        old = self._chats.get(chat.id)
        if not chat.blank:
            self._chats[chat.id] = chat
            self.archive.put_chat(chat)
        elif old:
            del self._chats[chat.id]
            self.archive.remove_chat(chat.id)
        if _as_listed(old) != _as_listed(self._chats.get(chat.id)):
            self._on_change(Change.CHATS)

    def change(self, chat_id: str, **fields: Any) -> None:
        if chat := self._chats.get(chat_id):
            self.put(replace(chat, **fields))

    def rename(self, chat_id: str, title: str) -> None:
        if title := " ".join(without_surrogates(title).split())[:MAX_TITLE]:
            self.change(chat_id, title=title)

    def purge(self) -> None:
        """Ends the chance to bring deleted chats back."""
        for chat_id in [chat.id for chat in self._chats.values() if chat.deleted]:
            del self._chats[chat_id]
            self.trees.pop(chat_id, None)
            self.archive.remove_chat(chat_id)

    def read_tree(self, chat: Chat, on_done: Callable[[], None]) -> None:
        """Calls `on_done` once `trees` has this chat."""

        def loaded(tree: MessageTree) -> None:
            self.trees.setdefault(chat.id, tree)
            on_done()

        if chat.id in self.trees:
            on_done()
        else:
            self._when_done(
                self.archive.use(lambda store: MessageTree(store.messages(chat.id), chat.leaf)), loaded
            )

    def search(self, query: str, on_done: Callable[[list[Hit]], None]) -> None:
        """Titles first, then messages. A search that a later one overtakes never answers."""
        if self._searching:
            self._searching.cancel()
        self._searching = None
        terms = terms_of(query)
        if not terms:
            return on_done([])

        def found(hits: list[Hit]) -> None:
            if self._searching is not searching:
                return
            names = {chat.id: fold(chat.name) for chat in self.chats}
            in_title = {id: Hit(id) for id, name in names.items() if all(term in name for term in terms)}
            on_done(list((in_title | {hit.chat_id: hit for hit in hits if hit.chat_id in names}).values()))

        searching = self._searching = self.archive.use(lambda store: store.search(terms))
        self._when_done(searching, found)

    # ---- Presets ----

    @property
    def presets(self) -> dict[str, Options]:
        return BUILT_IN_PRESETS | self.own_presets

    def save_preset(self, name: str, options: Options) -> None:
        if name := " ".join(without_surrogates(name).split())[:MAX_TITLE]:
            self.own_presets[name] = options
            self.archive.put_preset(name, options)
            self._on_change(Change.PRESETS)

    def delete_preset(self, name: str) -> None:
        """A built-in preset goes back to how it came."""
        self.own_presets.pop(name, None)
        self.archive.remove_preset(name)
        self._on_change(Change.PRESETS)

    # ---- Files. Each gives the slow part, to run on another thread; it raises RadeonChatError ----

    def exporter(self, chats: Sequence[Chat], path: Path) -> Callable[[], None]:
        # Those in memory do not depend on the database, so they can be rescued when it fails.
        known = {chat.id: self.trees[chat.id].all() for chat in chats if chat.id in self.trees}

        def whole(chat: Chat) -> WholeChat:
            if chat.id in known:
                return WholeChat(chat, known[chat.id])
            return WholeChat(chat, tuple(self.archive.use(lambda store: store.messages(chat.id)).result()))

        return lambda: exchange.write_chats(path, map(whole, chats))

    def importer(self, path: Path) -> Callable[[], Finding]:
        """Never overwrites: a chat that differs from the one here comes in as a copy."""
        self.purge()
        present = dict(self._chats)

        def is_present(whole: WholeChat) -> bool:
            stored = self.archive.use(lambda store: store.messages(whole.chat.id)).result()
            return {(m.id, m.text) for m in whole.messages} <= {(m.id, m.text) for m in stored}

        def run() -> Finding:
            added: list[Chat] = []
            already_here = damaged = 0
            try:
                for whole in exchange.read_chats(path):
                    if whole is None:
                        damaged += 1
                        continue
                    chat = whole.chat
                    if chat.id in present or not chat.id:
                        if is_present(whole):
                            already_here += 1
                            continue
                        chat = replace(chat, id=uuid.uuid4().hex)
                    for write in _writes(chat, whole):
                        self.archive.use(write).result()
                    added.append(chat)
                    present[chat.id] = chat
            finally:
                self._post(partial(self._imported, added))
            return _import_report(len(added), already_here, damaged)

        return run

    def _imported(self, chats: list[Chat]) -> None:
        self._chats |= {chat.id: chat for chat in chats}
        self._on_change(Change.CHATS)

    # ---- Findings ----

    def report(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings += (finding,)
            self._on_change(Change.FINDINGS)

    def dismiss(self, finding: Finding) -> None:
        if finding == self.save_problem:
            self.save_problem_dismissed = True
        self.findings = tuple(other for other in self.findings if other != finding)
        self._on_change(Change.FINDINGS)

    def forget_passing_findings(self) -> None:
        """A refused file or a finished export is old news once the user moves on. Damage is not."""
        self.findings = tuple(finding for finding in self.findings if finding.cause in _LASTING)

    def _set_save_problem(self, finding: Finding | None) -> None:
        self.save_problem, self.save_problem_dismissed = finding, False
        self._on_change(Change.FINDINGS)

    def _when_done(self, future: Future[T], on_done: Callable[[T], None]) -> None:
        def settle() -> None:
            if future.cancelled():
                return
            try:
                result = future.result()
            except RadeonChatError as error:
                self.report(error.finding)
            else:
                on_done(result)

        future.add_done_callback(lambda _: self._post(settle))


def _as_listed(chat: Chat | None) -> object:
    return chat and (chat.name, chat.pinned, chat.updated, chat.deleted)


def _writes(chat: Chat, whole: WholeChat) -> Iterator[Callable[[Store], object]]:
    """Small transactions, so that a reply being written is still saved on time."""
    for start in range(0, len(whole.messages), 500):
        batch = whole.messages[start : start + 500]
        yield partial(lambda batch, store: [store.put_message(chat.id, message) for message in batch], batch)
    yield lambda store: store.put_chat(chat)


def _import_report(added: int, present: int, damaged: int) -> Finding:
    notes = [f"Already here: {present}."] if present else []
    notes += [f"Damaged, and left out: {damaged}."] if damaged else []
    title = f"Imported {added} chat{'' if added == 1 else 's'}."
    return Finding("imported", title, " ".join(notes), "warning" if damaged else "info")
