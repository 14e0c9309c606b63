"""Decides, for one question, which files are sent whole and which passages stand for the others."""

import threading
from collections.abc import Callable, Sequence

from radeonchat.base.jobs import Job, start_job
from radeonchat.documents.attachment import Attachment
from radeonchat.documents.prompt import Retrieval
from radeonchat.documents.search.work import Indexing, Work
from radeonchat.inference import Inference, ModelRef, Request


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

    def run(cancelling: threading.Event) -> Retrieval:
        from radeonchat.documents.search.question import Question

        files = [each for each in attachments if each.text or each.folder]
        work = Work(inference, cancelling, on_progress)
        return Question(work, files, request, context, embedder).look_up(chat)

    return start_job(run)
