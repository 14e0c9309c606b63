"""What OpenAI's two kinds of completion share: most parameters, and the frame of a reply."""

import time
from abc import ABC, abstractmethod
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace
from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.inference import Delta, Logprob, ModelRef, Reply, ReplyEvent, Request
from radeonchat.server.dialects.dialect import FindModel, Note
from radeonchat.server.dialects.openai.errors import error_fields, openai_error
from radeonchat.server.dialects.parameters import Factor, Sampled, Stops
from radeonchat.server.dialects.translation import new_request, token_limit, with_schema
from radeonchat.server.dialects.wire import EVENT_STREAM, Json, data_event, encoded, new_id
from radeonchat.server.errors import invalid

_Token = Annotated[int, Meta(ge=0, lt=2**31)]
_Bias = Annotated[float, Meta(ge=-100, le=100)]


class StreamOptions(Struct):
    include_usage: bool | None = None


class SchemaFormat(Struct):
    schema: Json


class ResponseFormat(Struct):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: SchemaFormat | None = None
    schema: Json | None = None  # where llama.cpp's own server takes it


class Common(Sampled, kw_only=True):
    model: str = ""
    stream: bool = False
    stream_options: StreamOptions | None = None
    max_tokens: int | None = None
    max_completion_tokens: int | None = None
    stop: Stops = ""
    logit_bias: dict[_Token, _Bias] | tuple[tuple[_Token, _Bias], ...] = ()
    response_format: ResponseFormat | None = None
    # As llama.cpp and vLLM name them
    n_predict: int | None = None
    repetition_penalty: Factor | None = None
    json_schema: Json | None = None


def common_request(given: Common, model: ModelRef) -> Request:
    limit = token_limit(
        max_tokens=given.max_tokens,
        max_completion_tokens=given.max_completion_tokens,
        n_predict=given.n_predict,
    )
    given.repeat_penalty = given.repeat_penalty or given.repetition_penalty
    request = new_request(model, given, max_tokens=limit, stop=given.stop)
    sampling = replace(request.sampling, logit_bias=tuple(dict(given.logit_bias).items()))
    return with_schema(replace(request, sampling=sampling), _schema(given), "response_format")


class Completion(ABC):
    """Writes the chunks or the whole of a reply. A subclass gives what goes into its one choice."""

    stream_type = EVENT_STREAM
    _prefix: str
    _whole_object: str
    _chunk_object: str

    def __init__(self, note: Note) -> None:
        self.streams, self._note = False, note
        self._head: Json = {"id": new_id(self._prefix), "created": int(time.time())}
        self._opened = self._with_usage = False

    @abstractmethod
    def _opening(self) -> Json: ...

    @abstractmethod
    def _piece(self, delta: Delta) -> Json | None: ...

    @abstractmethod
    def _closing(self, reply: Reply) -> list[Json]:
        """The last one is given the finish reason."""

    @abstractmethod
    def _content(self, reply: Reply) -> Json: ...

    @abstractmethod
    def _logprobs(self, logprobs: tuple[Logprob, ...]) -> Json: ...

    def _find(self, given: Common, find_model: FindModel) -> ModelRef:
        self.streams = given.stream
        self._with_usage = bool(given.stream_options and given.stream_options.include_usage)
        model = find_model(given.model)
        self._head["model"] = model.name
        return model

    def stream(self, event: ReplyEvent | Reply | Finding) -> bytes:
        if isinstance(event, Finding):
            return data_event({"error": error_fields(event)})
        data = b"" if self._opened else self._chunk(self._opening())
        self._opened = True
        if isinstance(event, Delta):
            piece = self._piece(event)
            return data + self._chunk(piece, event.logprobs) if piece else data
        if isinstance(event, Reply):
            *pieces, last = self._closing(event)
            timings = _timings(event)
            data += b"".join(map(self._chunk, pieces))
            data += self._chunk(last, (), _finish_reason(event), timings=timings)
            if self._with_usage:
                data += data_event(self._frame(self._chunk_object, [], usage=_usage(event), timings=timings))
            return data + b"data: [DONE]\n\n"
        return data

    def keep_alive(self) -> bytes:
        return b": working\n\n"

    def whole(self, reply: Reply) -> bytes:
        choice = self._choice(self._content(reply), reply.logprobs, _finish_reason(reply))
        return encoded(
            self._frame(self._whole_object, [choice], usage=_usage(reply), timings=_timings(reply))
        )

    def error(self, finding: Finding) -> Response:
        return openai_error(finding)

    def _chunk(
        self, content: Json, logprobs: tuple[Logprob, ...] = (), reason: str | None = None, **more: Json
    ) -> bytes:
        chunk = self._frame(self._chunk_object, [self._choice(content, logprobs, reason)], **more)
        return data_event(chunk | {"usage": None} if self._with_usage else chunk)

    def _frame(self, kind: str, choices: list[Json], **more: Json) -> Json:
        return {**self._head, "object": kind, "choices": choices, **more}

    def _choice(self, content: Json, logprobs: tuple[Logprob, ...], reason: str | None) -> Json:
        listed = self._logprobs(logprobs) if logprobs else None
        return {"index": 0, **content, "logprobs": listed, "finish_reason": reason}


def _schema(given: Common) -> Json | None:
    wanted = given.response_format
    if wanted is None or wanted.type == "text":
        return given.json_schema
    schema = wanted.json_schema.schema if wanted.json_schema else wanted.schema
    if schema is None and wanted.type == "json_schema":
        raise invalid("response_format.json_schema", "is missing")
    return {"type": "object"} if schema is None else schema


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.finish_reason == "context_full" else reply.finish_reason


def _usage(reply: Reply) -> Json:
    return {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.tokens,
        "total_tokens": reply.prompt_tokens + reply.tokens,
        "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
    }


def _timings(reply: Reply) -> Json:
    """Under the names that llama.cpp's own server gives them, which chat programs show."""
    return {
        "prompt_n": reply.prompt_tokens - reply.cached_tokens,
        "cache_n": reply.cached_tokens,
        "prompt_per_second": reply.prompt_tokens_per_second,
        "predicted_n": reply.tokens,
        "predicted_per_second": reply.tokens_per_second,
        "draft_n": reply.drafted_tokens,
        "draft_n_accepted": reply.accepted_tokens,
    }
