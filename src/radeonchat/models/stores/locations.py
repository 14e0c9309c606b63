"""Where other programs keep their models. Their settings are read as hints: a broken one is passed over."""

import configparser
import json
import os
import shlex
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Literal, TypeGuard

from msgspec import Struct

from radeonchat.base import folders
from radeonchat.base.settings import Settings
from radeonchat.base.text import MIB

MAX_SETTINGS_BYTES = 4 * MIB
OUR_SOURCE = "RadeonChat"
SYSTEM_ROOT = Path("/")
# Of Ollama's install script, of distributions' packages, and of the snap.
_OLLAMA_SERVICES = (
    "usr/share/ollama/.ollama/models",
    "var/lib/ollama",
    "var/lib/ollama/.ollama/models",
    "var/snap/ollama/common/models",
)

Layout = Literal["files", "ollama", "jan", "hub_cache"]


class Store(Struct, frozen=True):
    source: str
    folder: Path
    layout: Layout = "files"
    expected: bool = False  # someone chose this folder, so its absence is worth a word


def find_stores(settings: Settings) -> list[Store]:
    """In order of precedence: a file in several stores is listed under the first."""
    stores = [
        Store(OUR_SOURCE, folders.models_dir()),
        *_ollama(),
        *_lm_studio(),
        *_jan(),
        *_gpt4all(),
        *_hugging_face(),
        *_lemonade(),
        *_llama_cpp(),
        *_chosen(OUR_SOURCE, settings.download_folder),
        *(store for folder in settings.model_folders for store in _added(folder)),
    ]
    unique: dict[tuple[Path, Layout], Store] = {}
    for store in stores:
        unique.setdefault((store.folder, store.layout), store)
    return list(unique.values())


def with_folder(settings: Settings, folder: Path) -> tuple[str, ...]:
    return (*without_folder(settings, folder), os.path.abspath(folder))  # noqa: PTH100  (links stay unresolved)


def without_folder(settings: Settings, folder: Path) -> tuple[str, ...]:
    gone = Path(os.path.abspath(folder))  # noqa: PTH100
    return tuple(kept for kept in settings.model_folders if Path(kept) not in (folder, gone))


def hugging_face_home() -> Path:
    return _path(os.environ.get("HF_HOME")) or _xdg("XDG_CACHE_HOME", ".cache") / "huggingface"


def read_small_file(path: Path) -> bytes:
    """Empty if it is absent, unreadable or no ordinary file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_SETTINGS_BYTES)
    return b""


def read_json_object(path: Path) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(read_small_file(path)), dict):
            return value
    return {}


def is_path_text(value: object) -> TypeGuard[str]:
    """Whether the system could be asked for a file of this name."""
    try:
        return isinstance(value, str) and b"\0" not in os.fsencode(value)
    except UnicodeEncodeError:
        return False


def _added(folder: str) -> Iterator[Store]:
    for store in _chosen("Folder", folder):
        yield Store("Ollama", store.folder, "ollama")
        yield store


def _ollama() -> Iterator[Store]:
    yield from _chosen("Ollama", os.environ.get("OLLAMA_MODELS"), "ollama")
    yield Store("Ollama", Path.home() / ".ollama/models", "ollama")
    if _on_windows():
        database = _data_home("LOCALAPPDATA") / "Ollama/db.sqlite"
        # Even a read-only connection would leave files beside the database; an immutable one does not.
        with (
            suppress(sqlite3.Error),
            closing(sqlite3.connect(f"{database.as_uri()}?immutable=1", uri=True)) as db,
        ):
            for (folder,) in db.execute("SELECT models FROM settings").fetchall():
                yield from _chosen("Ollama", folder, "ollama")
        return
    yield from (Store("Ollama", SYSTEM_ROOT / folder, "ollama") for folder in _OLLAMA_SERVICES)
    units = SYSTEM_ROOT / "etc/systemd/system"
    for unit in (units / "ollama.service", *units.glob("ollama.service.d/*.conf")):
        for line in _text(unit).splitlines():
            key, _, values = line.partition("=")
            with suppress(ValueError):
                for value in shlex.split(values) if key.strip() == "Environment" else ():
                    if value.startswith("OLLAMA_MODELS="):
                        yield from _chosen("Ollama", value.partition("=")[2], "ollama")


def _lm_studio() -> Iterator[Store]:
    pointer = _text(Path.home() / ".lmstudio-home-pointer").strip()
    with suppress(ValueError):
        pointer = json.loads(pointer) if pointer.startswith('"') else pointer
    moved = [home for home in (_path(os.environ.get("LMSTUDIO_HOME")), _path(pointer)) if home]
    homes = [*moved, Path.home() / ".cache/lm-studio", Path.home() / ".lmstudio"]
    for folder in (*homes, _config_home() / "LM Studio"):
        chosen = _path(read_json_object(folder / "settings.json").get("downloadsFolder"))
        if chosen and chosen.parent not in homes:
            yield Store("LM Studio", chosen, expected=True)
    for home in homes:
        yield Store("LM Studio", home / "models")


def _jan() -> Iterator[Store]:
    home = _data_home("APPDATA") / "Jan"
    yield Store("Jan", home / "data", "jan")
    yield from _chosen("Jan", read_json_object(home / "settings.json").get("data_folder"), "jan")


def _gpt4all() -> Iterator[Store]:
    yield Store("GPT4All", _data_home("LOCALAPPDATA") / "nomic.ai/GPT4All")
    ini = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        ini.read_string(_text(_config_home() / "nomic.ai/GPT4All.ini"))
        yield from _chosen("GPT4All", ini.get("General", "modelPath").strip('"').replace("\\\\", "\\"))


def _hugging_face() -> Iterator[Store]:
    moved = os.environ.get("HF_HUB_CACHE") or os.environ.get("HUGGINGFACE_HUB_CACHE")
    yield Store("Hugging Face", _path(moved) or hugging_face_home() / "hub", "hub_cache")


def _lemonade() -> Iterator[Store]:
    config = read_json_object(Path.home() / ".cache/lemonade/config.json")
    yield from _chosen("Lemonade", config.get("models_dir"), "hub_cache")
    yield from _chosen("Lemonade", config.get("extra_models_dir"))


def _llama_cpp() -> Iterator[Store]:
    caches = _data_home("LOCALAPPDATA") if _on_windows() else _xdg("XDG_CACHE_HOME", ".cache")
    yield Store("llama.cpp", _path(os.environ.get("LLAMA_CACHE")) or caches / "llama.cpp")


def _chosen(source: str, value: object, layout: Layout = "files") -> Iterator[Store]:
    if folder := _path(value):
        yield Store(source, folder, layout, expected=True)


def _path(value: object) -> Path | None:
    """None for anything but an absolute path, such as Lemonade's "auto"."""
    if not is_path_text(value):
        return None
    path = Path(os.path.expanduser(value))  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    return path if path.is_absolute() else None


def _text(path: Path) -> str:
    return read_small_file(path).decode("utf-8-sig", "replace")


def _on_windows() -> bool:
    return sys.platform == "win32"


def _xdg(variable: str, default: str) -> Path:
    return _path(os.environ.get(variable)) or Path.home() / default


def _data_home(windows_variable: str) -> Path:
    if _on_windows():
        return _xdg(windows_variable, "AppData/Roaming" if windows_variable == "APPDATA" else "AppData/Local")
    return _xdg("XDG_DATA_HOME", ".local/share")


def _config_home() -> Path:
    return _data_home("APPDATA") if _on_windows() else _xdg("XDG_CONFIG_HOME", ".config")
