"""The store behind a thread of its own. Writes return at once, and wait in memory while the disk refuses."""

import logging
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from radeonchat.base.files import aside_name, describe_os_error
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.chat.chats import Chat
from radeonchat.chat.database import Damaged, is_damage
from radeonchat.chat.messages import ChatMessage
from radeonchat.chat.presets import Options
from radeonchat.chat.store import Store

SAVE_SECONDS = 0.3  # well inside the one second that a crash may cost
RETRY_SECONDS = 3.0

T = TypeVar("T")
log = logging.getLogger(__name__)


class Archive:
    def __init__(
        self, path: Path, on_damage: Callable[[Finding], None], on_saving: Callable[[Finding | None], None]
    ) -> None:
        """`on_saving` hears why saving fails, and None once it works. Both come on another thread."""
        self._path, self._on_damage, self._on_saving = path, on_damage, on_saving
        self._thread = ThreadPoolExecutor(1, "chats")
        self._lock = threading.Lock()
        self._unsaved: dict[tuple[str, ...], Callable[[Store], None]] = {}
        self._timer: threading.Timer | None = None
        self._store: Store | None = None
        self._obstacle: Finding | None = None
        self._closed = False

    @property
    def all_saved(self) -> bool:
        return not self._unsaved

    def put_chat(self, chat: Chat) -> None:
        self._write(("chat", chat.id), lambda store: store.put_chat(chat))

    def remove_chat(self, chat_id: str) -> None:
        with self._lock:
            # It has to come after any of the chat's messages that still wait.
            self._unsaved.pop(("chat", chat_id), None)
        self._write(("chat", chat_id), lambda store: store.remove_chat(chat_id))

    def put_message(self, chat_id: str, message: ChatMessage) -> None:
        self._write(("message", chat_id, message.id), lambda store: store.put_message(chat_id, message))

    def remove_message(self, chat_id: str, message_id: str) -> None:
        self._write(("message", chat_id, message_id), lambda store: store.remove_message(chat_id, message_id))

    def put_preset(self, name: str, options: Options) -> None:
        self._write(("preset", name), lambda store: store.put_preset(name, options))

    def remove_preset(self, name: str) -> None:
        self._write(("preset", name), lambda store: store.remove_preset(name))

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
        self._thread.submit(self._disconnect)
        self._thread.shutdown()

    def _write(self, key: tuple[str, ...], write: Callable[[Store], None]) -> None:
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
            self._transaction(lambda store: [write(store) for write in writes.values()])
        except RadeonChatError as error:
            self._set_obstacle(_not_saved(error.finding))
            self._save_in(RETRY_SECONDS)
            return False
        with self._lock:
            self._unsaved = {key: new for key, new in self._unsaved.items() if writes.get(key) is not new}
        self._set_obstacle(None)
        return True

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
        except (sqlite3.Error, OSError, Damaged) as error:
            # A connection stays read-only even after its file has become writable.
            self._disconnect()
            raise RadeonChatError(_describe(error, self._path)) from error

    def _attempt(self, work: Callable[[Store], T]) -> T:
        store = self._store = self._store or Store(self._path)
        with store.connection:
            result = work(store)
        if store.unreadable:
            store.unreadable = 0
            title = "A chat, or part of one, is damaged and cannot be shown. The rest is unharmed."
            self._on_damage(
                Finding("chat_damaged", title, f"It is left as it is in {self._path}.", "warning")
            )
        return result

    def _set_aside(self) -> None:
        self._disconnect()
        kept = self._path.rename(aside_name(self._path))
        log.error("the chat database is damaged; kept as %s", kept.name)
        rescued = 0
        try:
            self._store = Store(self._path)
            rescued = self._store.salvage(kept)
        finally:
            outcome = {0: "No chat", 1: "One chat"}.get(rescued, f"{rescued} chats")
            title = f"The file with your chats was damaged. {outcome} could be recovered, in whole or part."
            self._on_damage(
                Finding("chats_damaged", title, f"The damaged file is kept as {kept}.", "warning")
            )

    def _disconnect(self) -> None:
        if self._store:
            self._store.connection.close()
            self._store = None


def _describe(error: Exception, path: Path) -> Finding:
    if isinstance(error, OSError):
        return describe_os_error(error, path)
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
