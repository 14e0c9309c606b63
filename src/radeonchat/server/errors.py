"""Failures in the shape that OpenAI's clients expect."""

from typing import Any

from starlette.responses import JSONResponse, Response

from radeonchat.base.findings import Finding

_BY_CAUSE = {
    "prompt_too_long": (400, "context_length_exceeded"),
    "invalid_request": (400, "invalid_request"),
    "template_error": (400, "template_error"),
    "no_template": (400, "no_template"),
    "busy": (429, "rate_limit_exceeded"),
    "no_model": (503, "no_model"),
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}


class ApiError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "server_error" if self.status >= 500 else "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def response(self) -> Response:
        return JSONResponse(self.body(), self.status, _HEADERS.get(self.status))


def invalid(param: str, problem: str) -> ApiError:
    return ApiError(400, "invalid_value", f"`{param}` {problem}.", param)


def unsupported(param: str, problem: str = "is not supported") -> ApiError:
    return ApiError(400, "unsupported_parameter", f"`{param}` {problem}.", param)


def no_model() -> ApiError:
    return ApiError(503, "no_model", "No model is chosen. Choose one in RadeonChat's window.")


def stopped() -> ApiError:
    return ApiError(503, "cancelled", "RadeonChat stopped this request, changed its model or is closing.")


def from_finding(finding: Finding) -> ApiError:
    status, code = _BY_CAUSE.get(finding.cause, (500, finding.cause))
    named = (name for name in ("response_format", "tools", "logit_bias") if name in finding.title)
    return ApiError(status, code, finding.message, next(named, None) if status == 400 else None)
