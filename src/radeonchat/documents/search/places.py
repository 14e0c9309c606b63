"""Where indexes are kept: one file for each chat, and a few for the command line."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from radeonchat.base import folders
from radeonchat.base.digest import digest
from radeonchat.documents.attachment import Attachment

_KEPT_WITHOUT_CHAT = 8


def index_path(chat: str, attachments: Sequence[Attachment] = ()) -> Path:
    """Without a chat, the same files find the same index again."""
    names = sorted(attachment.folder or attachment.name for attachment in attachments)
    stem = f"chat-{digest(chat)}" if chat else f"ask-{digest(names)}"
    return folders.cache_dir() / "documents" / f"{stem}.sqlite"


def delete_index(chat: str) -> None:
    """With no chat, those of the command line. Raises OSError if one stays."""
    path = index_path(chat)
    for each in [path] if chat else list(path.parent.glob("ask-*.sqlite")):
        delete_file(each)


def delete_file(path: Path) -> None:
    for file in (path, path.with_name(f"{path.name}-journal")):
        if file.exists():  # on a read-only drive, unlinking fails even where there is no file
            file.unlink(missing_ok=True)


def delete_oldest_without_chat(newest: Path) -> None:
    with suppress(OSError):
        newest.touch()
        paths = sorted(newest.parent.glob("ask-*.sqlite"), key=lambda path: path.stat().st_mtime)
        for path in paths[:-_KEPT_WITHOUT_CHAT]:
            delete_file(path)
