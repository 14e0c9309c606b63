"""Decides, for one question, which files are sent whole and which passages stand for the others."""

import logging
import sqlite3
import threading
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.digest import digest
from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Cancelled, Finding, RadeonChatError
from radeonchat.base.jobs import Job, as_failure
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment, Source
from radeonchat.documents.folder import list_folder, some_of
from radeonchat.documents.prompt import Retrieval, with_attachments
from radeonchat.documents.reading import Reader
from radeonchat.documents.search import places, ranking
from radeonchat.documents.search.index import Index
from radeonchat.documents.search.passages import PASSAGE_BYTES
from radeonchat.inference import Inference, Message, ModelRef, Request

T = TypeVar("T")
log = logging.getLogger(__name__)

MOST_SOURCES = 10
_EXCERPTS_SHARE = 3 / 4
_MOST_CHARACTERS_PER_TOKEN = 16  # a text that is longer than this allows is not even counted


class Indexing(Struct, frozen=True):
    label: str
    fraction: float


def room_for_files(context: int, other_tokens: int) -> int:
    """Files are sent whole while they take no more tokens than this, which leaves some for the reply."""
    return context - other_tokens - min(512, context // 8)


def tokens_of_excerpts(context: int) -> int:
    """About what the passages for one question take."""
    return round(min(MOST_SOURCES * PASSAGE_BYTES / 4, room_for_files(context, 0) * _EXCERPTS_SHARE))


def retrieve(
    attachments: Sequence[Attachment],
    request: Request,
    context: int,
    inference: Inference,
    *,
    embedder: ModelRef | None = None,
    chat: str = "",
    on_progress: Callable[[Indexing], None] | None = None,
) -> Job[Retrieval]:
    """Returns at once. `request` is the conversation without the text of the `attachments`."""
    job: Job[Retrieval] = Job()
    search = _Search(job, attachments, request, context, inference, embedder, on_progress)
    work = partial(job.run, lambda _cancelling: search.run(chat))
    threading.Thread(target=work, name="retrieval", daemon=True).start()
    return job


class _Search:
    def __init__(
        self,
        job: Job[Retrieval],
        attachments: Sequence[Attachment],
        request: Request,
        context: int,
        inference: Inference,
        embedder: ModelRef | None,
        on_progress: Callable[[Indexing], None] | None,
    ) -> None:
        self._attachments = [item for item in attachments if item.text or item.folder]
        self._job, self._request, self._context = job, request, context
        self._inference, self._embedder, self._on_progress = inference, embedder, on_progress
        self._findings: dict[Finding, None] = {}
        self._awaited: Callable[[], None] = lambda: None
        job.on_cancel(lambda: self._awaited())

    def run(self, chat: str) -> Retrieval:
        if not any(item.folder for item in self._attachments) and self._fits(Retrieval()):
            return Retrieval()
        path = places.index_path(chat, self._attachments)
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not chat:
                places.delete_oldest_without_chat(path)
            return self._search(path)
        except (OSError, sqlite3.Error) as error:
            log.warning("searching without a stored index: %s", error)
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                places.delete_file(path)
            return self._search(None)

    def _search(self, path: Path | None) -> Retrieval:
        with closing(Index(path)) as index:
            folders = self._read_folders(index)
            if folders and self._fits(Retrieval(folders=folders)):
                return Retrieval(folders=folders, findings=tuple(self._findings))
            plan = self._divide(folders)
            searched = (item for item in self._attachments if item in plan.searched)
            documents = [file for item in searched for file in folders.get(item.folder, (item,))]
            index.hold(documents, partial(self._report, "Indexing"))
            sources = self._those_that_fit(plan, [index.passage(id) for id in self._ranked(index)])
        return replace(plan, sources=sources, findings=tuple(self._findings))

    # ---- What fits ----

    def _tokens(self, files: str) -> int:
        """Of these files, the system prompt and the question. Older turns can leave; these cannot."""
        messages = self._request.messages
        last = max((index for index, message in enumerate(messages) if message.role == "user"), default=0)
        system = tuple(message for message in messages[:last] if message.role == "system")
        asked = messages[last] if messages else Message.of("user", "")
        asked = replace(asked, parts=Message.of("user", files).parts + asked.parts)
        request = replace(self._request, messages=(*system, asked), continue_last=False)
        return self._wait(self._inference.count(request))

    def _fits(self, plan: Retrieval, share: float = 1) -> bool:
        room = room_for_files(self._context, 0) * share
        files = with_attachments("", self._attachments, plan, last=True)
        return len(files) <= room * _MOST_CHARACTERS_PER_TOKEN and self._tokens(f"{files}\n\n") <= room

    def _divide(self, folders: dict[str, tuple[Attachment, ...]]) -> Retrieval:
        """Short files stay whole beside a long one, in up to a third of the context."""
        documents = {item: len(item.chosen_text) for item in self._attachments if item.text}
        by_length = sorted(documents, key=documents.__getitem__)

        def plan(whole: int) -> Retrieval:
            return Retrieval(frozenset(self._attachments) - frozenset(by_length[:whole]))

        counts = range(1, len(by_length) + bool(folders))
        return plan(bisect_left(counts, True, key=lambda whole: not self._fits(plan(whole), 1 / 3)))

    def _those_that_fit(self, plan: Retrieval, found: list[Source]) -> tuple[Source, ...]:
        """A third of the context stays free for the conversation and the reply, if it can."""

        def with_best(count: int) -> Retrieval:
            return replace(plan, sources=tuple(found[:count]))

        counts = range(1, len(found) + 1)
        count = bisect_left(counts, True, key=lambda count: not self._fits(with_best(count), _EXCERPTS_SHARE))
        if found and not count and not self._fits(with_best(1)):
            title = "The context is too small for the question and even one passage of the files."
            fix = "Make the context larger, or shorten the question."
            raise RadeonChatError(Finding("prompt_too_long", title, fix, action="grow_context"))
        return tuple(found[: count or 1])

    # ---- Folders ----

    def _read_folders(self, index: Index) -> dict[str, tuple[Attachment, ...]]:
        stamps: set[str] = set()
        roots = dict.fromkeys(item.folder for item in self._attachments if item.folder)
        with closing(Reader(self._job.cancelling)) as reader:
            folders = {root: self._read_folder(Path(root), reader, index, stamps) for root in roots}
        index.keep_files(stamps)
        return folders

    def _read_folder(
        self, root: Path, reader: Reader, index: Index, stamps: set[str]
    ) -> tuple[Attachment, ...]:
        try:
            paths = list_folder(root.resolve()).files
        except OSError as error:
            self._findings[replace(describe_os_error(error, root), severity="warning")] = None
            return ()
        files, characters = [], 0
        for done, (name, path) in enumerate(paths.items()):
            self._report(f"Reading {root.name}", done / len(paths))
            stamps.add(stamp := _stamp(name, path))
            files.append(index.file(stamp, partial(_read_in_folder, reader, name, path)))
            if (characters := characters + len(files[-1].text)) > limits.MAX_FOLDER_CHARACTERS:
                raise limits.too_large(root.name, f"it has over {limits.MAX_FOLDER_CHARACTERS:,} characters")
        for cause, what, concerned in (
            ("files_skipped", "could not be read", [file for file in files if file.notes and not file.text]),
            (
                "attachment_incomplete",
                "were read in part",
                [file for file in files if file.notes and file.text],
            ),
            ("encoding_guessed", "have a guessed encoding", [file for file in files if file.encoding]),
        ):
            if concerned:
                title = f"These files {what}: {some_of([file.name for file in concerned])}."
                lines = (f"{file.name}: {' '.join(file.notes) or file.encoding}" for file in concerned[:200])
                self._findings[Finding(cause, title, severity="info", detail="\n".join(lines))] = None
        return tuple(file for file in files if file.text)

    # ---- Ranking ----

    def _ranked(self, index: Index) -> list[int]:
        questions = ranking.questions_in(self._request.messages)
        by_keywords = ranking.keyword_scores(index, questions)
        best = ranking.merged(by_keywords, self._meaning_scores(index, questions, by_keywords))
        return best[:MOST_SOURCES] or ranking.spread(index.ids(), MOST_SOURCES)

    def _meaning_scores(
        self, index: Index, questions: ranking.Questions, also: Iterable[int]
    ) -> dict[int, float]:
        if not ((embedder := self._embedder) and questions and index.size):
            return {}
        from radeonchat.documents.search.meaning import Meanings

        def embed(texts: Sequence[str]) -> Sequence[bytes]:
            return self._wait(self._inference.embed(embedder, texts, client="documents", truncate=True)).rows

        try:
            meanings = Meanings(index, embedder, embed)
            meanings.embed_passages(partial(self._report, "Indexing by meaning"))
            return meanings.scores(questions, also)
        except (RadeonChatError, OSError) as error:
            reason = as_failure(error).finding
            title = f"The files were searched by keywords alone. {reason.title}"
            self._findings[Finding("keywords_only", title, reason.fix, "warning", reason.detail)] = None
            return {}

    # ---- Waiting and stopping ----

    def _report(self, label: str, fraction: float) -> None:
        if self._job.cancelling.is_set():
            raise Cancelled
        if self._on_progress:
            self._on_progress(Indexing(label, fraction))

    def _wait(self, job: Job[T]) -> T:
        self._awaited = job.cancel
        if self._job.cancelling.is_set():
            job.cancel()
        return job.result()


def _stamp(name: str, path: Path) -> str:
    try:
        status = path.stat()
    except OSError:
        return digest(name, path)
    return digest(name, path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _read_in_folder(reader: Reader, name: str, path: Path) -> Attachment:
    """A file that is refused has no text, and the reason as its note."""
    try:
        return replace(reader.read(path).attachments[0], name=name)
    except RadeonChatError as error:
        return Attachment(name, "", notes=() if error.finding.cause == "attachment_empty" else (str(error),))
