"""The record of each download: what lets it resume after a restart, and what makes it ours to delete."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.download import partial_bytes, partial_files
from radeonchat.base.files import write_atomically
from radeonchat.base.findings import failure
from radeonchat.models.hub.address import is_repo_name, is_safe_path
from radeonchat.models.hub.repository import RemoteFile, Variant

FORMAT_VERSION = 1
_WAITING = ".new"


class Receipt(Struct, frozen=True):
    repo: str
    commit: str
    variant: Variant
    chosen_folder: str  # empty for our own, which moves with the app's data
    licence: str = ""
    found_there: tuple[str, ...] = ()  # files that were in place already, and so are not ours
    finished: bool = False
    replaces: "Receipt | None" = None  # an older version, which stays usable until this one is whole
    format: int = FORMAT_VERSION
    companions: tuple[RemoteFile, ...] = ()  # its projector and head, shared with other quantisations
    awaited: tuple[str, ...] | None = None  # not yet put in place by us, so a file found there is not ours

    @property
    def files(self) -> tuple[RemoteFile, ...]:
        return (*self.variant.files, *self.companions)

    @property
    def bytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def root(self) -> Path:
        return Path(self.chosen_folder) if self.chosen_folder else folders.models_dir()

    @property
    def folder(self) -> Path:
        return self.root / self.repo

    @property
    def name(self) -> str:
        return self.repo.partition("/")[2]

    @property
    def title(self) -> str:
        return download_title(self.repo, self.variant)

    @property
    def model_files(self) -> tuple[str, ...]:
        if self.variant.converted:
            return (f"{self.name}-{self.variant.label}.gguf",)
        return tuple(file.path for file in self.variant.files)

    @property
    def path(self) -> Path:
        return self.folder / self.model_files[0]

    @property
    def present(self) -> tuple[str, ...]:
        return tuple(name for name in self.model_files if os.path.exists(self.folder / name))  # noqa: PTH110

    @property
    def arrivals(self) -> Path:
        """Where the repository's files land. What is to be converted is kept only until then."""
        return self.folder / f".to-convert-{self.variant.label}" if self.variant.converted else self.folder

    def target(self, file: RemoteFile) -> Path:
        """Changed parts of a split model wait beside the old ones: a mix of two versions is no model."""
        old = self.replaces.variant.files if self.replaces and len(self.model_files) > 1 else None
        waits = old and file in self.variant.files and file not in old
        return self.arrivals / (file.path + _WAITING if waits else file.path)

    def may_replace(self, target: Path) -> bool:
        return all(self.folder / name != target for name in self.awaited or ())

    def bytes_on_disk(self) -> int:
        total = 0
        for file in self.files:
            target = self.target(file)
            with suppress(OSError):
                # In an update, a split model's target is never an outdated file.
                part = len(self.model_files) > 1 and file in self.variant.files
                whole = target.exists() and (self.variant.converted or part or not self.replaces)
                total += min(file.size, target.stat().st_size if whole else partial_bytes(target))
        return total


def download_title(repo: str, variant: Variant) -> str:
    return f"{repo.partition('/')[2].removesuffix('-GGUF')} {variant.label}"


def _records() -> Path:
    return folders.data_dir() / "downloads"


def _record_of(receipt: Receipt) -> Path:
    place = Path(receipt.chosen_folder, receipt.repo, receipt.model_files[0])
    return _records() / f"{hashlib.sha256(bytes(place)).hexdigest()[:24]}.json"


def save_receipt(receipt: Receipt) -> None:
    write_atomically(_record_of(receipt), msgspec.json.encode(receipt))


def all_receipts() -> list[Receipt]:
    """A record that cannot be read is left alone; its model merely stops being deletable here."""
    receipts = []
    for record in sorted(_records().glob("*.json")):
        with suppress(OSError, ValueError):
            receipt = msgspec.json.decode(record.read_bytes(), type=Receipt)
            paths = [receipt.variant.label, *(file.path for file in receipt.files)]
            safe = is_repo_name(receipt.repo) and len(paths) > 1 and all(map(is_safe_path, paths))
            if safe and receipt.format == FORMAT_VERSION:
                receipts.append(_noting_strangers(receipt))
    return receipts


def _noting_strangers(receipt: Receipt) -> Receipt:
    """Counts the model files that somebody else has put in place since."""
    if receipt.finished or receipt.replaces:
        return receipt
    # Older records lack `awaited`; a partial file then shows what had not arrived.
    names = (file.path for file in receipt.files if partial_files(receipt.folder / file.path))
    awaited = tuple(names) if receipt.awaited is None else receipt.awaited
    theirs = {*receipt.found_there, *(name for name in awaited if name in receipt.present)}
    found_there = tuple(name for name in receipt.model_files if name in theirs)
    return replace(receipt, awaited=awaited, found_there=found_there)


def receipt_for(path: Path) -> Receipt | None:
    return next((receipt for receipt in all_receipts() if receipt.path == path), None)


def delete_model(path: Path) -> None:
    receipt = receipt_for(path)
    if receipt is None or receipt.found_there:
        title = f"RadeonChat did not download {path.name}, so it will not delete it."
        raise failure(
            "not_ours", title, "Delete it in the program that it belongs to, or in your file manager."
        )
    _discard(receipt)


def abandon(ordered: Receipt) -> None:
    """Undoes an unfinished download. A model that was usable before, or has become so since, stays."""
    receipt = receipt_for(ordered.path)
    if receipt is None:
        return
    if receipt.finished or receipt.replaces:
        _remove_partial_files(receipt)
        save_receipt(receipt.replaces or receipt)
    else:
        _discard(receipt)


def neighbours(receipt: Receipt) -> list[Receipt]:
    """Our other downloads into its folder."""
    return [
        other for other in all_receipts() if other.folder == receipt.folder and other.path != receipt.path
    ]


def _own_companions(receipt: Receipt) -> set[str]:
    shared = {file.path for other in neighbours(receipt) for file in other.files}
    return {file.path for file in receipt.companions} - shared


def _remove_partial_files(receipt: Receipt) -> None:
    if receipt.variant.converted:
        shutil.rmtree(receipt.arrivals, ignore_errors=True)
    for name in (*receipt.model_files, *_own_companions(receipt)):
        waiting = receipt.folder / (name + _WAITING)
        for part in (*partial_files(receipt.folder / name), *partial_files(waiting), waiting):
            part.unlink(missing_ok=True)


def _discard(receipt: Receipt) -> None:
    _remove_partial_files(receipt)
    theirs = {*receipt.found_there, *(receipt.awaited or ())}
    if receipt.found_there and receipt.present == receipt.model_files:
        theirs.update(receipt.model_files)  # whoever completed the model may have copied over our parts too
    for name in {*receipt.model_files, *_own_companions(receipt)} - theirs:
        (receipt.folder / name).unlink(missing_ok=True)
    _record_of(receipt).unlink(missing_ok=True)
    for name in (*(file.path for file in receipt.companions), receipt.model_files[0]):
        with suppress(OSError):
            for folder in Path(receipt.repo, name).parents[:-1]:
                (receipt.root / folder).rmdir()
