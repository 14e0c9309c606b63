"""Replies as OpenAI writes them, whole and in chunks."""

import secrets
import time
from abc import ABC, abstractmethod
from typing import Any

from radeonchat.inference import Delta, Reply

Json = dict[str, Any]


class Shape(ABC):
    _prefix: str
    _whole: str
    _chunk: str

    def __init__(self, model: str, *, with_usage: bool) -> None:
        self._head = {"id": self._prefix + secrets.token_hex(12), "created": int(time.time()), "model": model}
        self._with_usage = with_usage

    @abstractmethod
    def _content(self, reply: Reply) -> Json: ...

    @abstractmethod
    def first_chunk(self) -> Json: ...

    @abstractmethod
    def chunk(self, delta: Delta) -> Json: ...

    @abstractmethod
    def _closing(self, reply: Reply) -> list[Json]: ...

    def whole(self, reply: Reply) -> Json:
        choice = _choice(self._content(reply), _finish_reason(reply))
        return self._head | {"object": self._whole, "choices": [choice], "usage": _usage(reply)}

    def last_chunks(self, reply: Reply) -> list[Json]:
        usage = self._head | {"object": self._chunk, "choices": [], "usage": _usage(reply)}
        return [*self._closing(reply), usage] if self._with_usage else self._closing(reply)

    def _wrap(self, content: Json, finish_reason: str | None = None) -> Json:
        chunk = self._head | {"object": self._chunk, "choices": [_choice(content, finish_reason)]}
        return chunk | {"usage": None} if self._with_usage else chunk


class ChatShape(Shape):
    _prefix, _whole, _chunk = "chatcmpl-", "chat.completion", "chat.completion.chunk"

    def _content(self, reply: Reply) -> Json:
        message: Json = {"role": "assistant", "content": reply.text, "refusal": None}
        if reply.reasoning:
            message["reasoning_content"] = reply.reasoning
        if reply.tool_calls:
            message |= {"content": reply.text or None, "tool_calls": _calls(reply)}
        return {"message": message}

    def first_chunk(self) -> Json:
        return self._wrap({"delta": {"role": "assistant", "content": ""}})

    def chunk(self, delta: Delta) -> Json:
        parts = {"reasoning_content": delta.reasoning, "content": delta.text}
        return self._wrap({"delta": {name: text for name, text in parts.items() if text}})

    def _closing(self, reply: Reply) -> list[Json]:
        calls = [{"delta": {"tool_calls": [{"index": i} | call]}} for i, call in enumerate(_calls(reply))]
        return [*map(self._wrap, calls), self._wrap({"delta": {}}, _finish_reason(reply))]


class TextShape(Shape):
    _prefix, _whole, _chunk = "cmpl-", "text_completion", "text_completion"

    def __init__(self, model: str, *, with_usage: bool, echo: str) -> None:
        super().__init__(model, with_usage=with_usage)
        self._echo = echo

    def _content(self, reply: Reply) -> Json:
        return {"text": self._echo + reply.text}

    def first_chunk(self) -> Json:
        return self._wrap({"text": self._echo})

    def chunk(self, delta: Delta) -> Json:
        return self._wrap({"text": delta.text})

    def _closing(self, reply: Reply) -> list[Json]:
        return [self._wrap({"text": ""}, _finish_reason(reply))]


def _choice(content: Json, finish_reason: str | None) -> Json:
    return {"index": 0, **content, "logprobs": None, "finish_reason": finish_reason}


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.finish_reason == "context_full" else reply.finish_reason


def _calls(reply: Reply) -> list[Json]:
    return [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in reply.tool_calls
    ]


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.tokens,
        "total_tokens": reply.prompt_tokens + reply.tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }
