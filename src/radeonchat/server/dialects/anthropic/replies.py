"""Replies and failures as Anthropic writes them."""

from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.inference import Delta, Reply, ReplyEvent, Request, Started
from radeonchat.server.dialects.anthropic.requests import Parameters, request_from
from radeonchat.server.dialects.blocks import Block, Blocks, Step
from radeonchat.server.dialects.dialect import FindModel, Note
from radeonchat.server.dialects.parameters import read_parameters
from radeonchat.server.dialects.wire import (
    EVENT_STREAM,
    Json,
    arguments_object,
    encoded,
    error_response,
    named_event,
    new_id,
)
from radeonchat.server.errors import code_of, status_of

_ERROR_TYPES = {
    401: "authentication_error", 403: "permission_error", 404: "not_found_error", 413: "request_too_large",
    429: "rate_limit_error",
}  # fmt: skip
_STOP_REASONS = {
    "length": "max_tokens",
    "context_full": "model_context_window_exceeded",
    "tool_calls": "tool_use",
}
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "call": ("input_json_delta", "partial_json"),
}


def anthropic_error(finding: Finding) -> Response:
    return error_response(finding, {"type": "error", "error": _error(finding)})


class AnthropicDialect:
    stream_type = EVENT_STREAM

    def __init__(self, note: Note) -> None:
        self.streams, self._note = False, note
        self._id, self._model, self._opened = new_id("msg_"), "", False
        self._blocks = Blocks()

    def parse(self, body: bytes, find_model: FindModel) -> Request:
        given = read_parameters(body, Parameters, self._note)
        self._model, self.streams = given.model, given.stream
        model = find_model(given.model)
        self._model = model.name
        return request_from(given, model, self._note)

    def stream(self, event: ReplyEvent | Reply | Finding) -> bytes:
        if isinstance(event, Finding):
            return named_event("error", error=_error(event))
        data = self._opening(event if isinstance(event, Started) else None)
        if isinstance(event, Delta):
            data += b"".join(map(_step, self._blocks.add(event)))
        elif isinstance(event, Reply):
            data += b"".join(map(_step, self._blocks.end(event)))
            data += named_event("message_delta", delta=_ending(event), usage=_usage(event, event.tokens))
            data += named_event("message_stop")
        return data

    def keep_alive(self) -> bytes:
        return self._opening(None) + named_event("ping")

    def whole(self, reply: Reply) -> bytes:
        content = [_block(block, block.text) for block in Blocks.of(reply)]
        return encoded(self._message(content, _usage(reply, reply.tokens)) | _ending(reply))

    def error(self, finding: Finding) -> Response:
        return anthropic_error(finding)

    def _opening(self, started: Started | None) -> bytes:
        if self._opened:
            return b""
        self._opened = True
        return named_event(
            "message_start", message=self._message([], _usage(started or Started(0, 0, ()), 0))
        )

    def _message(self, content: list[Json], usage: Json) -> Json:
        head = {"id": self._id, "type": "message", "role": "assistant", "model": self._model}
        return head | {"content": content, "stop_reason": None, "stop_sequence": None, "usage": usage}


def _block(block: Block, text: str) -> Json:
    if block.kind == "call":
        return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments_object(text)}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": text, "signature": ""}
    return {"type": "text", "text": text}


def _step(step: Step) -> bytes:
    index = step.block.index
    if step.what == "add":
        kind, field = _DELTAS[step.block.kind]
        return named_event("content_block_delta", index=index, delta={"type": kind, field: step.piece})
    if step.what == "open":
        return named_event("content_block_start", index=index, content_block=_block(step.block, ""))
    stop = named_event("content_block_stop", index=index)
    if step.block.kind != "reasoning":
        return stop
    return (
        named_event("content_block_delta", index=index, delta={"type": "signature_delta", "signature": ""})
        + stop
    )


def _ending(reply: Reply) -> Json:
    reason = _STOP_REASONS.get(reply.finish_reason) or ("stop_sequence" if reply.stop_text else "end_turn")
    return {"stop_reason": reason, "stop_sequence": reply.stop_text if reason == "stop_sequence" else None}


def _usage(prompt: Started | Reply, tokens: int) -> Json:
    return {
        "input_tokens": prompt.prompt_tokens - prompt.cached_tokens,
        "cache_read_input_tokens": prompt.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": tokens,
    }


def _error(finding: Finding) -> Json:
    status, message = status_of(finding), finding.message
    if finding.cause == "prompt_too_long":  # on these words, Claude Code compacts its history
        message = f"prompt is too long: {finding.detail or message}"
    kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": kind, "message": message, "code": code_of(finding)}
