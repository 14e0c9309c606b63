"""One chat's passages, their keywords and their vectors, in SQLite. All of it can be made again."""

import hashlib
import math
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from radeonchat.documents.attachment import Attachment, Source
from radeonchat.documents.search.passages import passages_of
from radeonchat.documents.search.terms import searchable, terms_of

_VERSION = 1  # raise it when files are read, cut or indexed differently
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE files (stamp TEXT PRIMARY KEY, document BLOB);
    CREATE TABLE documents (digest BLOB PRIMARY KEY);
    CREATE TABLE passages (
        id INTEGER PRIMARY KEY, document BLOB, digest BLOB, name TEXT, page INTEGER, text TEXT
    );
    CREATE INDEX passages_by_document ON passages (document);
    CREATE VIRTUAL TABLE words USING fts5 (
        terms, content='', tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
    );
    CREATE TABLE vectors (digest BLOB, embedder TEXT, vector BLOB, UNIQUE (digest, embedder));
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""
_CANDIDATES = 200
_MOST_TERMS = 200
_MOST_MATCHES = 20_000  # scoring costs time for each, and the commonest words change the order least


class Matches(NamedTuple):
    scores: dict[int, float]  # BM25 of the best passages, by id
    full: float  # what a passage would score that had each word of the question once


class Index:
    def __init__(self, path: Path | None) -> None:
        """With no path it lives in memory. Raises sqlite3.Error if the file cannot be used."""
        self._db = sqlite3.connect(path or ":memory:")
        try:
            self._db.create_function("searchable", 1, searchable)
            self._db.execute("PRAGMA synchronous = OFF")
            if self._db.execute("PRAGMA user_version").fetchone()[0] != _VERSION:
                self._db.executescript(_SCHEMA)
        except sqlite3.Error:
            self._db.close()
            raise
        self.contents = b""  # differs whenever the passages do
        self.size = 0  # in passages

    def close(self) -> None:
        """Keeps the work so far, so that cancelled indexing resumes."""
        try:
            self._db.commit()
        finally:
            self._db.close()

    # ---- The files of folders ----

    def file(self, stamp: str, read: Callable[[], Attachment]) -> Attachment:
        """Reads it only if nothing is known under this stamp."""
        if row := self._db.execute("SELECT document FROM files WHERE stamp = ?", (stamp,)).fetchone():
            return msgspec.msgpack.decode(row[0], type=Attachment)
        document = read()
        self._db.execute("INSERT INTO files VALUES (?, ?)", (stamp, msgspec.msgpack.encode(document)))
        return document

    def keep_files(self, stamps: set[str]) -> None:
        stale = [row for row in self._db.execute("SELECT stamp FROM files") if row[0] not in stamps]
        self._db.executemany("DELETE FROM files WHERE stamp = ?", stale)

    # ---- Passages and keywords ----

    def hold(self, documents: Iterable[Attachment], on_progress: Callable[[float], None]) -> None:
        """Makes these the only documents, indexing those that are new."""
        wanted = {_digest(msgspec.msgpack.encode(document)): document for document in documents}
        held = {row[0] for row in self._db.execute("SELECT digest FROM documents")}
        for digest in held - wanted.keys():
            self._remove(digest)
        new = [digest for digest in wanted if digest not in held]
        for done, digest in enumerate(new):
            on_progress(done / len(new))
            self._add(digest, wanted[digest])
        if held - wanted.keys():
            self._db.execute("DELETE FROM vectors WHERE digest NOT IN (SELECT digest FROM passages)")
        self._db.commit()
        firsts = self._db.execute("SELECT document, min(id), count(*) FROM passages GROUP BY 1").fetchall()
        self.size = sum(count for _, _, count in firsts)
        self.contents = _digest(msgspec.msgpack.encode(firsts))

    def _add(self, digest: bytes, document: Attachment) -> None:
        rows = ((digest, _digest(s.text.encode()), s.name, s.page, s.text) for s in passages_of(document))
        self._db.executemany("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", rows)
        self._db.execute(
            "INSERT INTO words (rowid, terms)"
            " SELECT id, searchable(name || ' ' || text) FROM passages WHERE document = ?",
            (digest,),
        )
        self._db.execute("INSERT INTO documents VALUES (?)", (digest,))

    def _remove(self, digest: bytes) -> None:
        self._db.execute(
            "INSERT INTO words (words, rowid, terms)"
            " SELECT 'delete', id, searchable(name || ' ' || text) FROM passages WHERE document = ?",
            (digest,),
        )
        self._db.execute("DELETE FROM passages WHERE document = ?", (digest,))
        self._db.execute("DELETE FROM documents WHERE digest = ?", (digest,))

    def ids(self) -> list[int]:
        return [row[0] for row in self._db.execute("SELECT id FROM passages ORDER BY id")]

    def passage(self, id: int) -> Source:
        return Source(
            *self._db.execute("SELECT name, page, text FROM passages WHERE id = ?", (id,)).fetchone()
        )

    def matches(self, question: str) -> Matches:
        counting = "SELECT count(*) FROM words WHERE words MATCH ?"
        phrases = (f'"{term}"' for term in terms_of(question.replace("\0", " "))[-_MOST_TERMS:])
        counted = sorted((self._db.execute(counting, (phrase,)).fetchone()[0], phrase) for phrase in phrases)
        used: list[str] = []
        matches = 0
        for count, phrase in counted:
            if count and (not used or matches + count <= _MOST_MATCHES):
                used.append(phrase)
                matches += count
        scoring = "SELECT rowid, -bm25(words) FROM words WHERE words MATCH ? ORDER BY 2 DESC LIMIT ?"
        scores = dict(self._db.execute(scoring, (" OR ".join(used), _CANDIDATES))) if used else {}
        rarities = (math.log((self.size - count + 0.5) / (count + 0.5)) for count, _ in counted)
        return Matches(scores, sum(max(0, rarity) for rarity in rarities))

    # ---- Vectors, kept by the passage's text so that an edit leaves most of a file's in place ----

    def lacking_vectors(self, embedder: str) -> list[int]:
        query = """SELECT min(id) FROM passages WHERE NOT EXISTS
            (SELECT 1 FROM vectors WHERE digest = passages.digest AND embedder = ?)
            GROUP BY digest ORDER BY 1"""
        return [row[0] for row in self._db.execute(query, (embedder,))]

    def add_vectors(self, embedder: str, ids: Sequence[int], vectors: Sequence[bytes]) -> None:
        self._db.executemany(
            "INSERT OR REPLACE INTO vectors SELECT digest, ?, ? FROM passages WHERE id = ?",
            ((embedder, vector, id) for id, vector in zip(ids, vectors, strict=True)),
        )
        self._db.commit()

    def vectors(self, embedder: str) -> Iterable[tuple[int, bytes]]:
        query = (
            "SELECT id, vector FROM passages CROSS JOIN vectors USING (digest) WHERE embedder = ? ORDER BY id"
        )
        return self._db.execute(query, (embedder,))


def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
