"""Replies and failures as Ollama writes them: one JSON object, or one a line."""

import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime

from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.inference import Delta, Logprob, ModelRef, Reply, ReplyEvent, Request, ToolCall
from radeonchat.server.dialects.dialect import FindModel, Note
from radeonchat.server.dialects.ollama import requests
from radeonchat.server.dialects.parameters import read_parameters
from radeonchat.server.dialects.wire import Json, arguments_object, encoded, error_response, logprob_entries
from radeonchat.server.errors import code_of


def ollama_error(finding: Finding) -> Response:
    return error_response(finding, _error(finding))


def _error(finding: Finding) -> Json:
    return {"error": finding.message, "code": code_of(finding)}


class _Ollama(ABC):
    stream_type = "application/x-ndjson"

    def __init__(self, note: Note) -> None:
        self.streams, self._note = False, note
        self._model, self._only_loads, self._began = "", False, time.perf_counter()

    @abstractmethod
    def _content(self, text: str, reasoning: str, calls: tuple[ToolCall, ...]) -> Json: ...

    def _find(self, given: requests.Common, find_model: FindModel) -> ModelRef:
        self._model, self.streams = given.model, given.stream
        model = find_model(given.model)
        self._model = model.name
        return model

    def stream(self, event: ReplyEvent | Reply | Finding) -> bytes:
        if isinstance(event, Finding):
            return encoded(_error(event)) + b"\n"
        if isinstance(event, Reply):
            # Arguments are objects here, so a call is sent when it is whole.
            calls = encoded(self._frame(calls=event.tool_calls)) + b"\n" if event.tool_calls else b""
            return calls + encoded(self._frame() | self._ending(event)) + b"\n"
        if isinstance(event, Delta) and (event.text or event.reasoning or event.logprobs):
            frame = self._frame(event.text, event.reasoning, (), event.logprobs)
            return b"" if self._only_loads else encoded(frame) + b"\n"
        return b""

    def keep_alive(self) -> bytes:
        return encoded(self._frame()) + b"\n"

    def whole(self, reply: Reply) -> bytes:
        said = Reply("", "stop") if self._only_loads else reply
        return encoded(
            self._frame(said.text, said.reasoning, said.tool_calls, said.logprobs) | self._ending(reply)
        )

    def error(self, finding: Finding) -> Response:
        return ollama_error(finding)

    def _frame(
        self,
        text: str = "",
        reasoning: str = "",
        calls: tuple[ToolCall, ...] = (),
        logprobs: tuple[Logprob, ...] = (),
    ) -> Json:
        frame = {"model": self._model, "created_at": datetime.now(UTC).isoformat(), "done": False}
        scores = {"logprobs": logprob_entries(logprobs)} if logprobs else {}
        return frame | self._content(text, reasoning, calls) | scores

    def _ending(self, reply: Reply) -> Json:
        if self._only_loads:
            return {"done": True, "done_reason": "load"}
        total = time.perf_counter() - self._began
        writing = reply.tokens / reply.tokens_per_second if reply.tokens_per_second else 0
        return {
            "done": True,
            "done_reason": "length" if reply.finish_reason in ("length", "context_full") else "stop",
            "total_duration": _nanoseconds(total),
            "load_duration": _nanoseconds(total - reply.seconds_to_first_token - writing),
            "prompt_eval_count": reply.prompt_tokens,
            "prompt_eval_duration": _nanoseconds(reply.seconds_to_first_token),
            "eval_count": reply.tokens,
            "eval_duration": _nanoseconds(writing),
        }


def _nanoseconds(seconds: float) -> int:
    return max(1, round(seconds * 1e9))  # clients divide by these


class OllamaChat(_Ollama):
    def parse(self, body: bytes, find_model: FindModel) -> Request:
        given = read_parameters(body, requests.ChatParameters, self._note)
        model = self._find(given, find_model)
        self._only_loads = not given.messages
        if self._only_loads:
            return requests.loading_request(given, model)
        return requests.chat_request(given, model, self._note)

    def _content(self, text: str, reasoning: str, calls: tuple[ToolCall, ...]) -> Json:
        message: Json = {"role": "assistant", "content": text}
        if reasoning:
            message["thinking"] = reasoning
        if calls:
            message["tool_calls"] = [
                {
                    "id": c.id,
                    "function": {"index": i, "name": c.name, "arguments": arguments_object(c.arguments)},
                }
                for i, c in enumerate(calls)
            ]
        return {"message": message}


class OllamaGenerate(_Ollama):
    def parse(self, body: bytes, find_model: FindModel) -> Request:
        given = read_parameters(body, requests.GenerateParameters, self._note)
        model = self._find(given, find_model)
        self._only_loads = not (given.prompt or given.suffix or given.images)
        if self._only_loads:
            return requests.loading_request(given, model)
        return requests.generate_request(given, model, self._note)

    def _content(self, text: str, reasoning: str, calls: tuple[ToolCall, ...]) -> Json:
        return {"response": text} | ({"thinking": reasoning} if reasoning else {})
