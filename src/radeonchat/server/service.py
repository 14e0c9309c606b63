"""Starts and stops the API, on a thread of its own."""

import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.base.settings import SettingsStore
from radeonchat.server.activity import Activity, Exchange
from radeonchat.server.http.addresses import is_loopback, listen, url_of

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime
    from radeonchat.server.http.connections import HttpServer


class ApiService:
    """Safe to use from any thread. `start`, `stop` and `apply` wait until they are done."""

    def __init__(self, runtime: "Runtime", settings: SettingsStore) -> None:
        self.runtime = runtime
        self.url: str | None = None  # without "/v1"; None while it is off
        self.problem: Finding | None = None  # why the last start failed
        self._settings = settings
        self._activity = Activity()
        self._lock = threading.RLock()
        self._server: HttpServer | None = None
        self._listeners: list[Callable[[], None]] = []

    @property
    def recent(self) -> tuple[Exchange, ...]:
        return self._activity.newest_first()

    def subscribe(self, callback: Callable[[], None]) -> None:
        """It is called when `url` has changed, on the thread that changed it."""
        self._listeners.append(callback)

    def apply(self) -> None:
        """Starts afresh or stops, as the settings now say."""
        with self._lock:
            if self._settings.current.api_enabled:
                self.start()
            else:
                self.stop()

    def start(self, host: str | None = None, port: int | None = None, key: str | None = None) -> str:
        """Returns the URL. What is not given comes from the settings."""
        with self._lock:
            self.stop()
            stored = self._settings.current
            try:
                return self._start(
                    stored.api_host if host is None else host,
                    stored.api_port if port is None else port,
                    stored.api_key if key is None else key,
                )
            except RadeonChatError as error:
                self.problem = error.finding
                raise

    def stop(self) -> None:
        """Requests under way are cancelled, and their clients get an error."""
        with self._lock:
            server, self._server, self.url, self.problem = self._server, None, None, None
            if server is not None:
                server.close()
                self._announce()

    def _announce(self) -> None:
        for listener in self._listeners.copy():
            listener()

    def _start(self, host: str, port: int, key: str) -> str:
        if not re.fullmatch("[!-~]*", key):
            title = "The API key has a character that programs cannot send."
            raise failure(
                "api_key_invalid", title, "Use plain letters, digits and punctuation, with no spaces."
            )
        if not key and not is_loopback(host):
            title = "The API needs a key before other computers may use it."
            raise failure("api_key_required", title, "Set a key, or keep the API to this computer.")
        from radeonchat.server.http.access import AccessCheck
        from radeonchat.server.http.connections import HttpServer
        from radeonchat.server.routes import Routes

        access = AccessCheck(self._settings, key=key, loopback=is_loopback(host))
        routes = Routes(self.runtime, self._settings, self._activity, access)
        listener = listen(host, port)
        self._server = HttpServer(routes.app, listener, on_closing=routes.jobs.cancel_all)
        self.url = url_of(listener)
        self._announce()
        return self.url
