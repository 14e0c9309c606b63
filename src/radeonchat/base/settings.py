"""The user's settings: one JSON file, read once and written behind the caller's back."""

import json
import logging
import re
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from radeonchat.base import folders
from radeonchat.base.files import aside_name, describe_os_error, write_atomically
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import LoadOptions

FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 * 2**20

log = logging.getLogger(__name__)


class Settings(Struct, frozen=True):
    theme: Literal["system", "light", "dark"] = "system"
    zoom: Annotated[float, Meta(ge=0.5, le=3)] = 1.0
    render_markdown: bool = True
    geometry: str = ""
    sidebar_open: bool = True
    panel_open: bool = False
    keep_in_tray: bool = True  # closing the window leaves the API running
    folded_folders: tuple[str, ...] = ()
    model_titles: bool = True  # the model names new chats
    last_model: str = ""
    last_chat: str = ""
    gpu: str = ""  # the GPU that the user chose, as in LoadOptions.device
    model_wishes: dict[str, LoadOptions] = {}  # by the model's path
    model_templates: dict[str, str] = {}  # by the model's path: the name of a built-in chat template
    model_folders: tuple[str, ...] = ()
    download_folder: str = ""
    hub_token: str = ""
    idle_unload_minutes: Annotated[float, Meta(ge=0, le=10**6)] = 0
    game_mode: bool = False  # an idle model gives the GPU up to a program that needs it
    game_mode_offered: bool = False
    speculation: bool = True
    prompt_cache_mib: Annotated[int, Meta(ge=0, le=2**30)] = 8192
    api_enabled: bool = False
    api_host: str = "127.0.0.1"
    api_port: Annotated[int, Meta(ge=0, le=65535)] = 8765
    api_key: str = ""
    api_origins: tuple[str, ...] = ()  # web pages that may use the API
    switch_models: bool = False  # the API loads the model that a request names
    embedding_model: str = ""  # a path


def new_api_key() -> str:
    import secrets  # loads OpenSSL, which the window does not need to start

    return f"rc-{secrets.token_urlsafe(24)}"


class SettingsStore:
    """Safe to use from any thread. `update` returns at once; `flush` waits for the disk."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or folders.config_dir() / "settings.json"
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "settings")
        self._unsaved: dict[str, Any] = {}
        self._overridden: dict[str, Any] = {}  # the stored values that `override` hides
        self._read_only = False
        self.on_problem: Callable[[Finding], None] = lambda finding: None
        self.problem: Finding | None = None  # what was wrong with the file at the start
        self.current = self._load()

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.current = msgspec.structs.replace(self.current, **changes)
            self._unsaved |= changes
        self._writer.submit(self._save)

    def override(self, **changes: Any) -> None:
        """For this process alone, as a command's options are."""
        with self._lock:
            self._overridden = {key: getattr(self.current, key) for key in changes} | self._overridden
            self.current = msgspec.structs.replace(self.current, **changes)

    def flush(self) -> Finding | None:
        """Why some change could not be saved, if so."""
        return self._writer.submit(self._save).result()

    def save(self, **changes: Any) -> None:
        """Waits for the disk, and raises if the changes did not reach it."""
        self.update(**changes)
        if problem := self.flush():
            raise RadeonChatError(msgspec.structs.replace(problem, severity="error"))

    def _stored(self) -> dict[str, Any]:
        try:
            with self._path.open("rb") as file:
                # json.loads takes the byte-order marks and UTF-16 that Windows editors write.
                stored = json.loads(file.read(MAX_FILE_BYTES))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except RecursionError as error:
            raise ValueError("nested too deeply") from error
        if not isinstance(stored, dict):
            raise ValueError("not a JSON object")
        return stored

    def _load(self) -> Settings:
        try:
            stored = self._stored()
        except OSError as error:
            self._read_only, self.problem = True, describe_os_error(error, self._path)
            return Settings(api_key=new_api_key())  # it may hold a key
        except ValueError as error:
            where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            title = f"The settings file was damaged{where}, so the defaults are in use."
            return self._repair(title, {}, lost_key=self._may_hold_a_key())
        bad = [key for key, value in stored.items() if not _is_valid(key, value)]
        good = {key: value for key, value in stored.items() if key not in bad}
        version = stored.get("format")
        if isinstance(version, int) and version > FORMAT_VERSION:
            self._read_only = True
            title = "These settings come from a newer RadeonChat, so changes will not be saved."
            self.problem = Finding("newer_format", title, "Update RadeonChat.", "warning")
            good |= {"api_key": new_api_key()} if "api_key" in bad else {}
        elif bad:
            title = f"Some settings had impossible values and were reset: {', '.join(bad)}."
            return self._repair(title, good, lost_key="api_key" in bad and stored["api_key"] is not None)
        return msgspec.convert(good, Settings, strict=False)

    def _may_hold_a_key(self) -> bool:
        """False only where the damaged file shows that it has none."""
        with suppress(OSError), self._path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES).replace(b"\0", b"")
            if b"api_key" in text:
                return bool(re.search(rb'api_key(?!"\s*:\s*""\s*[,}])', text))
            return not (b'"' in text and text.rstrip().endswith(b"}"))
        return True

    def _repair(self, title: str, good: dict[str, Any], *, lost_key: bool) -> Settings:
        if lost_key:
            good = good | {"api_key": new_api_key()}
            title += " The API is locked with a new key, which the API page and settings.json show."
        kept = aside_name(self._path)
        try:
            shutil.copy2(self._path, kept)
            self._write(good)
        except OSError:
            self._read_only, kept = True, self._path
        self.problem = Finding("settings_damaged", title, f"The old file is kept as {kept}.", "warning")
        return msgspec.convert(good, Settings, strict=False)

    def _save(self) -> Finding | None:
        if self._read_only:
            return self.problem if self._unsaved else None
        with self._lock:
            changes, self._unsaved = self._unsaved, {}
            everything = msgspec.to_builtins(msgspec.structs.replace(self.current, **self._overridden))
        if not changes:
            return None
        try:
            # Merging keeps what a second process, or a later version, has stored meanwhile.
            with suppress(ValueError):
                everything |= self._stored()
            self._write(everything | msgspec.to_builtins(changes))
        except OSError as error:
            with self._lock:
                self._unsaved = changes | self._unsaved
            log.warning("settings not saved: %s", error)
            problem = describe_os_error(error, self._path)
            self.on_problem(problem)
            return problem
        return None

    def _write(self, values: dict[str, Any]) -> None:
        write_atomically(self._path, json.dumps(values | {"format": FORMAT_VERSION}, indent=2).encode())


def _is_valid(key: str, value: object) -> bool:
    try:
        msgspec.convert({key: value}, Settings, strict=False)  # by hand, 8080 is often written "8080"
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True
