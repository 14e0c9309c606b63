"""Who may use the API: programs on this computer, or with the key; never a web page."""

import re
import secrets

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from radeonchat.server.activity import Activity
from radeonchat.server.addresses import is_loopback
from radeonchat.server.errors import ApiError

_HOST = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")


class AccessCheck:
    def __init__(self, app: ASGIApp, activity: Activity, *, key: str, loopback: bool) -> None:
        self._app, self._activity, self._key, self._loopback = app, activity, key, loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := self._refusal(Headers(scope=scope)):
            number = self._activity.begin(scope["path"][:60])
            self._activity.update(number, outcome=refusal.code, status=refusal.status)
            await refusal.response()(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _refusal(self, headers: Headers) -> ApiError | None:
        host = headers.get("host", "")
        # A page can point a name of its own at this computer, but the browser still sends that name.
        found = _HOST.fullmatch(host)
        if self._loopback and not (found and is_loopback(found["six"] or found["name"])):
            return ApiError(
                403, "host_not_allowed", "The Host header must name localhost or a loopback address."
            )
        # The API serves no page, so an Origin other than itself is somebody else's.
        foreign = any(origin != f"http://{host}" for origin in headers.getlist("origin"))
        if foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            return ApiError(403, "origin_not_allowed", "Web pages may not use this API.")
        scheme, _, key = headers.get("authorization", "").partition(" ")
        right = (
            secrets.compare_digest(key.strip().encode(), self._key.encode()) and scheme.lower() == "bearer"
        )
        if self._key and not right:
            message = "The API key is missing or wrong. Send it as `Authorization: Bearer KEY`."
            return ApiError(401, "invalid_api_key", message)
        return None
