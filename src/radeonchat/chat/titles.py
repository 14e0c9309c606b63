"""Having the model name a chat."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import msgspec
from msgspec import Struct

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.jobs import Job
from radeonchat.chat.history import History
from radeonchat.chat.links import Models, Post
from radeonchat.chat.records.chats import as_name
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.inference import Message, ModelRef, Reply, Request, Sampling

_LONGEST = 60
_EXCERPT = 400
_SCHEMA = {
    "type": "object",
    "properties": {"title": {"type": "string", "maxLength": _LONGEST}},
    "required": ["title"],
    "additionalProperties": False,
}


class _Answer(Struct):
    title: str


class Naming:
    """Replaces a new chat's opening words as its title, unless the user has named it meanwhile."""

    def __init__(self, chat_id: str, history: History, post: Post) -> None:
        self._chat_id, self._history, self._post = chat_id, history, post
        self._job: Job[Reply] | None = None
        self.provisional: str | None = None  # the title to replace

    def ask(self, models: Models, path: Sequence[ChatMessage]) -> None:
        if self._is_wanted() and (model := models.selected_model):
            self._job = models.complete(_request(path[0], path[-1], model), client="titles")
            self._job.add_done_callback(lambda job: self._post(partial(self._answered, job)))

    def give_way(self) -> None:
        """The user's own request comes first. The title is asked for again after it."""
        if self._job and not self._job.done():
            self._job.cancel()

    def _is_wanted(self) -> bool:
        return (chat := self._history.get(self._chat_id)) is not None and chat.title == self.provisional

    def _answered(self, job: Job[Reply]) -> None:
        if job.cancelling.is_set():
            return
        with suppress(Cancelled, RadeonChatError):
            if self._is_wanted():
                self._history.rename(self._chat_id, _title_in(job.result()))
        self.provisional = None


def _request(question: ChatMessage, reply: ChatMessage, model: ModelRef) -> Request:
    """It is short and has no cache key, so the chat's own prompt cache is kept."""
    asked = " ".join([*(attachment.name for attachment in question.attachments), question.text])
    prompt = (
        f"Question: {asked[:_EXCERPT]}\n\nAnswer: {reply.text[:_EXCERPT]}\n\n"
        'Give this conversation a title of two to six words, in its own language, as JSON: {"title": "..."}'
    )
    controls = model.reasoning
    return Request(
        (Message.of("user", prompt),),
        model,
        sampling=Sampling(temperature=0.2),
        max_tokens=256 if controls.reasons and not controls.has_switch else 48,
        thinking=False if controls.has_switch else None,
        reasoning_effort="minimal" if controls.has_levels and not controls.has_switch else None,
        overflow="refuse",
        json_schema=_SCHEMA,
    )


def _title_in(reply: Reply) -> str:
    """Empty if the model gave none worth having."""
    try:
        title = as_name(msgspec.json.decode(reply.text, type=_Answer).title).strip("\"'“”*#. ")
    except msgspec.DecodeError:
        return ""
    return title if any(map(str.isalpha, title)) and len(title) < _LONGEST and title.isprintable() else ""
