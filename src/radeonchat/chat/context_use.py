"""How much of the context a chat fills."""

import threading
from collections.abc import Sequence

from msgspec.structs import replace

from radeonchat.chat.branches import latest_reply
from radeonchat.chat.messages import ChatMessage
from radeonchat.chat.turns.events import Prepared
from radeonchat.chat.turns.materials import Materials, Models
from radeonchat.documents import Retrieval
from radeonchat.inference import Message, Request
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


def tool_cost(models: Models, tools: Sequence[Tool]) -> int:
    """The tokens that offering these tools adds to a prompt. Waits for the model."""
    plain = Request((Message.of("user", "Hi"),), models.selected_model)
    definitions = tuple(tool.definition(name) for name, tool in by_call_name(tools).items())
    return models.count(replace(plain, tools=definitions)).result() - models.count(plain).result()
