"""What the user has agreed to, by fingerprint. A file that cannot be read grants nothing."""

from pathlib import Path

import msgspec
from msgspec import Struct

from radeonchat.base import folders
from radeonchat.base.files import write_atomically


class Consent(Struct, frozen=True):
    servers: dict[str, str] = {}  # by name: those whose command the user has seen
    tools: dict[str, str] = {}  # by id: those that run without asking


def read_consent() -> Consent:
    try:
        return msgspec.json.decode(_path().read_bytes(), type=Consent)
    except (OSError, ValueError, msgspec.DecodeError, RecursionError):
        return Consent()


def write_consent(consent: Consent) -> None:
    write_atomically(_path(), msgspec.json.format(msgspec.json.encode(consent)))


def _path() -> Path:
    return folders.config_dir() / "tool-consent.json"
