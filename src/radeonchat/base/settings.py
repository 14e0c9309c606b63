"""The user's settings: one JSON file, read at the start and written on a thread of its own."""

import json
import logging
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from difflib import SequenceMatcher
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.files import copy_aside, describe_os_error, write_atomically
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.load_options import LoadOptions

FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 * 2**20

_NEWER = Finding(
    "newer_format",
    "These settings come from a newer RadeonChat, so changes will not be saved.",
    "Update RadeonChat.",
    "warning",
)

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
    """Safe to use from any thread. `update` returns at once; `flush` waits for the disk.

    Whenever the file may hold an API key that cannot be read, the API gets a new key instead of none.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or folders.config_dir() / "settings.json"
        self._lock = threading.Lock()
        self._writer = ThreadPoolExecutor(1, "settings")
        self._unsaved: dict[str, Any] = {}
        self._overridden: dict[str, Any] = {}  # the stored values that `override` hides
        self.on_problem: Callable[[Finding], None] = lambda finding: None
        self.problem: Finding | None = None  # what was wrong with the file at the start
        self.current = msgspec.convert(self._load(), Settings, strict=False)

    def update(self, **changes: Any) -> None:
        with self._lock:
            self.current = replace(self.current, **changes)
            self._unsaved |= changes
        self._writer.submit(self._save)

    def override(self, **changes: Any) -> None:
        """For this process alone, as a command's options are."""
        with self._lock:
            self._overridden = {key: getattr(self.current, key) for key in changes} | self._overridden
            self.current = replace(self.current, **changes)

    def flush(self) -> Finding | None:
        """Why some change could not be saved, if so."""
        return self._writer.submit(self._save).result()

    def save(self, **changes: Any) -> None:
        """Waits for the disk, and raises if the changes did not reach it."""
        self.update(**changes)
        if problem := self.flush():
            raise RadeonChatError(replace(problem, severity="error"))

    def _load(self) -> dict[str, Any]:
        try:
            stored = _read(self._path)
        except OSError as error:
            reason = describe_os_error(error, self._path)
            title = "The settings could not be read, so the defaults are in use and the API is locked."
            self.problem = Finding(reason.cause, title, reason.message)
            return {"api_key": new_api_key()}
        values = stored.values | ({"api_key": new_api_key()} if stored.key_is_lost else {})
        if stored.is_newer:
            self.problem = _NEWER
        elif stored.damage:
            try:
                kept = copy_aside(self._path)
                self._write(values)
                self.problem = _damage_report(stored.damage, kept, new_key=stored.key_is_lost)
            except OSError as error:
                title = stored.damage + (" The API is locked." if stored.key_is_lost else "")
                fix = f"It could not be repaired. {describe_os_error(error, self._path).message}"
                self.problem = Finding("settings_damaged", title, fix, "warning")
        return values

    def _save(self) -> Finding | None:
        with self._lock:
            changes, self._unsaved = self._unsaved, {}
            known = msgspec.to_builtins(replace(self.current, **self._overridden))
        if not changes:
            return None
        try:
            problem = self._merge(known, msgspec.to_builtins(changes))
        except OSError as error:
            log.warning("settings not saved: %s", error)
            problem = describe_os_error(error, self._path)
        if problem:
            with self._lock:
                self._unsaved = changes | self._unsaved
            if problem != self.problem:
                self.on_problem(problem)
        return problem

    def _merge(self, known: dict[str, Any], changes: dict[str, Any]) -> Finding | None:
        """Keeps what a second process, or the user's editor, has stored meanwhile."""
        stored = _read(self._path)
        if stored.is_newer:
            return _NEWER
        values = known | stored.values | changes
        if needs_key := stored.key_is_lost and not values["api_key"] and "api_key" not in changes:
            values["api_key"] = new_api_key()
        kept = copy_aside(self._path) if stored.damage else None
        self._write(values)
        if needs_key:
            with self._lock:
                self.current = replace(self.current, api_key=values["api_key"])
        if kept:
            self.on_problem(_damage_report(stored.damage, kept, new_key=needs_key))
        return None

    def _write(self, values: dict[str, Any]) -> None:
        content = json.dumps(values | {"format": FORMAT_VERSION}, indent=2).encode()
        write_atomically(self._path.resolve(), content)  # a link, as into a folder of dotfiles, stays one


def _damage_report(damage: str, kept: Path, *, new_key: bool) -> Finding:
    locked = (
        " The API is locked with a new key, which the API page and settings.json show." if new_key else ""
    )
    return Finding("settings_damaged", damage + locked, f"The old file is kept as {kept}.", "warning")


class _Stored(Struct, frozen=True):
    values: dict[str, Any] = {}  # those that can be used, and those of later versions
    damage: str = ""
    key_is_lost: bool = False

    @property
    def is_newer(self) -> bool:
        return isinstance(version := self.values.get("format"), int) and version > FORMAT_VERSION


def _read(path: Path) -> _Stored:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES)
    except (FileNotFoundError, NotADirectoryError):
        if path.is_symlink() or (path.parent.is_symlink() and not path.parent.exists()):
            raise  # the file may be on a drive that is not there
        return _Stored()
    try:
        # json.loads takes the byte-order marks and UTF-16 that Windows editors write.
        values = json.loads(content, object_pairs_hook=_without_blank_repeats)
        if not isinstance(values, dict):
            raise ValueError("not a JSON object")
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        damage = f"The settings file was damaged{where}, so none of it is used."
        keys = re.findall(rb'(?i)api.?key("\s*:\s*""\s*[,}])?', content.replace(b"\0", b""))
        return _Stored({}, damage, key_is_lost=not (keys and all(keys)))
    misspelt = set() if values.get("api_key") else set(filter(_resembles_api_key, values))
    bad = {name for name, value in values.items() if name in misspelt or not _is_valid(name, value)}
    damage = f"Some settings had a wrong name or value, and were reset: {', '.join(sorted(bad))}."
    usable = {name: value for name, value in values.items() if name not in bad}
    return _Stored(usable, damage if bad else "", key_is_lost=bool(misspelt) or "api_key" in bad)


def _without_blank_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A line that was added by hand counts, even if the file has that setting again, empty, further down."""
    return dict(pairs) | {name: value for name, value in pairs if value != ""}


def _resembles_api_key(name: str) -> bool:
    unknown = name not in (*Settings.__struct_fields__, "format")
    alike = "api_key" in name or SequenceMatcher(None, name.lower()[:50], "api_key").ratio() >= 0.7
    return unknown and alike


def _is_valid(name: str, value: object) -> bool:
    try:
        msgspec.convert({name: value}, Settings, strict=False)  # by hand, 8080 is often written "8080"
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True
