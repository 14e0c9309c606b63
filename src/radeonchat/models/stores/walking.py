"""Finds the files in a store that may be models, without opening them."""

import os
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from msgspec import Struct

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import Finding
from radeonchat.models.gguf.names import is_gguf_name, is_meaningless, model_stem, parse_shard, repo_in_path
from radeonchat.models.gguf.unloadable import whole_name
from radeonchat.models.stores.locations import Store, is_path_text, read_small_file
from radeonchat.models.stores.ollama import ollama_models

MAX_NAMES_PER_STORE = 200_000
_SYSTEM_FOLDERS = ("lost+found", "System Volume Information", "$RECYCLE.BIN")


class Candidate(Struct, frozen=True):
    path: Path
    source: str
    name: str = ""  # what its store calls it, if anything
    repo: str = ""
    problem: Finding | None = None


def candidates_in(store: Store) -> Iterator[Candidate]:
    try:
        os.scandir(store.folder).close()
        if store.layout == "ollama":
            yield from _ollama(store)
        elif store.layout == "jan":
            yield from _jan(store)
        else:
            yield from _files(store)
    except (FileNotFoundError, NotADirectoryError):
        if store.expected:
            title = f"The folder {store.folder} is not there."
            yield _trouble(store, store.folder, Finding("folder_missing", title, "Is its drive plugged in?"))
    except OSError as error:
        yield _trouble(store, store.folder, describe_os_error(error, store.folder))


def _trouble(store: Store, folder: Path, problem: Finding) -> Candidate:
    return Candidate(folder, store.source, folder.name or str(folder), problem=problem)


def _ollama(store: Store) -> Iterator[Candidate]:
    for name, path, readable in ollama_models(store.folder):
        damage = Finding(
            "corrupt_model", f"Ollama's record of {name} is damaged.", "Pull it again in Ollama."
        )
        yield Candidate(path, store.source, name, problem=None if readable else damage)


def _jan(store: Store) -> Iterator[Candidate]:
    models = store.folder / "llamacpp/models"
    for record in sorted(models.rglob("model.yml")):
        import yaml

        with suppress(Exception):  # PyYAML lets out whatever the conversion of a bad value raises
            fields = yaml.safe_load(read_small_file(record))
            if not isinstance(fields, dict) or fields.get("embedding") is True:
                continue
            path, name = fields.get("model_path"), fields.get("name")
            if is_path_text(path):
                name = name if isinstance(name, str) and name else record.parent.name
                yield Candidate(store.folder / path, store.source, name)


def _files(store: Store) -> Iterator[Candidate]:
    """Follows links, and enters no folder twice."""
    waiting, entered, names_seen = deque([store.folder]), set(), 0
    while waiting:
        folder = waiting.popleft()
        try:
            if (real := os.path.realpath(folder)) in entered:
                continue
            entered.add(real)
            with os.scandir(folder) as listing:
                entries = sorted(islice(listing, MAX_NAMES_PER_STORE + 1), key=lambda entry: entry.name)
        except OSError as error:
            if folder.name not in _SYSTEM_FOLDERS:
                yield _trouble(store, folder, describe_os_error(error, folder))
            continue
        firsts: dict[str, Path] = {}
        for entry in entries:
            if entry.name.startswith((".", "incomplete-")):
                continue
            if os.path.isdir(entry):  # noqa: PTH112  (False for a link that loops, where DirEntry raises)
                if _is_worth_entering(store, folder, entry.name):
                    waiting.append(Path(entry))
            elif is_gguf_name(entry.name):
                shard = parse_shard(entry.name)
                firsts.setdefault(shard.sibling(1) if shard else entry.name, Path(entry))
            elif (whole := whole_name(entry.name)) and not (folder / whole).exists():
                firsts.setdefault(whole, Path(entry))
        yield from (_file(store, path) for path in firsts.values())
        names_seen += len(entries)
        if names_seen > MAX_NAMES_PER_STORE:
            title = f"Only the first {MAX_NAMES_PER_STORE:,} names in {store.folder} were looked at."
            yield _trouble(
                store, store.folder, Finding("too_large", title, "Add the folders that hold the models.")
            )
            return


def _is_worth_entering(store: Store, parent: Path, name: str) -> bool:
    if store.layout == "hub_cache" and parent == store.folder:
        return name.startswith("models--")
    return not (parent.name.startswith("models--") and name in ("blobs", "refs"))


def _file(store: Store, path: Path) -> Candidate:
    repo = repo_in_path(path) if any(part.startswith("models--") for part in path.parts) else ""
    nameless = repo and is_meaningless(model_stem(path.name))
    return Candidate(path, store.source, repo.rpartition("/")[2] if nameless else "", repo)
