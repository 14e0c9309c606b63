"""The HTTP status and the code of each cause. Dialects give them their shape."""

from radeonchat.base.findings import Cancelled, Finding, RadeonChatError, failure
from radeonchat.base.jobs import as_failure

_STATUSES = {
    **dict.fromkeys(("invalid_json", "invalid_value", "invalid_request", "unsupported_parameter"), 400),
    **dict.fromkeys(("prompt_too_long", "template_error", "no_template", "not_a_chat_model"), 400),
    **dict.fromkeys(("no_vision", "too_large", "bad_picture"), 400),
    "invalid_api_key": 401,
    **dict.fromkeys(("host_not_allowed", "origin_not_allowed"), 403),
    **dict.fromkeys(("model_not_found", "no_embedder", "unknown_url"), 404),
    "wrong_method": 405,
    "request_timeout": 408,
    "request_too_large": 413,
    "busy": 429,
    **dict.fromkeys(("no_model", "cancelled", "too_many_connections"), 503),
}
_CODES = {
    "prompt_too_long": "context_length_exceeded",
    "busy": "rate_limit_exceeded",
    "wrong_method": "unknown_url",
}


def finding_of(error: Exception) -> Finding:
    if isinstance(error, Cancelled):
        return Finding("cancelled", "RadeonChat stopped this request, changed its model or is closing.")
    return as_failure(error).finding


def status_of(finding: Finding) -> int:
    return _STATUSES.get(finding.cause, 400 if finding.param else 500)


def code_of(finding: Finding) -> str:
    return _CODES.get(finding.cause, finding.cause)


def invalid(param: str, problem: str) -> RadeonChatError:
    return failure("invalid_value", f"`{param}` {problem}.", param=param)


def unsupported(param: str, problem: str = "is not supported") -> RadeonChatError:
    return failure("unsupported_parameter", f"`{param}` {problem}.", param=param)
