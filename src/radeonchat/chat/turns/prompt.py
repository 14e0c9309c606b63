"""A branch of a chat as the messages that a model is given."""

from collections.abc import Iterator, Mapping, Sequence

from radeonchat.chat.records.messages import INTERRUPTED, ChatMessage
from radeonchat.documents import Retrieval, with_attachments
from radeonchat.inference import Image, Message, Part, Text


def prompt_messages(
    path: Sequence[ChatMessage], pictures: Mapping[str, bytes], retrieval: Retrieval | None
) -> Iterator[tuple[int, Message]]:
    """Each with its place in `path`. With no `retrieval`, the text of files is left out.

    A reply without a word is skipped, and every call has exactly one result, whatever was stored or imported.
    """
    last_question = max((place for place, message in enumerate(path) if message.role == "user"), default=0)
    for place, message in enumerate(path):
        if message.role == "tool" or message.empty:
            continue
        text = message.text
        if retrieval is not None and message.role == "user":
            text = with_attachments(text, message.attachments, retrieval, last=place == last_question)
        parts, pinned = _parts(message, text, pictures), bool(message.attachments)
        yield place, Message(message.role, parts, message.reasoning, message.tool_calls, pinned=pinned)
        at = place
        for call in message.tool_calls:
            if at + 1 < len(path) and (path[at + 1].role, path[at + 1].tool_call_id) == ("tool", call.id):
                at += 1
                yield at, Message("tool", _parts(path[at], path[at].text, pictures), tool_call_id=call.id)
            else:
                yield at, Message.of("tool", INTERRUPTED, tool_call_id=call.id)


def _parts(message: ChatMessage, text: str, pictures: Mapping[str, bytes]) -> tuple[Part, ...]:
    """A picture whose bytes are not given is named, so that the model does not make up what it shows."""
    attached = [attachment for attachment in message.attachments if attachment.blob]
    images = [
        Image(each.blob, each.media_type, pictures[each.blob]) for each in attached if each.blob in pictures
    ]
    unseen = [
        f"[A picture that you cannot see: {each.name}]" for each in attached if each.blob not in pictures
    ]
    text = "\n".join(filter(None, [*unseen, text]))
    return (*images, Text(text)) if text else tuple(images)
