"""The steps from a question to its passages: read the folders, index what is new, rank, and fit."""

import logging
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.jobs import as_failure
from radeonchat.documents.attachment import Attachment
from radeonchat.documents.prompt import Retrieval
from radeonchat.documents.search import places, ranking
from radeonchat.documents.search.folder_files import FolderFiles
from radeonchat.documents.search.index import Index
from radeonchat.documents.search.room import MOST_SOURCES, Room
from radeonchat.documents.search.work import Work
from radeonchat.inference import ModelRef, Request

log = logging.getLogger(__name__)


class Question:
    def __init__(
        self,
        work: Work,
        files: Sequence[Attachment],
        request: Request,
        context: int,
        embedder: ModelRef | None,
    ) -> None:
        self._work, self._files, self._embedder = work, files, embedder
        self._room = Room(work, files, request, context)
        self._asked = ranking.questions_in(request.messages)
        self._roots = [each.folder for each in files if each.folder]

    def look_up(self, chat: str) -> Retrieval:
        if not self._roots and self._room.holds_all(Retrieval()):
            return Retrieval()
        path = places.index_path(chat, self._files)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not chat:
                places.delete_oldest_without_chat(path)
            found = self._search(path, chat)
        except (OSError, sqlite3.Error) as error:
            log.warning("searching without a stored index: %s", error)
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                with suppress(OSError):
                    places.delete_file(path)
            found = self._search(None, chat)
        return replace(found, findings=tuple(dict.fromkeys(self._work.findings)))

    def _search(self, path: Path | None, chat: str) -> Retrieval:
        with closing(Index(path)) as index:
            folders = FolderFiles(self._work, index, repeats=not chat).read(self._roots)
            if folders and self._room.holds_all(whole := Retrieval(folders=folders)):
                return whole
            plan = self._room.divided()
            searched = (each for each in self._files if each in plan.searched)
            documents = [file for each in searched for file in folders.get(each.folder, (each,))]
            index.hold(documents, partial(self._work.report, "Indexing"))
            by_keywords = ranking.keyword_scores(index, self._asked)
            best = ranking.merged(by_keywords, self._meaning_scores(index, by_keywords))[:MOST_SOURCES]
            best = best or ranking.spread(index.ids(), MOST_SOURCES)
            return self._room.with_best(plan, [index.passage(id) for id in best])

    def _meaning_scores(self, index: Index, also: Iterable[int]) -> dict[int, float]:
        if not ((embedder := self._embedder) and self._asked and index.size):
            return {}
        from radeonchat.documents.search.meaning import Meanings  # NumPy is slow to load

        def embed(texts: Sequence[str]) -> Sequence[bytes]:
            return self._work.wait(
                self._work.inference.embed(embedder, texts, client="documents", truncate=True)
            ).rows

        try:
            meanings = Meanings(index, embedder, embed)
            meanings.embed_passages(partial(self._work.report, "Indexing by meaning"))
            return meanings.scores(self._asked, also)
        except (RadeonChatError, OSError) as error:
            reason = as_failure(error).finding
            title = f"The files were searched by keywords alone. {reason.title}"
            self._work.findings.append(Finding("keywords_only", title, reason.fix, "warning", reason.detail))
            return {}
