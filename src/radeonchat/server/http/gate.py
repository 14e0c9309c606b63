"""What every request passes through: it is recorded and checked, and whatever goes wrong gets an answer."""

from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from radeonchat.base.findings import Finding, failure
from radeonchat.server.activity import Activity, Record
from radeonchat.server.errors import finding_of
from radeonchat.server.http.access import AccessCheck
from radeonchat.server.http.connections import MAX_CONNECTIONS


def record_of(scope: Scope) -> Record:
    record: Record = scope["record"]
    return record


class Gate:
    def __init__(
        self,
        app: ASGIApp,
        activity: Activity,
        access: AccessCheck,
        error_response: Callable[[Scope, Finding], Response],
    ) -> None:
        self._app, self._activity, self._access, self._error_response = app, activity, access, error_response
        self._under_way = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        record = scope["record"] = self._activity.begin(scope["path"])
        headers = Headers(scope=scope)
        if origin := self._access.allowed_origin(headers):
            send = _readable_by(origin, send)
        preflight = bool(origin) and scope["method"] == "OPTIONS"
        self._under_way += 1
        try:
            self._access.check(headers, preflight=preflight)
            if self._under_way > MAX_CONNECTIONS:
                raise failure("too_many_connections", f"{MAX_CONNECTIONS} requests are already open.")
            await (_preflight_response(headers) if preflight else self._app)(scope, receive, send)
            record.end()
        except ClientDisconnect:
            record.abandon()
        except Exception as error:
            record.fail(finding := finding_of(error))
            await self._error_response(scope, finding)(scope, receive, send)
        finally:
            self._under_way -= 1
        if scope["method"] != "POST":
            self._activity.fold(record)


def _preflight_response(headers: Headers) -> Response:
    granted = {
        "access-control-allow-methods": "GET, POST",
        "access-control-allow-headers": headers.get("access-control-request-headers", ""),
        "access-control-allow-private-network": "true",
        "access-control-max-age": "600",
    }
    return Response(status_code=204, headers=granted)


def _readable_by(origin: str, send: Send) -> Send:
    added = [(b"access-control-allow-origin", origin.encode()), (b"vary", b"Origin")]

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *added]
        await send(message)

    return send_with_headers
