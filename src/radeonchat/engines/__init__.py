"""Native libraries per backend: finding, inspecting, installing and building them, and starting each."""

from radeonchat.engines.building.build import Recipe, build_engine, prepare_build
from radeonchat.engines.contents.inspection import Contents, inspect_path
from radeonchat.engines.discovery import Engine, find_engines
from radeonchat.engines.installing.install import (
    install_engine,
    install_from_file,
    is_installed,
    remove_engine,
)
from radeonchat.engines.launching.launch import Launch, launches
from radeonchat.engines.status import STATE_NAMES, BackendStatus, backend_status, backend_statuses

__all__ = [
    "STATE_NAMES",
    "BackendStatus",
    "Contents",
    "Engine",
    "Launch",
    "Recipe",
    "backend_status",
    "backend_statuses",
    "build_engine",
    "find_engines",
    "inspect_path",
    "install_engine",
    "install_from_file",
    "is_installed",
    "launches",
    "prepare_build",
    "remove_engine",
]
