"""The chat models and embedders on this computer, wherever they are kept."""

import difflib
import os
import threading
from collections.abc import Callable, Hashable, Iterator
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.base.network import check_cancelled
from radeonchat.base.settings import Settings
from radeonchat.base.text import without_surrogates
from radeonchat.inference import Capability
from radeonchat.models.gguf.architectures import is_supported_architecture, unsupported_architecture
from radeonchat.models.gguf.names import is_companion_name, is_draft_name, is_gguf_name, model_stem
from radeonchat.models.gguf.quantisation import quantisation_in, without_quantisation
from radeonchat.models.gguf.unloadable import ollama_only, replacement_for
from radeonchat.models.hub.receipts import Receipt, all_receipts
from radeonchat.models.library.companions import Companions
from radeonchat.models.library.header_cache import prune_header_cache
from radeonchat.models.library.reading import cached_model
from radeonchat.models.stores.locations import OUR_SOURCE, find_stores
from radeonchat.models.stores.walking import Candidate, candidates_in


class LibraryEntry(Struct, frozen=True):
    name: str  # unique in the library; the command line takes it for MODEL
    path: Path
    source: str
    bytes: int = 0
    quantisation: str = ""
    other_names: tuple[str, ...] = ()
    problem: Finding | None = None  # why it cannot be used; `path` may then be a folder
    deletable: bool = False
    capabilities: tuple[Capability, ...] = ()
    lacks_projector: bool = False  # it could see, with the projector from its repository
    replacement: str = ""  # for a file that only Ollama loads: an address, or words to search the hub for

    @property
    def title(self) -> str:
        return self.name if ":" in self.name else without_quantisation(self.name)

    def matches(self, search: str) -> bool:
        text = " ".join((self.name, self.source, self.quantisation, *self.other_names)).casefold()
        return all(word in text for word in search.casefold().split())


def scan_library(
    settings: Settings,
    on_entry: Callable[[LibraryEntry], None] | None = None,
    cancel: threading.Event | None = None,
    *,
    embedders: bool = False,
) -> tuple[LibraryEntry, ...]:
    """The chat models, and `embedders` if asked, by name, the unusable last. `on_entry` hears of each."""
    receipts = {receipt.path: receipt for receipt in all_receipts()}
    unfinished = {
        receipt.folder / name
        for receipt in receipts.values()
        if not (receipt.finished or receipt.replaces or receipt.found_there)
        for name in receipt.model_files
    }
    entries: dict[Hashable, LibraryEntry] = {}
    taken: set[str] = set()
    companions = Companions()

    def wanted(entry: LibraryEntry) -> bool:
        return embedders or "embedding" not in entry.capabilities

    for candidate in _candidates(settings, list(receipts.values())):
        check_cancelled(cancel)
        if candidate.path in unfinished:
            continue
        identity = _identity(candidate.path)
        known = entries.get(identity)
        if known is not None and known.problem is None:
            names = {*known.other_names, candidate.name or model_stem(candidate.path.name), candidate.repo}
            entries[identity] = replace(known, other_names=tuple(sorted(names - {known.name, ""})))
            continue
        entry = _describe(candidate, companions)
        if entry is None or (entry.problem and known):
            continue
        receipt = receipts.get(entry.path)
        name = _unused_name(entry, taken)
        entries[identity] = replace(entry, name=name, deletable=bool(receipt and not receipt.found_there))
        if on_entry is not None and wanted(entry):
            on_entry(entries[identity])
    prune_header_cache()
    return tuple(
        sorted(
            filter(wanted, entries.values()),
            key=lambda entry: (entry.problem is not None, entry.name.casefold()),
        )
    )


def resolve_model(name_or_path: str, settings: Settings, *, usable: bool = True) -> Path:
    """An existing path wins. A name may be in any case, and may leave out the quantisation or ":latest"."""
    path = Path(os.path.expanduser(name_or_path))  # noqa: PTH111  (Path.expanduser raises on an unknown user)
    if os.path.exists(path) and not path.is_dir():  # noqa: PTH110  (Path.exists raises on too long a name)
        return path.absolute()
    wanted = name_or_path.casefold()
    entries = () if path.is_absolute() else scan_library(settings, embedders=True)
    matches = [entry for entry in entries if entry.name.casefold() == wanted]
    matches = matches or [entry for entry in entries if wanted in _loose_names(entry)]
    matches = [entry for entry in matches if entry.problem is None] or matches
    if len(matches) > 1:
        names = ", ".join(entry.name for entry in matches[:10])
        raise failure(
            "ambiguous_model", f"Several models answer to “{name_or_path}”.", f"Choose one of: {names}."
        )
    if matches and matches[0].problem and usable:
        raise RadeonChatError(matches[0].problem)
    if matches:
        return matches[0].path
    if name_or_path and os.path.isdir(path):  # noqa: PTH112
        raise failure("file_not_found", f"{path} is a folder.", "Name a .gguf file in it.")
    close = difflib.get_close_matches(name_or_path[:200], [entry.name for entry in entries], 1)
    fix = (
        f"Did you mean {close[0]}?" if close else "Check the path, or see `radeonchat models` for the names."
    )
    raise failure("file_not_found", f"There is no file or model called “{name_or_path[:300]}”.", fix)


def _loose_names(entry: LibraryEntry) -> set[str]:
    names = {entry.name, entry.title, entry.path.name, *entry.other_names}
    names |= {f"{name}:{entry.quantisation}" for name in names}
    return {form for name in names for form in (name.casefold(), name.casefold().removesuffix(":latest"))}


def _candidates(settings: Settings, receipts: list[Receipt]) -> Iterator[Candidate]:
    for receipt in receipts:
        # A model that the user deleted by hand is gone; one whose whole folder is absent may be unplugged.
        unplugged = receipt.chosen_folder and not os.path.exists(receipt.root)  # noqa: PTH110
        if receipt.finished and (unplugged or os.path.exists(receipt.path)):  # noqa: PTH110
            yield Candidate(receipt.path, OUR_SOURCE, repo=receipt.repo)
    for store in find_stores(settings):
        yield from candidates_in(store)


def _identity(path: Path) -> Hashable:
    """The same for every name of one file, hard links included."""
    try:
        status = path.stat()
    except OSError:
        return Path(os.path.realpath(path.parent), path.name)
    return (status.st_dev, status.st_ino) if status.st_ino else path.resolve()


def _describe(candidate: Candidate, companions: Companions) -> LibraryEntry | None:
    """None for what is neither a chat model nor an embedder."""
    path = candidate.path
    stem, placed_name = model_stem(path.name), f"{path.parent.name}/{path.name}"
    entry = LibraryEntry(
        candidate.name or stem,
        path,
        candidate.source,
        0,
        quantisation_in(stem),
        (candidate.repo,) * bool(candidate.repo),
    )
    if candidate.problem is not None:
        return replace(entry, problem=candidate.problem)
    try:
        model = cached_model(path, companions)
    except RadeonChatError as error:
        if error.finding.cause == "not_a_chat_model" or (
            is_gguf_name(path.name) and is_companion_name(placed_name)
        ):
            return None
        if error.finding.cause == "ollama_only" and candidate.name:
            replacement = replacement_for(candidate.name)
            return replace(entry, problem=ollama_only(candidate.name, replacement), replacement=replacement)
        return replace(entry, problem=error.finding)
    if is_draft_name(placed_name) and not model.metadata.get(f"{model.architecture}.nextn_predict_layers"):
        return None
    supported = is_supported_architecture(model.architecture)
    return replace(
        entry,
        name=candidate.name or model.name,
        path=model.path,
        bytes=model.bytes,
        quantisation=model.quantisation,
        capabilities=model.capabilities,
        lacks_projector=model.lacks_projector,
        problem=None if supported else unsupported_architecture(model.architecture),
    )


def _unused_name(entry: LibraryEntry, taken: set[str]) -> str:
    plain = " ".join(without_surrogates(entry.name[:200]).split())
    name, number = plain, 1
    while name.casefold() in taken:
        number += 1
        name = f"{plain} ({number})"
    taken.add(name.casefold())
    return name
