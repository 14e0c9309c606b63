"""Reads a request's JSON within limits."""

import asyncio
import json
import math
from typing import Any

from starlette.requests import Request

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import MIB, format_bytes, without_surrogates

MAX_BODY_BYTES = 128 * MIB  # several photos, in base64
MAX_DEPTH = 64
MAX_VALUES = 200_000
SILENT_SECONDS = 30.0
# Counted before parsing, which would make gigabytes of a body that is all commas and brackets.
_MAX_SEPARATORS = 2_000_000


async def read_body(request: Request) -> bytes:
    too_large = failure("request_too_large", f"The request is over {format_bytes(MAX_BODY_BYTES)}.")
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    chunks, size = [], 0
    try:
        async with asyncio.timeout(SILENT_SECONDS) as patience:
            async for chunk in request.stream():
                chunks.append(chunk)
                if (size := size + len(chunk)) > MAX_BODY_BYTES:
                    raise too_large
                patience.reschedule(asyncio.get_running_loop().time() + SILENT_SECONDS)
    except TimeoutError:
        raise failure("request_timeout", "The rest of the request never came.") from None
    return b"".join(chunks)


def parse_object(body: bytes) -> dict[str, Any]:
    """Whatever it returns can be sent to the worker."""
    too_deep = _malformed(f"is nested more than {MAX_DEPTH} levels deep")
    too_many = _malformed(f"holds more than {MAX_VALUES:,} values")
    values = 0

    def cleaned(value: Any, depth: int) -> Any:
        nonlocal values
        values += 1
        if values > MAX_VALUES:
            raise too_many
        if isinstance(value, str):
            return value if value.isascii() else without_surrogates(value)
        if isinstance(value, dict | list) and depth > MAX_DEPTH:
            raise too_deep
        if isinstance(value, dict):
            return {without_surrogates(key): cleaned(item, depth + 1) for key, item in value.items()}
        if isinstance(value, list):
            return [cleaned(item, depth + 1) for item in value]
        if isinstance(value, int) and not -(2**63) <= value < 2**64:
            value = float(str(value))
        if isinstance(value, float) and not math.isfinite(value):
            raise _malformed("holds a number that is not finite")
        return value

    if sum(map(body.count, b",[{")) > _MAX_SEPARATORS:
        raise too_many
    try:
        parsed = json.loads(body)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise _malformed(f"is not valid JSON ({error})") from error
    if not isinstance(parsed, dict):
        raise _malformed("is not a JSON object")
    result: dict[str, Any] = cleaned(parsed, 1)
    return result


def _malformed(problem: str) -> RadeonChatError:
    return failure("invalid_json", f"The request {problem}.")
