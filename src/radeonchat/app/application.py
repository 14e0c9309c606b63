"""Owns the settings, the runtime and the API. Each part's code is loaded on first use."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from radeonchat.app.model_control import ModelControl
from radeonchat.base.jobs import Job, start_job
from radeonchat.base.settings import SettingsStore

if TYPE_CHECKING:
    from radeonchat.runtime import Runtime
    from radeonchat.server import ApiService


def _start_runtime(settings: SettingsStore) -> Runtime:
    from radeonchat.runtime import Runtime

    return Runtime(settings)


class App:
    """Safe to use from any thread."""

    def __init__(
        self,
        settings: SettingsStore | None = None,
        start_runtime: Callable[[SettingsStore], Runtime] = _start_runtime,
    ) -> None:
        self.settings = settings or SettingsStore()
        self.models = ModelControl(lambda: self.runtime, self.settings)
        self._start_runtime = start_runtime
        self._runtime: Runtime | None = None
        self._api: ApiService | None = None
        self._runtime_lock, self._api_lock = threading.Lock(), threading.Lock()

    @property
    def runtime(self) -> Runtime:
        with self._runtime_lock:
            self._runtime = self._runtime or self._start_runtime(self.settings)
            return self._runtime

    @property
    def api(self) -> ApiService:
        """The service, which may be on or off."""
        with self._api_lock:
            from radeonchat.server import ApiService

            self._api = self._api or ApiService(self.runtime, self.settings)
            return self._api

    @property
    def api_url(self) -> str | None:
        """None while the API is off. Asking starts nothing."""
        return self._api.url if self._api else None

    def resume_api(self) -> Job[str | None]:
        """Starts the API if it was left on, and gives its URL."""
        return start_job(lambda _cancel: self.api.start() if self.settings.current.api_enabled else None)

    def close(self) -> None:
        """Waits for the API to stop, the workers to go and the settings to be saved."""
        if self._api:
            self._api.stop()
        if self._runtime:
            self._runtime.close()
        self.settings.flush()
