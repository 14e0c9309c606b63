"""The reader process: takes orders until its input ends."""

import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec
import psutil

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment, Reading
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.package import Package
from radeonchat.documents.formats.protocol import Answer, Order
from radeonchat.documents.kinds import not_text

_DEEPEST_NESTING = 20_000  # a page that never closes its tags nests them all


def serve_orders() -> int:
    def send(answer: Answer) -> None:
        channel.write(msgspec.json.encode(answer) + b"\n")
        channel.flush()

    channel, sys.stdout = sys.stdout.buffer, sys.stderr
    threading.Thread(target=_end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    sys.setrecursionlimit(_DEEPEST_NESTING)
    for line in sys.stdin.buffer:
        try:
            send(Answer(read(msgspec.json.decode(line, type=Order), lambda: send(Answer()))))
        except RadeonChatError as error:
            send(Answer(refusal=error.finding))
    return 0


def read(order: Order, on_measured: Callable[[], None]) -> Reading:
    try:
        return _read(order, Path(os.fsdecode(order.path)), on_measured)
    except RadeonChatError:
        raise
    except MemoryError as error:
        raise limits.too_large(order.name, "it unpacks to more than the memory holds") from error
    except Exception as error:  # parsers raise nearly any type on a broken file
        title = f"{order.name} is damaged, or is not the kind of document that its name says."
        raise failure(
            "attachment_unreadable", title, "Download or export it again.", detail=repr(error)
        ) from error


def _read(order: Order, path: Path, on_measured: Callable[[], None]) -> Reading:
    out = Output(order.name)
    if order.task == "pages as pictures":
        from radeonchat.documents.formats.pdf.reader import draw_pages

        pages = dict(draw_pages(path, order.name, order.pages, on_measured))
        named = (
            Attachment(f"{order.name}, page {n}", "", page.sha256, page.media_type)
            for n, page in pages.items()
        )
        return Reading(tuple(named), tuple(pages.values()))
    if order.task == "pdf":
        from radeonchat.documents.formats.pdf.reader import read_pdf

        read_pdf(path, out, on_measured)
    elif order.task == "html":
        from radeonchat.documents.formats.web.reader import read_page

        out.note("It is read as a page, without its markup, scripts and styles.")
        read_page(path.read_bytes(), out, order.encoding)
    else:
        with closing(Package(path, order.name)) as package:
            _read_package(package, path, out)
    return Reading((out.attachment(),))


def _read_package(package: Package, path: Path, out: Output) -> None:
    main = next(iter(package.related("", "officeDocument")), "")
    if "meta-inf/container.xml" in package.parts:
        from radeonchat.documents.formats.web.reader import read_book

        read_book(package, out)
    elif main.startswith("xl/") and main.endswith(".xml"):
        from radeonchat.documents.formats.office.sheets import read_sheets

        read_sheets(package, main, path, out)
    elif main.startswith("ppt/"):
        from radeonchat.documents.formats.office.slides import read_slides

        read_slides(package, main, out)
    elif main.endswith(".xml") and not main.startswith("visio/"):
        from radeonchat.documents.formats.office.word import read_word

        read_word(package, main, out)
    else:
        raise not_text(out.name)


def _end_with_parent() -> None:
    try:
        psutil.Process(os.getppid()).wait()
    finally:
        os._exit(1)
