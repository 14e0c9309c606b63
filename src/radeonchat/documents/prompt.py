"""How attachments stand in a prompt."""

import re
from collections.abc import Iterable, Iterator

from msgspec import Struct

from radeonchat.base.findings import Finding
from radeonchat.documents.attachment import Attachment, Source


class Retrieval(Struct, frozen=True):
    """What the model is given of a chat's files, for one question."""

    searched: frozenset[Attachment] = frozenset()  # those that are too long to send whole
    folders: dict[str, tuple[Attachment, ...]] = {}  # by path: the files of each folder that is sent whole
    sources: tuple[Source, ...] = ()  # best first
    findings: tuple[Finding, ...] = ()


def with_attachments(
    text: str, attachments: Iterable[Attachment], retrieval: Retrieval | None = None, *, last: bool = False
) -> str:
    """The files come first, so that editing the question leaves them in the prompt cache.

    Excerpts go with the `last` question alone. Pictures are not text, and are left to the caller.
    """
    retrieval = retrieval or Retrieval()
    excerpts = map(excerpt, retrieval.sources if last else ())
    return "\n\n".join(filter(None, [*_files(attachments, retrieval), *excerpts, text]))


def excerpt(source: Source) -> str:
    return _quoted(f"Excerpt from {source.place}", source.text)


def _files(attachments: Iterable[Attachment], retrieval: Retrieval) -> Iterator[str]:
    searched = []
    for attachment in attachments:
        if attachment in retrieval.searched:
            searched.append(" ".join(attachment.name.split()))
        elif attachment.folder:
            yield from _files(retrieval.folders.get(attachment.folder, ()), Retrieval())
        elif attachment.text:
            pages = " (pages {} to {})".format(*attachment.page_range) if attachment.page_range else ""
            yield _quoted(f"Attached file: {attachment.name}{pages}", attachment.chosen_text)
    if searched:
        more = f" and {len(searched) - 3} more" if len(searched) > 3 else ""
        yield f"Attached, but shown only in excerpts: {', '.join(searched[:3])}{more}"


def _quoted(heading: str, text: str) -> str:
    # A fence longer than any inside, so that no file can seem to end early.
    fence = "`" * (1 + max(map(len, re.findall("``+", text)), default=2))
    return f"{' '.join(heading.split())}\n{fence}\n{text}\n{fence}"
