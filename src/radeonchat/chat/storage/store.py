"""Reading and writing chats in the database. One thread owns a store; see `archive`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from radeonchat.chat.records.chats import Chat
from radeonchat.chat.records.messages import ChatMessage, blobs_of
from radeonchat.chat.records.presets import Options
from radeonchat.chat.storage import database, search
from radeonchat.chat.storage.search import Hit

T = TypeVar("T")

_chats = msgspec.json.Decoder(Chat)
_messages = msgspec.json.Decoder(ChatMessage)
_options = msgspec.json.Decoder(Options)


def _body(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _decoded(decoder: msgspec.json.Decoder[T], body: bytes) -> T | None:
    with suppress(msgspec.DecodeError, UnicodeError):
        return decoder.decode(body)
    return None


class Store:
    """Rows that cannot be read are skipped, left as they are, and counted in `unreadable`."""

    def __init__(self, path: Path) -> None:
        self.connection: sqlite3.Connection = database.connect(path)
        self.unreadable = 0
        self._loose_chats: set[str] = set()  # they may hold on to blobs that they no longer use
        self._index_has_remains = False
        self._file_has_remains = False

    # ---- Reading. It works on every format ----

    def _each(self, decoder: msgspec.json.Decoder[T], rows: Iterable[tuple[bytes]]) -> Iterator[T]:
        for (body,) in rows:
            if (value := _decoded(decoder, body)) is None:
                self.unreadable += 1
            else:
                yield value

    def chats(self) -> list[Chat]:
        """A follow-up that was still queued comes back in the draft."""
        rows = self.connection.execute("SELECT CAST(body AS BLOB) FROM chats")
        return [chat.unqueued() for chat in self._each(_chats, rows)]

    def taken_ids(self) -> dict[str, bool]:
        """Each chat's id, and whether that chat is listed: neither deleted nor damaged."""
        listed = {chat.id for chat in self.chats() if not chat.deleted}
        return {chat_id: chat_id in listed for (chat_id,) in self.connection.execute("SELECT id FROM chats")}

    def message_counts(self) -> dict[str, int]:
        return dict(self.connection.execute("SELECT chat, count(*) FROM messages GROUP BY chat"))

    def messages(self, chat_id: str) -> list[ChatMessage]:
        """Oldest first. A reply or a call that was last saved in mid-course comes back interrupted."""
        query = "SELECT CAST(body AS BLOB) FROM messages WHERE chat = ? ORDER BY number"
        messages = self._each(_messages, self.connection.execute(query, (chat_id,)).fetchall())
        return [message.settled() for message in messages]

    def presets(self) -> dict[str, Options]:
        return self._named_options("SELECT name, CAST(body AS BLOB) FROM presets ORDER BY name")

    def model_options(self) -> dict[str, Options]:
        if database.format_of(self.connection) < 2:
            return {}
        return self._named_options("SELECT model, CAST(body AS BLOB) FROM model_options")

    def blob(self, sha256: str) -> bytes | None:
        if database.format_of(self.connection) < 2:
            return None
        row = self.connection.execute("SELECT data FROM blobs WHERE sha256 = ?", (sha256,)).fetchone()
        return row[0] if row else None

    def _named_options(self, query: str) -> dict[str, Options]:
        rows = self.connection.execute(query)
        return {name: options for name, body in rows for options in self._each(_options, [(body,)])}

    def search(self, terms: list[str]) -> list[Hit]:
        """The latest matching message of each chat, latest first."""
        conditions, parameters = zip(*map(search.condition, terms), strict=True)
        query = f"""
            SELECT chat, CAST(body AS BLOB) FROM messages WHERE number IN (
                SELECT max(number) FROM search CROSS JOIN messages ON number = search.rowid
                WHERE {" AND ".join(conditions)} GROUP BY chat ORDER BY 1 DESC LIMIT {search.MAX_HITS}
            ) ORDER BY number DESC
        """
        return [
            Hit(chat_id, message.id, search.excerpt(message, terms[0]))
            for chat_id, body in self.connection.execute(query, parameters).fetchall()
            for message in self._each(_messages, [(body,)])
        ]

    # ---- Writing. It needs `database.migrate` first, and `tidy` afterwards ----

    def put_chat(self, chat: Chat) -> None:
        self.connection.execute("REPLACE INTO chats VALUES (?, ?)", (chat.id, _body(chat)))
        self._use(chat.id, blobs_of((chat.draft, chat.queued)))

    def remove_chat(self, chat_id: str) -> None:
        numbers = "SELECT number FROM messages WHERE chat = ?"
        self.connection.execute(f"DELETE FROM search WHERE rowid IN ({numbers})", (chat_id,))
        self.release(chat_id, words=False)
        self.connection.execute("DELETE FROM messages WHERE chat = ?", (chat_id,))
        self.connection.execute("DELETE FROM chats WHERE id = ?", (chat_id,))

    def put_message(self, chat_id: str, message: ChatMessage) -> None:
        self.put_messages([(chat_id, message)])

    def put_messages(self, messages: Iterable[tuple[str, ChatMessage]]) -> None:
        """Each with the id of its chat."""
        upsert = """
            INSERT INTO messages (chat, id, body) VALUES (?, ?, ?)
            ON CONFLICT (chat, id) DO UPDATE SET body = excluded.body RETURNING number
        """
        texts = []
        for chat_id, message in messages:
            [(number,)] = self.connection.execute(upsert, (chat_id, message.id, _body(message))).fetchall()
            texts.append((number, search.fold(search.searchable_text(message))))
            self._use(chat_id, blobs_of((message,)))
        # The index comes last, since each statement above would make it write out what it has gathered.
        self.connection.executemany("REPLACE INTO search (rowid, text) VALUES (?, ?)", texts)

    def remove_message(self, chat_id: str, message_id: str) -> None:
        delete = "DELETE FROM messages WHERE chat = ? AND id = ? RETURNING number"
        for (number,) in self.connection.execute(delete, (chat_id, message_id)).fetchall():
            self.connection.execute("DELETE FROM search WHERE rowid = ?", (number,))

    def put_preset(self, name: str, options: Options) -> None:
        self.connection.execute("REPLACE INTO presets VALUES (?, ?)", (name, _body(options)))

    def remove_preset(self, name: str) -> None:
        self.connection.execute("DELETE FROM presets WHERE name = ?", (name,))

    def put_model_options(self, model: str, options: Options | None) -> None:
        if options is None:
            self.connection.execute("DELETE FROM model_options WHERE model = ?", (model,))
        else:
            self.connection.execute("REPLACE INTO model_options VALUES (?, ?)", (model, _body(options)))

    def put_blob(self, chat_id: str, sha256: str, data: bytes) -> None:
        self.connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (sha256, data))
        self._use(chat_id, (sha256,))

    def release(self, chat_id: str, *, words: bool) -> None:
        """Notes for `tidy` that this chat has lost pictures, and perhaps `words`."""
        self._loose_chats.add(chat_id)
        self._index_has_remains |= words

    def tidy(self) -> None:
        """Erases what removed chats and messages would leave in the file."""
        loose, self._loose_chats = self._loose_chats, set()
        for chat_id in loose:
            self._recount_blobs(chat_id)
        if loose:
            self.connection.execute("DELETE FROM blobs WHERE sha256 NOT IN (SELECT sha256 FROM blob_uses)")
        if self._index_has_remains:
            # The index only marks a row as deleted, and keeps its letters until its parts are merged.
            self.connection.execute("INSERT INTO search (search) VALUES ('optimize')")
            self._index_has_remains, self._file_has_remains = False, True

    def scrub(self) -> bool:
        """Finishes the work of `tidy`, once its transaction has been committed. False if it has to wait."""
        has_remains, self._file_has_remains = self._file_has_remains, False
        return not has_remains or database.rewrite(self.connection, however_large=False)

    def _recount_blobs(self, chat_id: str) -> None:
        # By the text of the rows, so that one which cannot be decoded keeps its pictures.
        delete = """
            DELETE FROM blob_uses WHERE chat = :chat
            AND NOT EXISTS (SELECT 1 FROM chats WHERE id = :chat AND instr(body, sha256))
            AND NOT EXISTS (SELECT 1 FROM messages WHERE chat = :chat AND instr(body, sha256))
        """
        self.connection.execute(delete, {"chat": chat_id})

    def _use(self, chat_id: str, blobs: Iterable[str]) -> None:
        for sha256 in blobs:
            self.connection.execute("INSERT OR IGNORE INTO blob_uses VALUES (?, ?)", (chat_id, sha256))

    def salvage(self, damaged: Path) -> int:
        """Copies in whatever can be read from a damaged file. Returns the number of chats."""
        import hashlib  # loads OpenSSL, which the window does not need to start

        rows = database.readable_rows(damaged, "chats", "id")
        chats = {chat.id: chat for _, body in rows if (chat := _decoded(_chats, body))}
        with self.connection:
            for chat_id, body in database.readable_rows(damaged, "messages", "chat"):
                if isinstance(chat_id, str) and (message := _decoded(_messages, body)):
                    self.put_message(chat_id, message)
                    chats.setdefault(chat_id, Chat(chat_id, "Recovered chat", updated=message.created))
            for chat in chats.values():
                self.put_chat(chat)
            for name, body in database.readable_rows(damaged, "presets", "name"):
                if isinstance(name, str) and (options := _decoded(_options, body)):
                    self.put_preset(name, options)
            for model, body in database.readable_rows(damaged, "model_options", "model"):
                if isinstance(model, str) and (options := _decoded(_options, body)):
                    self.put_model_options(model, options)
            used = {sha256 for (sha256,) in self.connection.execute("SELECT sha256 FROM blob_uses")}
            for sha256, data in database.readable_rows(damaged, "blobs", "sha256", "data"):
                if sha256 in used and hashlib.sha256(data).hexdigest() == sha256:
                    self.connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (sha256, data))
        return len(chats)
