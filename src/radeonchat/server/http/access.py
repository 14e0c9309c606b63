"""Who may use the API: programs on this computer, or with the key; a web page only if the user lists it."""

import re
import secrets
from contextlib import suppress

from starlette.datastructures import Headers

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.settings import SettingsStore
from radeonchat.server.http.addresses import is_loopback, parse_origin

_HOST = re.compile(r"(?:\[(?P<six>[^\]]+)\]|(?P<name>[^:]+))(?::\d+)?")
# The web views of desktop apps, which no website can pose as. The last is Tauri's on Windows.
_DESKTOP_APP = re.compile(r"(app|tauri|vscode-file|vscode-webview)://[!-~]*|https?://tauri\.localhost")


class AccessCheck:
    def __init__(self, settings: SettingsStore, *, key: str, loopback: bool) -> None:
        self._settings, self._key, self._loopback = settings, key, loopback

    def allowed_origin(self, headers: Headers) -> str | None:
        """The request's origin, if it is one that may read the answers."""
        origins = headers.getlist("origin")
        if len(origins) == 1 and (_DESKTOP_APP.fullmatch(origins[0]) or origins[0] in self._listed()):
            return origins[0]
        return None

    def check(self, headers: Headers, *, preflight: bool) -> None:
        """A `preflight` of an allowed origin carries no key, and is told nothing but that it may ask."""
        host, has_key = headers.get("host", ""), bool(self._key) and (preflight or self._has_key(headers))
        # A page can point a name of its own at this computer, but the browser still sends that name.
        found = _HOST.fullmatch(host)
        if self._loopback and not has_key and not (found and is_loopback(found["six"] or found["name"])):
            title = "The Host header must name localhost or a loopback address."
            raise failure("host_not_allowed", title, "With an API key, any will do.")
        # The API serves no page, so an Origin other than itself is somebody else's.
        foreign = [origin for origin in headers.getlist("origin") if origin != f"http://{host}"]
        from_a_page = foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site")
        if from_a_page and not self.allowed_origin(headers):
            fix = f"To allow {foreign[0][:100]}, list it in the API's settings." if foreign else ""
            raise failure("origin_not_allowed", "Web pages may not use this API.", fix)
        if self._key and not has_key:
            fix = "Send it as `Authorization: Bearer KEY` or `x-api-key: KEY`."
            raise failure("invalid_api_key", "The API key is missing or wrong.", fix)

    def _has_key(self, headers: Headers) -> bool:
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        return any(secrets.compare_digest(key.strip().encode(), self._key.encode()) for key in given)

    def _listed(self) -> set[str]:
        origins = set()
        for address in self._settings.current.api_origins:
            with suppress(RadeonChatError):  # written into the settings by hand, it allows nothing
                origins.add(parse_origin(address))
        return origins
