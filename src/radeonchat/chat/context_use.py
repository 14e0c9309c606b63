"""How much of the context a chat fills."""

import threading
from collections.abc import Sequence

from radeonchat.chat.branches import latest_reply
from radeonchat.chat.messages import ChatMessage
from radeonchat.chat.turns.events import Prepared
from radeonchat.chat.turns.materials import Materials
from radeonchat.documents import Retrieval
from radeonchat.tools import Tool, by_call_name


def needs_recount(path: Sequence[ChatMessage], context: int) -> bool:
    """The latest reply could not see everything, but the context has grown since."""
    latest = latest_reply(path)
    return latest is not None and bool(latest.left_out) and context > latest.context


def recount(
    materials: Materials, path: Sequence[ChatMessage], tools: Sequence[Tool], _cancel: threading.Event
) -> int:
    """The tokens of the whole branch. Waits for the disk and the model."""
    if materials.sees:
        materials.load_pictures(path)
    latest = latest_reply(path)
    retrieval = Retrieval()
    if latest and latest.sources:  # its files would be searched again
        files = frozenset(each for message in path for each in message.attachments if not each.blob)
        retrieval = Retrieval(files, sources=latest.sources)
    request, _ = materials.request_for(path, Prepared(tools=by_call_name(tools)), retrieval)
    return materials.models.count(request).result()


def leaves_room_to_reply(tokens: int, context: int) -> bool:
    return tokens <= context - min(1024, context // 4)
