"""JSON and server-sent events as bytes."""

import json
import secrets
from collections.abc import Iterable
from typing import Any

from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.inference import Logprob
from radeonchat.server.errors import status_of

Json = dict[str, Any]

EVENT_STREAM = "text/event-stream; charset=utf-8"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_LEAST_LOGPROB = -9999.0  # JSON has no infinity
# ASCII only: some clients split lines at U+2028 and the like.
_encoder = json.JSONEncoder(separators=(",", ":"), check_circular=False)


def encoded(body: Json) -> bytes:
    return _encoder.encode(body).encode()


def data_event(body: Json) -> bytes:
    return b"data: %b\n\n" % encoded(body)


def named_event(kind: str, **fields: Any) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encoded({"type": kind} | fields))


def json_response(body: Json, status: int = 200) -> Response:
    return Response(encoded(body), status, _HEADERS.get(status), "application/json")


def error_response(finding: Finding, body: Json) -> Response:
    return json_response(body, status_of(finding))


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def arguments_object(arguments: str) -> Json:
    """For the APIs that carry a call's arguments as an object."""
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def token_entry(token: bytes, logprob: float) -> Json:
    """A token's probability, as OpenAI and Ollama both write it."""
    finite = logprob if logprob > _LEAST_LOGPROB else _LEAST_LOGPROB
    return {"token": token.decode(errors="replace"), "logprob": finite, "bytes": list(token)}


def logprob_entries(logprobs: Iterable[Logprob]) -> list[Json]:
    return [
        token_entry(chosen.token, chosen.logprob)
        | {"top_logprobs": [token_entry(*other) for other in chosen.alternatives]}
        for chosen in logprobs
    ]
