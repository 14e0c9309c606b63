"""Which model a request's `model` means."""

import time
from contextlib import suppress
from pathlib import Path

from radeonchat.base.settings import SettingsStore
from radeonchat.models import ModelInfo, scan_library
from radeonchat.server.errors import ApiError

_RESCAN_SECONDS = 300


class ModelNames:
    """Many programs insist on a name such as "gpt-4o", so any name will do but that of another real model."""

    def __init__(self, settings: SettingsStore) -> None:
        self._settings = settings
        self._paths: dict[str, Path] = {}
        self._rescan_at = 0.0

    def check(self, name: str, chosen: ModelInfo) -> None:
        if name.casefold() in ("", chosen.name.casefold()):
            return
        if time.monotonic() >= self._rescan_at:
            self._paths = {
                entry.name.casefold(): entry.path for entry in scan_library(self._settings.current)
            }
            self._rescan_at = time.monotonic() + _RESCAN_SECONDS
        with suppress(OSError):
            if not self._paths.get(name.casefold(), chosen.path).samefile(chosen.path):
                message = (
                    f"{name} is not the model in use. Ask for {chosen.name}, or change it in RadeonChat."
                )
                raise ApiError(404, "model_not_found", message, "model")
