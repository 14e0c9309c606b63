"""Failures as OpenAI writes them."""

from starlette.responses import Response

from radeonchat.base.findings import Finding
from radeonchat.server.dialects.wire import Json, error_response
from radeonchat.server.errors import code_of, status_of

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
# Agents shorten their history when they find such words in the message.
_OVERFLOW = " (Context length exceeded: the request exceeds the available context size.)"


def error_fields(finding: Finding) -> Json:
    status = status_of(finding)
    return {
        "message": finding.message + _OVERFLOW * (finding.cause == "prompt_too_long"),
        "type": _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error"),
        "param": finding.param,
        "code": code_of(finding),
    }


def openai_error(finding: Finding) -> Response:
    return error_response(finding, {"error": error_fields(finding)})
