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
    """
    CREATE TABLE blobs (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
    CREATE TABLE blob_uses (chat TEXT NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (chat, sha256));
    CREATE TABLE model_options (model TEXT PRIMARY KEY, body TEXT NOT NULL);
    INSERT INTO search (search) VALUES ('optimize') -- format 1 kept the letters of deleted chats
    """,
)

BUSY_SECONDS = 5.0
# Checking takes time in proportion to size. Damage in a larger file is found when it is touched.
_MAX_CHECKED_BYTES = 32 * 2**20
_MAX_REWRITTEN_BYTES = 128 * 2**20  # rewriting a larger file would hold up the saving of replies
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
    connection = sqlite3.connect(path, BUSY_SECONDS)
    try:
        _prepare(connection, path)
    except BaseException:
        connection.close()
        raise
    return connection


def format_of(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > len(MIGRATIONS):
        title = "Your chats were saved by a newer RadeonChat, so they are left alone and nothing is saved."
        raise RadeonChatError(Finding("newer_format", title, "Update RadeonChat."))
    return version


def migrate(connection: sqlite3.Connection) -> None:
    """Brings the file to the latest format, in one transaction."""
    if format_of(connection) == len(MIGRATIONS):
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        # Read again under the lock, since another process may have got there first.
        for statement in ";".join(MIGRATIONS[format_of(connection) :]).split(";"):
            connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def rewrite(connection: sqlite3.Connection, *, however_large: bool) -> bool:
    """`secure_delete` misses the copies of a row that SQLite left behind when it moved it between pages."""
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with suppress(sqlite3.DatabaseError):  # as on a full disk
        if however_large or connection.execute(query).fetchone()[0] <= _MAX_REWRITTEN_BYTES:
            connection.execute("VACUUM")
            return True
    return False


def _prepare(connection: sqlite3.Connection, path: Path) -> None:
    with connection:
        connection.execute("BEGIN")
        version = format_of(connection)
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
    if not tables.issuperset(("chats", "messages", "presets", "search")) if version else tables:
        raise Damaged
    small = path.stat().st_size <= _MAX_CHECKED_BYTES
    if small and connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise Damaged
    connection.execute("PRAGMA secure_delete = ON")
    try:
        migrate(connection)
    except sqlite3.OperationalError:
        # On a full or read-only disk, an older format is read as it is. The next write tries again.
        if not version:
            raise


def readable_rows(path: Path, table: str, key: str, body: str = "body") -> Iterator[tuple[Any, bytes]]:
    """The key and body of each row of a damaged file that can still be read. Does not change the file."""
    with (
        suppress(sqlite3.Error, UnicodeError),
        closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as connection,
    ):
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        connection.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that was cut short
        query = f"SELECT rowid, {key}, CAST({body} AS BLOB) FROM {table} WHERE rowid > ? ORDER BY 1 LIMIT 1"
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
