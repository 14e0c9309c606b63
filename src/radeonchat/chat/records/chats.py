"""What is kept about a conversation apart from its messages."""

import time
from collections.abc import Iterable
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.text import without_surrogates
from radeonchat.chat.records.messages import new_id
from radeonchat.chat.records.presets import Options
from radeonchat.documents.attachment import Attachment

MAX_TITLE = 200
_AUTOMATIC_TITLE = 60


class Draft(Struct, frozen=True, omit_defaults=True):
    text: str = ""
    attachments: tuple[Attachment, ...] = ()

    @property
    def empty(self) -> bool:
        return not self.attachments and not self.text.strip()

    def followed_by(self, other: "Draft") -> "Draft":
        return Draft("\n\n".join(filter(None, (self.text, other.text))), self.attachments + other.attachments)

    def without(self, sent: "Draft") -> "Draft":
        """What has been added since `sent` was the draft."""
        attachments = tuple(each for each in self.attachments if each not in sent.attachments)
        return Draft(self.text.removeprefix(sent.text), attachments)


class Chat(Struct, frozen=True, omit_defaults=True):
    id: str
    title: str = ""  # empty until the first message
    pinned: bool = False
    folder: str = ""
    updated: float = 0.0
    leaf: str | None = None  # the last message of the branch on show
    draft: Draft = Draft()
    queued: Draft = Draft()  # it is sent when the reply has ended
    options: Options = Options()
    deleted: bool = False  # it can still be brought back

    @property
    def name(self) -> str:
        return self.title or title_for(self.draft) or "New chat"

    @property
    def blank(self) -> bool:
        """Nothing in it is worth keeping."""
        return self.leaf is None and self.draft.empty and not self.title

    def unqueued(self) -> Self:
        return replace(self, draft=self.queued.followed_by(self.draft), queued=Draft())


def in_order(chats: Iterable[Chat]) -> list[Chat]:
    """Pinned ones first, then the latest. Deleted ones are left out."""
    return sorted((chat for chat in chats if not chat.deleted), key=lambda c: (not c.pinned, -c.updated))


def as_name(text: str) -> str:
    """One line, for a title, a folder or a preset."""
    return " ".join(without_surrogates(text).split())[:MAX_TITLE]


def new_chat(options: Options) -> Chat:
    return Chat(new_id(), updated=time.time(), options=options)


def title_for(draft: Draft) -> str:
    """The opening words, or else the name of the first attachment."""
    lines = (line.strip().lstrip("#>*- ") for line in draft.text.lstrip()[:2000].splitlines())
    first = next((line for line in lines if line and not line.startswith("```")), "")
    title = " ".join(first.split()) or (draft.attachments[0].name if draft.attachments else "")
    if len(title) <= _AUTOMATIC_TITLE:
        return title
    cut = title.rfind(" ", _AUTOMATIC_TITLE // 2, _AUTOMATIC_TITLE)
    return title[: cut if cut > 0 else _AUTOMATIC_TITLE].rstrip(",;:") + "…"
