"""Reads a request's JSON within limits."""

import json
import math
from typing import Any

from starlette.requests import Request

from radeonchat.base.text import MIB, format_bytes, without_surrogates
from radeonchat.server.errors import ApiError

MAX_BODY_BYTES = 8 * MIB
MAX_DEPTH = 64
MAX_VALUES = 200_000


async def read_body(request: Request) -> bytes:
    too_large = ApiError(413, "request_too_large", f"The request is over {format_bytes(MAX_BODY_BYTES)}.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def parse_object(text: bytes | str) -> dict[str, Any]:
    """Raises ValueError with the rest of a sentence. Whatever it returns can be sent to the worker."""
    too_deep = ValueError(f"is nested more than {MAX_DEPTH} levels deep")
    values = 0

    def cleaned(value: Any, depth: int) -> Any:
        nonlocal values
        values += 1
        if values > MAX_VALUES:
            raise ValueError(f"holds more than {MAX_VALUES:,} values")
        if isinstance(value, str):
            return without_surrogates(value)
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            raise too_deep
        if isinstance(value, dict):
            return {without_surrogates(key): cleaned(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item, depth + 1) for item in value]
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            value = float(str(value))
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("holds a number that is not finite")
        return value

    try:
        parsed = json.loads(text)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise ValueError(f"is not valid JSON ({error})") from error
    if not isinstance(parsed, dict):
        raise ValueError("is not a JSON object")
    result: dict[str, Any] = cleaned(parsed, 1)
    return result
