"""Processor time and memory: of reading a PDF, of indexing, and of one search. Each at two sizes."""

import multiprocessing
import resource
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pypdfium2
from quality import labelled

from radeonchat.documents import Attachment, read_attachment
from radeonchat.documents.search import ranking
from radeonchat.documents.search.index import Index
from radeonchat.documents.search.meaning import Meanings
from radeonchat.inference import Message, ModelRef

DIMENSIONS = 1024  # as the embedder that the app offers
FIRST_PAGE = 40  # after the table of contents


def used() -> tuple[float, float, float]:
    """Seconds of this process and its children, and the peak MiB of each."""
    own, children = (resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return (
        sum(each.ru_utime + each.ru_stime for each in (own, children)),
        own.ru_maxrss / 1024,
        children.ru_maxrss / 1024,
    )


def read_and_search(pdf: Path) -> None:
    before, started = used()[0], time.perf_counter()
    document = read_attachment(pdf)
    with closing(Index(pdf.with_suffix(".sqlite"))) as index:
        index.hold([document], lambda _: None)
        assert index.matches("How are strings split?").scores
    seconds, own, reader = used()
    print(
        f"{document.pages} pages, {len(document.text):,} characters:",
        f"searchable after {seconds - before:.1f} s ({time.perf_counter() - started:.1f} s on the clock);",
        f"{own:.0f} MiB, reader {reader:.0f} MiB",
    )
    pdf.with_suffix(".txt").write_text(document.text, encoding="utf-8")


def index_and_search(text_file: Path, copies: int) -> None:
    """The text is repeated, which keeps the share of passages that have each word. The vectors are random."""
    text, draw = text_file.read_text(encoding="utf-8"), np.random.default_rng(0)
    documents = [Attachment(f"{copy}.txt", text) for copy in range(copies)]

    def embed(texts):
        return [row.tobytes() for row in draw.random((len(texts), DIMENSIONS), np.float32)]

    with closing(Index(text_file.with_name(f"{copies}.sqlite"))) as index:
        started = time.process_time()
        index.hold(documents, lambda _: None)
        indexing = time.process_time() - started
        meanings = Meanings(index, ModelRef(text_file, "random"), embed)
        meanings.embed_passages(lambda _: None)
        questions, times = [question for _, question, _ in labelled("test")], []
        for earlier, question in zip(
            ["Hello", *questions], ["Hello", *questions[1:], questions[0]], strict=True
        ):
            started = time.process_time()
            asked = ranking.questions_in([Message.of("user", earlier), Message.of("user", question)])
            keywords = ranking.keyword_scores(index, asked)
            best = ranking.merged(keywords, meanings.scores(asked, keywords))[:10]
            assert [index.passage(id) for id in best]
            times.append(1000 * (time.process_time() - started))
        print(
            f"{index.size:,} passages: indexed in {indexing:.1f} s; a follow-up question takes a median of",
            f"{statistics.median(times[1:]):.0f} ms, at worst {max(times[1:]):.0f};",
            f"the first, which loads the vectors, {times[0]:.0f} ms; {used()[1]:.0f} MiB",
        )


def apart(work, *arguments) -> None:
    """In a new process, so that the peak of memory is its own."""
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    process.join()


def cut(manual: Path, pages: int, target: Path) -> None:
    part = pypdfium2.PdfDocument.new()
    part.import_pages(pypdfium2.PdfDocument(manual), list(range(FIRST_PAGE, FIRST_PAGE + pages)))
    part.save(target)


def measure(manual: Path, scratch: Path) -> None:
    for pages in (50, 500):
        apart(cut, manual, pages, scratch / f"{pages}.pdf")
        apart(read_and_search, scratch / f"{pages}.pdf")
    for copies in (4, 40):
        apart(index_and_search, scratch / "500.txt", copies)
