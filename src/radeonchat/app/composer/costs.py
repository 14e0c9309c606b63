"""What the message being written will cost in tokens, and whether its files fit."""

import threading
from collections.abc import Callable
from functools import partial

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.jobs import Job, start_job
from radeonchat.chat import ChatSession, Post
from radeonchat.documents import Attachment, room_for_files, tokens_of_excerpts
from radeonchat.inference import Image, Message, Request, Text

_SAMPLE_CHARACTERS = 200_000  # counting more would hold up the model's replies


class DraftCosts:
    """Belongs to the session's thread. One count runs at a time, so they never pile up before a reply."""

    def __init__(self, session: ChatSession, post: Post, on_change: Callable[[], None]) -> None:
        self._session, self._post, self._on_change = session, post, on_change
        self._counts: dict[str | Attachment, int] = {}
        self._counter: object = None
        self._counting = False
        self._typed = 0  # the last count of the text, which stands while it is edited
        self.is_loaded = False
        self.context: int | None = None

    def follow_model(self, context: int | None, *, is_loaded: bool) -> None:
        self.context, self.is_loaded = context, is_loaded
        if (counter := (self._session.model, is_loaded)) != self._counter:
            self._counter, self._counts = counter, {}
            self.count()

    def of(self, attachment: Attachment) -> int | None:
        return self._counts.get(attachment)

    def is_exact(self, attachment: Attachment) -> bool:
        return self.is_loaded and len(attachment.chosen_text) <= _SAMPLE_CHARACTERS

    @property
    def is_searched(self) -> bool:
        """Whether the files are more than fits. A folder is not counted beforehand, and usually is."""
        attachments = self._session.chat.draft.attachments
        room = room_for_files(self.context or 0, self._typed + self._sum(pictures=True))
        too_long = self._sum(pictures=False) > max(0, room)
        return self.context is not None and (too_long or any(each.folder for each in attachments))

    @property
    def tokens(self) -> int:
        excerpts = tokens_of_excerpts(self.context or 0)
        files = excerpts if self.is_searched else self._sum(pictures=False)
        return (self._typed if self._session.chat.draft.text else 0) + self._sum(pictures=True) + files

    def count(self) -> None:
        """Counts whatever has no count yet."""
        if self._counting:
            return
        draft = self._session.chat.draft
        items: list[str | Attachment] = [*(each for each in draft.attachments if not each.folder), draft.text]
        self._counts = {"": 0} | {item: self._counts[item] for item in items if item in self._counts}
        self._typed = self._counts.get(draft.text, self._typed)
        self._on_change()
        if (item := next((item for item in items if item not in self._counts), None)) is not None:
            self._counting, counted = True, partial(self._counted, self._counts, item)
            start_job(partial(self._measure, item)).add_done_callback(
                lambda job: self._post(partial(counted, job))
            )

    def _sum(self, *, pictures: bool) -> int:
        attachments = self._session.chat.draft.attachments
        return sum(self._counts.get(each, 0) for each in attachments if bool(each.blob) == pictures)

    def _counted(self, counts: dict[str | Attachment, int], item: str | Attachment, job: Job[int]) -> None:
        try:
            counts[item] = job.result()
        except (RadeonChatError, Cancelled):
            counts[item] = 0  # unknown: sending will say what is wrong
        self._counting = False
        self.count()

    def _measure(self, item: str | Attachment, _cancel: threading.Event) -> int:
        count = self._session.models().count
        if isinstance(item, Attachment) and item.blob:
            if not (data := self._session.history.blob(item.blob)):
                return 0
            plain, picture = (Text("?"),), Image(item.blob, item.media_type, data)
            without, with_it = (
                count(Request((Message("user", parts),))) for parts in (plain, (picture, *plain))
            )
            return with_it.result() - without.result()
        text = item if isinstance(item, str) else item.chosen_text
        sample = text[:_SAMPLE_CHARACTERS]
        return round(count(Request(prompt=sample)).result() * len(text) / max(1, len(sample)))
