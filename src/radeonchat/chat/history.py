"""Keeps the list of chats and the presets in memory, and hands every change to the archive.

One thread owns a history. Results from other threads come back to it through `post`.
"""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.chat.links import Change, Post
from radeonchat.chat.records.branches import MessageTree
from radeonchat.chat.records.chats import Chat, as_name, in_order
from radeonchat.chat.records.presets import BUILT_IN_PRESETS, Options
from radeonchat.chat.storage import archive
from radeonchat.chat.storage.search import Hit, fold, terms_of

T = TypeVar("T")
_Stored = tuple[list[Chat], dict[str, Options], dict[str, Options]]

_LASTING = ("chat_damaged", "chats_damaged", "settings_damaged", "newer_format", "not_saved")


class History:
    def __init__(
        self, post: Post, on_change: Callable[[Change], None], forget: Callable[[str], None]
    ) -> None:
        """`forget` is called with each chat that is gone for good."""
        self._post, self._on_change, self._forget = post, on_change, forget
        self._chats: dict[str, Chat] = {}
        self._searching: Future[list[Hit]] | None = None
        self._closed = False
        self.trees: dict[str, MessageTree] = {}  # of the chats that were opened
        self.own_presets: dict[str, Options] = {}
        self.model_options: dict[str, Options] = {}  # by the model's path
        self.findings: tuple[Finding, ...] = ()
        self.load_problem: Finding | None = None
        self.save_problem: Finding | None = None
        self.save_problem_dismissed = False
        self.archive = archive.Archive(
            lambda finding: post(partial(self.report, finding)),
            lambda finding: post(partial(self._set_save_problem, finding)),
        )

    def load(self, on_done: Callable[[], None]) -> None:
        """Calls `on_done` after the first try, and after a later one that works. It tries until one does."""

        def settle(reading: Future[_Stored]) -> None:
            before, self.load_problem = self.load_problem, None
            try:
                chats, presets, model_options = reading.result()
            except RadeonChatError as error:
                return failed(error.finding, before)
            self.findings = tuple(finding for finding in self.findings if finding != before)
            self._chats = {chat.id: chat for chat in chats} | self._chats
            self.own_presets = presets | self.own_presets
            self.model_options = model_options | self.model_options
            self._purge([chat for chat in chats if chat.deleted and self._chats[chat.id] is chat])
            self._on_change(Change.CHATS | Change.PRESETS | Change.FINDINGS)
            on_done()

        def failed(finding: Finding, before: Finding | None) -> None:
            if finding.cause != "newer_format":
                fix = f"{finding.message} They appear as soon as they can be."
                finding = Finding(finding.cause, "Your chats could not be read.", fix)
                again = threading.Timer(archive.RETRY_SECONDS, self._post, (read,))
                again.daemon = True
                again.start()
            self.load_problem = before or finding
            if not before:
                self.report(finding)
                on_done()

        def read() -> None:
            if not self._closed:
                reading = self.archive.use(
                    lambda store: (store.chats(), store.presets(), store.model_options())
                )
                reading.add_done_callback(lambda _: self._post(partial(settle, reading)))

        read()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.purge()
            self.archive.close()

    # ---- Chats ----

    @property
    def chats(self) -> list[Chat]:
        """Pinned ones first, then the latest."""
        return in_order(self._chats.values())

    @property
    def folders(self) -> list[str]:
        """A folder exists while it holds a chat."""
        return sorted({chat.folder for chat in self._chats.values() if not chat.deleted} - {""}, key=fold)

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
        if title := as_name(title):
            self.change(chat_id, title=title)

    def move(self, chat_id: str, folder: str) -> None:
        self.change(chat_id, folder=as_name(folder))

    def rename_folder(self, old: str, new: str) -> None:
        """With an empty name, its chats are in no folder."""
        for chat in [chat for chat in self._chats.values() if chat.folder == old]:
            self._chats[chat.id] = moved = replace(chat, folder=as_name(new))
            self.archive.put_chat(moved)
        self._on_change(Change.CHATS)

    def purge(self) -> None:
        """Ends the chance to bring deleted chats back."""
        self._purge([chat for chat in self._chats.values() if chat.deleted])

    def _purge(self, chats: list[Chat]) -> None:
        for chat in chats:
            del self._chats[chat.id]
            self.trees.pop(chat.id, None)
            self.archive.remove_chat(chat.id)
            self.archive.release(chat.id, words=True)
            self._forget(chat.id)

    def blob(self, sha256: str) -> bytes | None:
        """A picture's bytes. For other threads than the history's own, since it waits for the disk."""
        return self.archive.blob(sha256)

    def read_tree(self, chat: Chat, on_done: Callable[[], None]) -> None:
        """Calls `on_done` once `trees` has this chat."""

        def loaded(tree: MessageTree) -> None:
            if chat.id in self._chats:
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
        if name := as_name(name):
            self.own_presets[name] = options
            self.archive.put_preset(name, options)
            self._on_change(Change.PRESETS)

    def delete_preset(self, name: str) -> None:
        """A built-in preset goes back to how it came."""
        self.own_presets.pop(name, None)
        self.archive.remove_preset(name)
        self._on_change(Change.PRESETS)

    def set_model_options(self, model: str, options: Options | None) -> None:
        self.model_options.pop(model, None)
        self.model_options |= {model: options} if options else {}
        self.archive.put_model_options(model, options)
        self._on_change(Change.PRESETS | Change.OPTIONS)

    # ---- Files. Each gives the slow part, to run on another thread; it raises RadeonChatError ----

    def exporter(self, chats: Sequence[Chat] | None, path: Path) -> Callable[[], Finding]:
        """None exports every chat, also those that could not be listed so far."""
        from radeonchat.chat.storage.transfer import Export

        export = Export(self.archive, {chat_id: tree.all() for chat_id, tree in self.trees.items()})
        known = list(self._chats.values())
        return lambda: export.write(export.every_chat(known) if chats is None else chats, path)

    def importer(self, path: Path) -> Callable[[], Finding]:
        from radeonchat.chat.storage.transfer import Import

        self.purge()
        importing = Import()

        def imported() -> None:
            self._chats |= {chat.id: chat for chat in importing.added}
            self._on_change(Change.CHATS)

        def run() -> Finding:
            try:
                return importing.run(self.archive, path)
            finally:
                self._post(imported)

        return run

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
        self.findings = tuple(f for f in self.findings if f.cause in _LASTING or f == self.load_problem)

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
    return chat and (chat.name, chat.pinned, chat.folder, chat.updated, chat.deleted)
