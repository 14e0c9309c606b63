"""Makes a request safe to hand to the engine, or refuses it."""

import math
from typing import Any

import msgspec

from radeonchat.base.findings import failure
from radeonchat.base.text import without_surrogates
from radeonchat.inference import Request

MAX_REQUEST_BYTES = 256 * 2**20
_BYTES_PER_TOKEN = 3.5
_TOKENS_AROUND_A_MESSAGE = 4
_TOKENS_PER_PICTURE = 512


def checked(request: Request) -> Request:
    request = msgspec.structs.replace(request, model=None)  # a worker has one model, and needs no path
    sampling = request.sampling
    numbers = (value for value in msgspec.structs.astuple(sampling) if isinstance(value, float))
    if not all(map(math.isfinite, numbers)) or sampling.repeat_penalty <= 0:
        raise failure("invalid_request", "A sampling setting is not a usable number.")
    if request.max_tokens is not None and request.max_tokens < 1:
        raise failure("invalid_request", "The limit on the reply's length must be at least 1.")
    try:
        try:
            size = len(msgspec.msgpack.encode(request))
        except UnicodeEncodeError:
            request = msgspec.convert(_encodable(msgspec.to_builtins(request)), Request)
            size = len(msgspec.msgpack.encode(request))
    except OverflowError as error:
        raise failure("invalid_request", "A number in the request is too large.") from error
    if size > MAX_REQUEST_BYTES:
        raise failure("prompt_too_long", "The conversation is larger than 256 MiB.", "Start a new chat.")
    return request


def estimated_tokens(request: Request) -> int:
    """Needs no model."""
    texts = [request.prompt or "", request.suffix or ""]
    for message in request.messages:
        texts += [message.text, *(call.name + call.arguments for call in message.tool_calls)]
    size = sum(len(text.encode()) for text in texts) + sum(len(msgspec.json.encode(t)) for t in request.tools)
    pictures = sum(len(message.images) for message in request.messages)
    markup = len(request.messages) * _TOKENS_AROUND_A_MESSAGE
    return math.ceil(size / _BYTES_PER_TOKEN) + markup + pictures * _TOKENS_PER_PICTURE


def _encodable(value: Any) -> Any:
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encodable(item) for item in value]
    return without_surrogates(value) if isinstance(value, str) else value
