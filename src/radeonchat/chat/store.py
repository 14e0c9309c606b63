"""Reading and writing chats in the database. One thread owns a store; see `archive`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from radeonchat.chat import database, search
from radeonchat.chat.chats import Chat
from radeonchat.chat.messages import ChatMessage
from radeonchat.chat.presets import Options
from radeonchat.chat.search import Hit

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

    def _each(self, decoder: msgspec.json.Decoder[T], rows: Iterable[tuple[bytes]]) -> Iterator[T]:
        for (body,) in rows:
            if (value := _decoded(decoder, body)) is None:
                self.unreadable += 1
            else:
                yield value

    def chats(self) -> list[Chat]:
        return list(self._each(_chats, self.connection.execute("SELECT CAST(body AS BLOB) FROM chats")))

    def messages(self, chat_id: str) -> list[ChatMessage]:
        """Oldest first. A reply that was last saved in mid-stream comes back interrupted."""
        query = "SELECT CAST(body AS BLOB) FROM messages WHERE chat = ? ORDER BY number"
        messages = self._each(_messages, self.connection.execute(query, (chat_id,)).fetchall())
        return [replace(m, finish_reason="interrupted") if m.streaming else m for m in messages]

    def presets(self) -> dict[str, Options]:
        rows = self.connection.execute("SELECT name, CAST(body AS BLOB) FROM presets ORDER BY name")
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

    def put_chat(self, chat: Chat) -> None:
        self.connection.execute("REPLACE INTO chats VALUES (?, ?)", (chat.id, _body(chat)))

    def remove_chat(self, chat_id: str) -> None:
        numbers = "SELECT number FROM messages WHERE chat = ?"
        self.connection.execute(f"DELETE FROM search WHERE rowid IN ({numbers})", (chat_id,))
        self.connection.execute("DELETE FROM messages WHERE chat = ?", (chat_id,))
        self.connection.execute("DELETE FROM chats WHERE id = ?", (chat_id,))

    def put_message(self, chat_id: str, message: ChatMessage) -> None:
        upsert = """
            INSERT INTO messages (chat, id, body) VALUES (?, ?, ?)
            ON CONFLICT (chat, id) DO UPDATE SET body = excluded.body RETURNING number
        """
        [(number,)] = self.connection.execute(upsert, (chat_id, message.id, _body(message))).fetchall()
        text = search.fold(search.searchable_text(message))
        self.connection.execute("REPLACE INTO search (rowid, text) VALUES (?, ?)", (number, text))

    def remove_message(self, chat_id: str, message_id: str) -> None:
        delete = "DELETE FROM messages WHERE chat = ? AND id = ? RETURNING number"
        for (number,) in self.connection.execute(delete, (chat_id, message_id)).fetchall():
            self.connection.execute("DELETE FROM search WHERE rowid = ?", (number,))

    def put_preset(self, name: str, options: Options) -> None:
        self.connection.execute("REPLACE INTO presets VALUES (?, ?)", (name, _body(options)))

    def remove_preset(self, name: str) -> None:
        self.connection.execute("DELETE FROM presets WHERE name = ?", (name,))

    def salvage(self, damaged: Path) -> int:
        """Copies in whatever can be read from a damaged file. Returns the number of chats."""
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
        return len(chats)
