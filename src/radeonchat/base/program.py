"""Names and versions of the program itself."""

import sys

APP_NAME = "RadeonChat"
# The bindings and every engine's libraries must be of this llama-cpp-python release.
ENGINE_VERSION = "0.3.38"
COMMANDS = (
    "ask",
    "bench",
    "chats",
    "doctor",
    "engines",
    "explain",
    "models",
    "plan",
    "pull",
    "serve",
    "tools",
)
WORKER_FLAG = "--worker"
READER_FLAG = "--read-document"
TRAY_FLAG = "--tray"  # opens no window, as at login


def is_frozen() -> bool:
    return bool(getattr(sys, "frozen", False))
