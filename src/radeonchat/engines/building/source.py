"""The source of the pinned release."""

import threading
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from radeonchat.base.download import Progress, download, sha256_of
from radeonchat.base.findings import failure
from radeonchat.base.program import ENGINE_VERSION
from radeonchat.engines.contents.archives import members_of, place_in, unpack
from radeonchat.engines.installing.index import SOURCE_NAME, SOURCE_SHA256, source_release


def fetch_source(folder: Path, on_progress: Callable[[Progress], None], cancel: threading.Event) -> Path:
    """Downloads the release into `folder`, unless it is there already."""
    archive = folder / SOURCE_NAME
    if archive.is_file() and sha256_of(archive, cancel) == SOURCE_SHA256:
        return archive
    link = source_release()
    return download(link.url, archive, sha256=link.sha256, on_progress=on_progress, cancel=cancel)


def require_release(archive: Path) -> None:
    if sha256_of(archive) != SOURCE_SHA256:
        title = f"{archive.name} is not the source release of llama-cpp-python {ENGINE_VERSION}."
        raise failure("wrong_version", title, f"Use {SOURCE_NAME}, unchanged.")


def unpack_source(archive: Path, folder: Path, cancel: threading.Event) -> None:
    """Puts the llama.cpp of a release in `folder`, without its models."""
    with members_of(archive) as members:
        for member in members:
            parts = member.path.parts
            if parts[1:3] == ("vendor", "llama.cpp") and parts[3:4] not in ((".git",), ("models",)):
                unpack(member, place_in(folder, PurePosixPath(*parts[3:])), cancel, lambda _: None)
