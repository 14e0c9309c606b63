"""How much of the context a chat and its tools fill."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from radeonchat.base.findings import Cancelled, RadeonChatError
from radeonchat.base.jobs import Job, start_job
from radeonchat.chat import notices
from radeonchat.chat.conversation import Conversation, Surroundings
from radeonchat.chat.links import Change, Models
from radeonchat.chat.records.branches import latest_reply
from radeonchat.chat.records.messages import ChatMessage
from radeonchat.chat.turns.events import Prepared
from radeonchat.documents import Retrieval
from radeonchat.inference import Message, Request
from radeonchat.inference.reasoning import prompt_limit
from radeonchat.tools import Tool, by_call_name

if TYPE_CHECKING:
    from radeonchat.chat.turns.materials import Materials


class Recount:
    """Finds out whether a branch that had outgrown the context fits again, now that the context is larger."""

    def __init__(self, around: Surroundings, context: int = 0) -> None:
        self._around, self.context = around, context
        self._tokens: dict[tuple[str, ChatMessage], int] = {}  # by chat and last message

    def whole_tokens(self, conversation: Conversation) -> int:
        """Those of the branch on show, if it was trimmed and now fits. Otherwise 0."""
        if not self._tokens or conversation.runner or not (leaf := conversation.tree.leaf):
            return 0
        return self._tokens.get((conversation.chat.id, conversation.tree[leaf]), 0)

    def start(self, conversation: Conversation) -> None:
        """The conversation announces it if the branch fits."""
        path = conversation.tree.path()
        latest = latest_reply(path)
        if conversation.runner or not (latest and latest.left_out and latest.context < self.context):
            return

        def counted(job: Job[int]) -> None:
            with suppress(Cancelled, RadeonChatError):
                if job.result() <= _limit(materials.request, self.context):
                    self._tokens[conversation.chat.id, path[-1]] = job.result()
                    conversation.drop_notices(notices.TRIMMED)
                    conversation.announce(Change.MESSAGES | Change.FINDINGS)

        tools = [tool for tool in self._around.toolbox.tools if tool.id in conversation.chat.options.tools]
        with suppress(RadeonChatError):
            materials = conversation.materials()
            counting = start_job(partial(_count, materials, path, tools))
            counting.add_done_callback(lambda job: self._around.post(partial(counted, job)))


def _limit(request: Request, context: int) -> int:
    reasons = bool(request.model and request.model.reasoning.reasons) and request.thinking is not False
    return prompt_limit(context, request.max_tokens, reasons=reasons)


def _count(
    materials: Materials, path: Sequence[ChatMessage], tools: Sequence[Tool], _cancel: threading.Event
) -> int:
    if materials.sees:
        materials.load_pictures(path)
    latest = latest_reply(path)
    retrieval = Retrieval()
    if latest and latest.sources:  # its files would be searched again
        files = frozenset(each for message in path for each in message.attachments if not each.blob)
        retrieval = Retrieval(files, sources=latest.sources)
    request, _ = materials.request_for(path, Prepared(tools=by_call_name(tools)), retrieval)
    return materials.models.count(request).result()


def tool_cost(models: Models, tools: Sequence[Tool]) -> int:
    """The tokens that offering these tools adds to a prompt. Waits for the model."""
    plain = Request((Message.of("user", "Hi"),), models.selected_model)
    definitions = tuple(tool.definition(name) for name, tool in by_call_name(tools).items())
    return models.count(replace(plain, tools=definitions)).result() - models.count(plain).result()
