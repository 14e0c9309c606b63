"""The SQLite file: its format, its migrations, and reading what is left of a damaged one."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from radeonchat.base.findings import Finding, RadeonChatError

# Append only: entry N takes a file from format N to N + 1. Bodies are JSON.
MIGRATIONS = (
    """
    CREATE TABLE chats (id TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE messages (
        number INTEGER PRIMARY KEY, chat TEXT NOT NULL, id TEXT NOT NULL, body TEXT NOT NULL,
        UNIQUE (chat, id)
    );
    CREATE TABLE presets (name TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE VIRTUAL TABLE search USING fts5(text, tokenize = 'trigram case_sensitive 1', detail = none);
    """,
)

# Checking takes time in proportion to size. Damage in a larger file is found when it is touched.
_MAX_CHECKED_BYTES = 32 * 2**20
_MAX_LOST_ROWS_IN_A_ROW = 20_000


class Damaged(Exception):
    """The file fails SQLite's own check, or lacks our tables."""


def is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, Damaged) or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def connect(path: Path) -> sqlite3.Connection:
    """Keeps the rollback journal: unlike a write-ahead log, it can be read on a full or read-only disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.touch(0o600)
    connection = sqlite3.connect(path)
    try:
        _prepare(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        title = "Your chats were saved by a newer RadeonChat, so they are left alone and nothing is saved."
        raise RadeonChatError(Finding("newer_format", title, "Update RadeonChat.", detail=str(path)))
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not tables.issuperset(("chats", "messages", "presets", "search")) if version else tables:
        raise Damaged
    small = path.stat().st_size <= _MAX_CHECKED_BYTES
    if small and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise Damaged
    connection.execute("PRAGMA secure_delete = ON")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        connection.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")


def readable_rows(path: Path, table: str, key: str) -> Iterator[tuple[Any, bytes]]:
    """The key and body of each row of a damaged file that can still be read. Does not change the file."""
    with (
        suppress(sqlite3.Error, UnicodeError),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as connection,
    ):
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        connection.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that was cut short
        query = f"SELECT rowid, {key}, CAST(body AS BLOB) FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
        last = lost = 0
        while lost < _MAX_LOST_ROWS_IN_A_ROW:
            try:
                row = connection.execute(query, (last,)).fetchone()
            except sqlite3.DatabaseError:
                last, lost = last + 1, lost + 1
                continue
            if row is None:
                return
            last, lost = max(row[0], last + 1), 0
            yield row[1], row[2] or b""
