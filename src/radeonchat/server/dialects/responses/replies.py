"""A response and its events."""

import time
from itertools import count
from typing import Any

from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.inference import Delta, Reply, ReplyEvent, Request
from radeonchat.server.dialects.blocks import Block, Blocks, Step
from radeonchat.server.dialects.dialect import FindModel, Note
from radeonchat.server.dialects.openai.errors import error_fields, openai_error
from radeonchat.server.dialects.parameters import read_fields
from radeonchat.server.dialects.responses.requests import Parameters, request_from
from radeonchat.server.dialects.responses.tools import CUSTOM_ARGUMENT, Toolbox
from radeonchat.server.dialects.wire import (
    EVENT_STREAM,
    Json,
    arguments_object,
    encoded,
    logprob_entries,
    named_event,
    new_id,
)
from radeonchat.server.http.bodies import parse_object

_ITEM_PREFIXES = {"reasoning": "rs", "text": "msg", "call": "fc"}
_TEXT_EVENTS = {"reasoning": "reasoning_text", "text": "output_text"}
# What a response repeats of its request, with the defaults.
_ECHOED: Json = {
    "tools": [], "tool_choice": "auto", "parallel_tool_calls": True, "instructions": None, "metadata": {},
    "temperature": None, "top_p": None, "max_output_tokens": None, "text": {"format": {"type": "text"}},
}  # fmt: skip


class ResponsesDialect:
    stream_type = EVENT_STREAM

    def __init__(self, note: Note) -> None:
        self.streams, self._note = False, note
        self._id, self._created, self._model, self._echo = new_id(""), int(time.time()), "", _ECHOED
        self._toolbox, self._blocks, self._numbers = Toolbox(note), Blocks(), count()
        self._opened = False
        self._whole_calls: set[str] | None = None  # known once the reply has ended

    def parse(self, body: bytes, find_model: FindModel) -> Request:
        fields = parse_object(body)
        given = read_fields(fields, Parameters, self._note)
        self._echo = {
            name: usual if fields.get(name) is None else fields[name] for name, usual in _ECHOED.items()
        }
        self._model, self.streams = given.model, given.stream
        model = find_model(given.model)
        self._model = model.name
        return request_from(given, model, self._toolbox, self._note)

    def stream(self, event: ReplyEvent | Reply | Finding) -> bytes:
        data = b"" if self._opened else self.keep_alive()
        if isinstance(event, Delta):
            data += b"".join(map(self._step, self._blocks.add(event)))
        elif isinstance(event, Reply):
            self._whole_calls = {call.id for call in event.tool_calls}
            data += b"".join(map(self._step, self._blocks.end(event)))
            response = self._ended(event, self._blocks.all)
            data += self._event(response["status"], response=response)
        elif isinstance(event, Finding):
            data += self._event("failed", response=self._response("failed") | {"error": error_fields(event)})
        return data

    def keep_alive(self) -> bytes:
        """Codex takes no comment for a sign of life."""
        response = self._response("in_progress")
        if self._opened:  # a long wait does not repeat the tools and instructions
            return self._event("in_progress", response=response | {"tools": [], "instructions": None})
        self._opened = True
        return self._event("created", response=response) + self._event("in_progress", response=response)

    def whole(self, reply: Reply) -> bytes:
        return encoded(self._ended(reply, Blocks.of(reply)))

    def error(self, finding: Finding) -> Response:
        if self.streams and finding.cause == "prompt_too_long":  # the only form in which Codex knows it
            return Response(self.stream(finding), media_type=EVENT_STREAM)
        return openai_error(finding)

    def _event(self, kind: str, **fields: Any) -> bytes:
        return named_event(f"response.{kind}", sequence_number=next(self._numbers), **fields)

    def _response(self, status: str) -> Json:
        head = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": self._created,
            "model": self._model,
        }
        unknown: Json = {"output": [], "usage": None, "error": None, "incomplete_details": None}
        return {**head, **self._echo, **unknown, "status": status, "store": False}

    def _ended(self, reply: Reply, blocks: list[Block]) -> Json:
        cut = reply.finish_reason in ("length", "context_full")
        return self._response("incomplete" if cut else "completed") | {
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": [self._item(block, done=True) for block in blocks if not self._is_cut_call(block)],
            "usage": _usage(reply),
        }

    def _is_cut_call(self, block: Block) -> bool:
        return (
            block.kind == "call" and self._whole_calls is not None and block.call_id not in self._whole_calls
        )

    def _item_id(self, block: Block) -> str:
        return f"{_ITEM_PREFIXES[block.kind]}_{self._id}{block.index}"

    def _item(self, block: Block, *, done: bool) -> Json:
        item: Json = {"id": self._item_id(block), "status": "completed" if done else "in_progress"}
        if block.kind == "call":
            origin, arguments = self._toolbox.origin(block.name), block.text if done else ""
            item |= {"call_id": block.call_id, "name": origin.name}
            item |= {"namespace": origin.namespace} if origin.namespace else {}
            if origin.custom:
                text = str(arguments_object(arguments).get(CUSTOM_ARGUMENT, ""))
                return item | {"type": "custom_tool_call", "input": text}
            return item | {"type": "function_call", "arguments": arguments}
        item["content"] = [_part(block, done=True)] if done else []
        if block.kind == "reasoning":
            return item | {"type": "reasoning", "summary": []}
        return item | {"type": "message", "role": "assistant"}

    def _step(self, step: Step) -> bytes:
        block = step.block
        if step.what == "open":
            item = self._item(block, done=False)
            return self._event("output_item.added", output_index=block.index, item=item) + self._inside(step)
        if step.what == "add":
            return self._inside(step)
        if self._is_cut_call(block):  # a client runs every call that is done
            return b""
        data = self._inside(step)
        return data + self._event(
            "output_item.done", output_index=block.index, item=self._item(block, done=True)
        )

    def _inside(self, step: Step) -> bytes:
        """The events about an item's content."""
        block = step.block
        where: Json = {"item_id": self._item_id(block), "output_index": block.index}
        if block.kind == "call":
            origin = self._toolbox.origin(block.name)
            if step.what == "open" or origin.custom:
                return b""
            if step.what == "add":
                return self._event("function_call_arguments.delta", delta=step.piece, **where)
            return self._event(
                "function_call_arguments.done", name=origin.name, arguments=block.text, **where
            )
        where["content_index"], kind = 0, _TEXT_EVENTS[block.kind]
        if step.what == "open":
            return self._event("content_part.added", part=_part(block, done=False), **where)
        if step.what == "add":
            return self._event(
                f"{kind}.delta", delta=step.piece, logprobs=logprob_entries(step.logprobs), **where
            )
        data = self._event(f"{kind}.done", text=block.text, logprobs=logprob_entries(block.logprobs), **where)
        return data + self._event("content_part.done", part=_part(block, done=True), **where)


def _part(block: Block, *, done: bool) -> Json:
    part = {"type": _TEXT_EVENTS[block.kind], "text": block.text if done else ""}
    if block.kind == "reasoning":
        return part
    return {**part, "annotations": [], "logprobs": logprob_entries(block.logprobs if done else ())}


def _usage(reply: Reply) -> Json:
    # The engine counts a reply's tokens as one; the share of reasoning is taken by length.
    written = len(reply.reasoning) + len(reply.text) + sum(len(call.arguments) for call in reply.tool_calls)
    return {
        "input_tokens": reply.prompt_tokens,
        "input_tokens_details": {"cached_tokens": reply.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": reply.tokens,
        "output_tokens_details": {"reasoning_tokens": reply.tokens * len(reply.reasoning) // (written or 1)},
        "total_tokens": reply.prompt_tokens + reply.tokens,
    }
