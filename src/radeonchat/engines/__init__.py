"""Native libraries per backend: finding, inspecting, installing and building them, and starting each rightly."""

from radeonchat.engines.discovery import Engine, find_engines
from radeonchat.engines.inspection import Contents, inspect_path
from radeonchat.engines.launch import Launch, launches

__all__ = ["Contents", "Engine", "Launch", "find_engines", "inspect_path", "launches"]
