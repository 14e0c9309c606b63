"""Runs the store on a thread of its own. Writes return at once, and wait in memory while the disk refuses."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TypeVar

from radeonchat import documents
from radeonchat.base import folders
from radeonchat.base.files import aside_name, describe_os_error
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.jobs import as_failure
from radeonchat.chat.notices import not_erased
from radeonchat.chat.records.chats import Chat
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.chat.records.presets import Options
from radeonchat.chat.storage.database import Damaged, is_damage, migrate, rewrite
from radeonchat.chat.storage.store import Store

SAVE_SECONDS = 0.3  # well inside the one second that a crash may cost
RETRY_SECONDS = 3.0

T = TypeVar("T")
Write = Callable[[Store], object]
log = logging.getLogger(__name__)


class Archive:
    def __init__(
        self, on_damage: Callable[[Finding], None], on_saving: Callable[[Finding | None], None]
    ) -> None:
        """`on_saving` hears why saving fails, and None once it works. Both come on another thread."""
        self.path = folders.data_dir() / "chats.sqlite"
        self._on_damage, self._on_saving = on_damage, on_saving
        self._thread = ThreadPoolExecutor(1, "chats")
        self._lock = threading.Lock()
        self._unsaved: dict[tuple[str, ...], Write] = {}
        self._unsaved_blobs: dict[str, bytes] = {}
        self._timer: threading.Timer | None = None
        self._store: Store | None = None
        self._obstacle: Finding | None = None
        self._closed = self._owes_rewrite = False
        self.losses: tuple[Finding, ...] = ()  # of what the database should hold, since it was opened

    def put_chat(self, chat: Chat) -> None:
        self._write(("chat", chat.id), lambda store: store.put_chat(chat))

    def remove_chat(self, chat_id: str) -> None:
        with self._lock:
            # It has to come after any of the chat's messages that still wait.
            self._unsaved.pop(("chat", chat_id), None)
        self._write(("chat", chat_id), lambda store: store.remove_chat(chat_id))
        self.remove_index(chat_id)

    def remove_index(self, chat_id: str) -> None:
        """The one in which the chat's long files are searched."""
        self._thread.submit(self._delete_index, chat_id)

    def put_message(self, chat_id: str, message: ChatMessage) -> None:
        self._write(("message", chat_id, message.id), lambda store: store.put_message(chat_id, message))

    def remove_message(self, chat_id: str, message_id: str) -> None:
        self._write(("message", chat_id, message_id), lambda store: store.remove_message(chat_id, message_id))

    def put_preset(self, name: str, options: Options) -> None:
        self._write(("preset", name), lambda store: store.put_preset(name, options))

    def remove_preset(self, name: str) -> None:
        self._write(("preset", name), lambda store: store.remove_preset(name))

    def put_model_options(self, model: str, options: Options | None) -> None:
        self._write(("model", model), lambda store: store.put_model_options(model, options))

    def put_blob(self, chat_id: str, sha256: str, data: bytes) -> None:
        """Call it after the write of the message or draft that holds the picture."""
        with self._lock:
            self._unsaved_blobs[sha256] = data
            self._unsaved["blob", chat_id, sha256] = partial(
                Store.put_blob, chat_id=chat_id, sha256=sha256, data=data
            )
        self._save_in(SAVE_SECONDS)

    def release(self, chat_id: str, *, words: bool) -> None:
        """Erases the pictures that the chat no longer holds, and the `words` of messages that it has lost."""
        self._write(("release", chat_id, str(words)), lambda store: store.release(chat_id, words=words))

    def blob(self, sha256: str) -> bytes | None:
        """Waits for the disk, and raises RadeonChatError if that fails."""
        unsaved = self._unsaved_blobs.get(sha256)
        return unsaved or self._thread.submit(self._transaction, lambda store: store.blob(sha256)).result()

    def use(self, work: Callable[[Store], T]) -> Future[T]:
        """Runs `work` in one transaction, after the writes so far. Fails with RadeonChatError."""
        self.save()
        return self._thread.submit(self._transaction, work)

    def save(self) -> Future[bool]:
        """Says whether everything is on the disk."""
        return self._thread.submit(self._save)

    def close(self) -> None:
        with self._lock:
            if self._closed:
                return
            self._closed = True
            if self._timer:
                self._timer.cancel()
        self.save()
        self._thread.submit(self._rewrite_if_owed)
        self._thread.submit(self._disconnect)
        self._thread.shutdown()

    def _rewrite_if_owed(self) -> None:
        if self._owes_rewrite:
            self._transaction(lambda store: rewrite(store.connection, however_large=True))

    def _delete_index(self, chat_id: str) -> None:
        try:
            documents.delete_index(chat_id)
        except OSError as error:
            self._on_damage(not_erased(describe_os_error(error)))

    def _write(self, key: tuple[str, ...], write: Write) -> None:
        with self._lock:
            self._unsaved[key] = write
        self._save_in(SAVE_SECONDS)

    def _save_in(self, seconds: float) -> None:
        with self._lock:
            if self._timer is None and not self._closed:
                self._timer = threading.Timer(seconds, self._on_timer)
                self._timer.daemon = True
                self._timer.start()

    def _on_timer(self) -> None:
        with self._lock:
            self._timer = None
            if not self._closed:
                self.save()

    def _save(self) -> bool:
        with self._lock:
            writes = dict(self._unsaved)
        if not writes:
            return True
        try:
            dropped = self._transaction(partial(_carry_out, list(writes.values())))
        except RadeonChatError as error:
            self._set_obstacle(_not_saved(error.finding))
            self._save_in(RETRY_SECONDS)
            return False
        with self._lock:
            self._unsaved = {key: new for key, new in self._unsaved.items() if writes.get(key) is not new}
            waiting = {key[-1] for key in self._unsaved if key[0] == "blob"}
            self._unsaved_blobs = {key: data for key, data in self._unsaved_blobs.items() if key in waiting}
        self._set_obstacle(None)
        if dropped:
            title = "A message or setting could not be saved. Everything else is saved as usual."
            fix = "Copy what you need of it before you close the window."
            self._report_loss(Finding("not_saved", title, fix, detail=type(dropped[0]).__name__))
        return True

    def _report_loss(self, finding: Finding) -> None:
        self.losses += (finding,)
        self._on_damage(finding)

    def _set_obstacle(self, obstacle: Finding | None) -> None:
        if obstacle != self._obstacle:
            log.warning("saving chats: %s", obstacle.cause if obstacle else "works again")
            self._obstacle = obstacle
            self._on_saving(obstacle)

    def _transaction(self, work: Callable[[Store], T]) -> T:
        try:
            try:
                return self._attempt(work)
            except (sqlite3.Error, Damaged) as error:
                if not is_damage(error):
                    raise
            self._set_aside()
            return self._attempt(work)
        except Exception as error:
            # A connection stays read-only even after its file has become writable.
            self._disconnect()
            raise RadeonChatError(_describe(error, self.path)) from error

    def _attempt(self, work: Callable[[Store], T]) -> T:
        store = self._store = self._store or Store(self.path)
        with store.connection:
            result = work(store)
        if not store.scrub():
            self._owes_rewrite = True
        if store.unreadable:
            store.unreadable = 0
            title = "A chat, or part of one, is damaged and cannot be shown. The rest is unharmed."
            self._on_damage(Finding("chat_damaged", title, f"It is left as it is in {self.path}.", "warning"))
        return result

    def _set_aside(self) -> None:
        self._disconnect()
        kept = self.path.rename(aside_name(self.path))
        log.error("the chat database is damaged; kept as %s", kept.name)
        rescued = 0
        try:
            self._store = Store(self.path)
            rescued = self._store.salvage(kept)
        finally:
            outcome = {0: "No chat", 1: "One chat"}.get(rescued, f"{rescued} chats")
            title = f"The file with your chats was damaged. {outcome} could be recovered, in whole or part."
            self._report_loss(
                Finding("chats_damaged", title, f"The damaged file is kept as {kept}.", "warning")
            )

    def _disconnect(self) -> None:
        if self._store:
            self._store.connection.close()
            self._store = None


def _carry_out(writes: list[Write], store: Store) -> list[Exception]:
    """A write that can never work is dropped, so that it does not hold up those after it."""
    migrate(store.connection)
    dropped: list[Exception] = []
    for write in writes:
        try:
            write(store)
        except (ValueError, TypeError, OverflowError, RecursionError, sqlite3.DataError) as error:
            log.error("a write was dropped: %s", type(error).__name__)
            dropped.append(error)
    store.tidy()
    return dropped


def _describe(error: Exception, path: Path) -> Finding:
    if isinstance(error, OSError):
        return describe_os_error(error, path)
    if not isinstance(error, sqlite3.Error | Damaged):
        return as_failure(error).finding
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return Finding("disk_full", f"The disk is full: could not write {path}.", "Free some space.")
    if code in (sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM):
        return Finding("no_permission", f"Not allowed to write {path}.", "Check the folder's permissions.")
    if code == sqlite3.SQLITE_BUSY:
        return Finding("file_error", f"Another program is using {path}.", "Close that program.")
    return Finding("file_error", f"Could not use {path}: {error}.", "Check that its disk has free space.")


def _not_saved(reason: Finding) -> Finding:
    if reason.cause == "newer_format":
        return reason
    fix = f"{reason.message} Nothing is lost while this window stays open, and saving resumes by itself."
    return Finding(reason.cause, "Your latest changes could not be saved.", fix)
