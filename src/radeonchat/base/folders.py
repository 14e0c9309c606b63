"""Where the app keeps things. RADEONCHAT_HOME moves all of them. Nothing here creates a folder."""

import os
from pathlib import Path

from platformdirs import PlatformDirs

_STANDARD = PlatformDirs("radeonchat", appauthor=False)


def _folder(name: str, standard: Path) -> Path:
    home = os.environ.get("RADEONCHAT_HOME")
    return Path(home).expanduser().absolute() / name if home else standard


def config_dir() -> Path:
    return _folder("config", _STANDARD.user_config_path)


def data_dir() -> Path:
    return _folder("data", _STANDARD.user_data_path)


def cache_dir() -> Path:
    return _folder("cache", _STANDARD.user_cache_path)


def log_dir() -> Path:
    return _folder("logs", _STANDARD.user_log_path)


def models_dir() -> Path:
    return data_dir() / "models"
