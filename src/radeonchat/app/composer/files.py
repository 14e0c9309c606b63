"""The files of the message being written: reading them, and changing how they are read."""

import threading
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.jobs import Job, start_job
from radeonchat.base.text import without_surrogates
from radeonchat.chat import Chat, ChatSession, Post
from radeonchat.documents import Attachment, Reader, Reading, limits, picture_reading


class Origin(Struct, frozen=True):
    """A document's file, and the way of reading it that the user chose."""

    path: Path
    encoding: str | None = None
    markup: bool = False

    def read(self, reader: Reader) -> Reading:
        return reader.read(self.path, self.encoding, markup=self.markup)


class Pending(Struct, eq=False):
    """A file that is waiting to be read, or being read."""

    chat: Chat
    name: str
    read: Callable[[Reader], Reading]
    origin: Origin | None = None
    replaces: Attachment | None = None
    cancelling: threading.Event = field(default_factory=threading.Event)


class DraftFiles:
    """Belongs to the session's thread, where `post` runs what it is given and `on_change` is called."""

    def __init__(self, session: ChatSession, post: Post, on_change: Callable[[], None]) -> None:
        self._session, self._post, self._on_change = session, post, on_change
        self._queue: list[Pending] = []  # read one by one, so that they keep their order
        self._origins: dict[int, Origin] = {}  # by `_key`. They are not stored, so a restart forgets them

    @property
    def pending(self) -> list[Pending]:
        """Those of the chat on show."""
        shown = self._session.chat.id
        return [each for each in self._queue if each.chat.id == shown and not each.cancelling.is_set()]

    def attach(self, paths: list[Path]) -> None:
        try:
            limits.check_count(len(paths) + len(self._attachments) + len(self.pending))
        except RadeonChatError as error:
            return self._session.history.report(error.finding)
        sees = bool((model := self._session.model) and "vision" in model.capabilities)
        for path in paths:
            self._enqueue(path.name, partial(Reader.read, path=path, scans_as_pictures=sees), Origin(path))

    def attach_text(self, text: str) -> None:
        def read(_reader: Reader) -> Reading:
            limits.check_length("The pasted text", len(text))
            return Reading((Attachment("Pasted text", without_surrogates(text)),))

        self._enqueue("Pasted text", read)

    def attach_picture(self, encode: Callable[[], bytes]) -> None:
        """`encode` is called on another thread."""
        self._enqueue("Pasted picture", lambda _reader: picture_reading(encode(), "Pasted picture"))

    def remove(self, item: Attachment | Pending) -> None:
        if isinstance(item, Pending):
            item.cancelling.set()
            self._on_change()
        else:
            self._replace(item, ())

    def choose_pages(self, attachment: Attachment, pages: tuple[int, int]) -> None:
        chosen = replace(attachment, page_range=None if pages == (1, attachment.pages) else pages)
        self._replace(attachment, (chosen,))

    def origin_of(self, attachment: Attachment) -> Origin | None:
        return self._origins.get(_key(attachment))

    def read_again(self, attachment: Attachment, origin: Origin) -> None:
        """The new reading takes its place once it has worked."""
        self._enqueue(attachment.name, origin.read, origin, attachment)

    def turn_into_pictures(self, attachment: Attachment, pages: tuple[int, int]) -> None:
        if origin := self.origin_of(attachment):
            self._enqueue(
                attachment.name, lambda reader: reader.pages_as_pictures(origin.path, pages), None, attachment
            )

    @property
    def _attachments(self) -> tuple[Attachment, ...]:
        return self._session.chat.draft.attachments

    def _replace(self, old: Attachment, new: tuple[Attachment, ...]) -> None:
        kept = dict.fromkeys(each for item in self._attachments for each in (new if item == old else (item,)))
        self._session.set_draft(replace(self._session.chat.draft, attachments=tuple(kept)))
        self._on_change()

    def _enqueue(
        self,
        name: str,
        read: Callable[[Reader], Reading],
        origin: Origin | None = None,
        replaces: Attachment | None = None,
    ) -> None:
        self._queue.append(Pending(self._session.chat, without_surrogates(name), read, origin, replaces))
        if len(self._queue) == 1:
            self._start(self._queue[0])
        self._on_change()

    def _start(self, pending: Pending) -> None:
        def work(_cancel: threading.Event) -> Reading:
            with closing(Reader(pending.cancelling)) as reader:
                return pending.read(reader)

        start_job(work).add_done_callback(lambda job: self._post(partial(self._finish, job)))

    def _finish(self, job: Job[Reading]) -> None:
        pending = self._queue.pop(0)
        if self._queue:
            self._start(self._queue[0])
        if not pending.cancelling.is_set():
            try:
                self._take(pending, job.result())
            except RadeonChatError as error:
                self._session.history.report(error.finding)
        self._on_change()

    def _take(self, pending: Pending, reading: Reading) -> None:
        if pending.chat.id == self._session.chat.id:
            others = [each for each in self._attachments if each != pending.replaces]
            limits.check_attachments([*others, *reading.attachments])
            if pending.replaces:
                self._replace(pending.replaces, ())
        for attachment in reading.attachments:
            images = [image for image in reading.images if image.sha256 == attachment.blob]
            self._session.attach(pending.chat, attachment, images)
            if pending.origin and attachment.text:
                self._origins[_key(attachment)] = pending.origin


def _key(attachment: Attachment) -> int:
    return hash((attachment.name, attachment.text))
