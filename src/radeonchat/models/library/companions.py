"""Finds the projector and the MTP head that lie with a model."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.findings import RadeonChatError
from radeonchat.models.gguf.capabilities import mentions_pictures
from radeonchat.models.gguf.compatibility import draft_mismatch, projector_mismatch
from radeonchat.models.gguf.info import ModelInfo, read_model_with
from radeonchat.models.gguf.names import is_companion_name, is_gguf_name, model_stem, repo_in_path, repo_root
from radeonchat.models.gguf.quantisation import companion_rank, quantisation_in, without_quantisation
from radeonchat.models.library.header_cache import cached_header
from radeonchat.models.stores.ollama import ollama_projectors

_HEAD_FOLDER = "MTP"
_COMMON_WORDS = frozenset(
    {"mmproj", "proj", "projector", "vision", "encoder", "mtp", "assistant", "ggml", "gguf", "model"}
)
_PROJECTOR_MARK = b"general.architecture\x08\0\0\0\x04\0\0\0\0\0\0\0clip"

Name = frozenset[str]  # its words, without those that differ between the files of one model


class _Folder(NamedTuple):
    companions: list[ModelInfo]
    model_names: set[Name]
    claimed: set[Path]  # the companions that are named after one of those models


class Companions:
    """Reads each folder once, so use one for a whole scan, and a new one later."""

    def __init__(self) -> None:
        self._folder, self._named_by_ollama = cache(_read_folder), cache(ollama_projectors)

    def add_to(self, model: ModelInfo) -> ModelInfo:
        if model.kind != "chat":
            return model
        home = self._folder(model.path.parent)
        files = [file for place in _places(model.path) for file in self._folder(place).companions]
        named = self._named_by_ollama(model.path.parent).get(model.path, ())
        projectors = list(_readable(named)) or [
            file for file in files if file.kind == "projector" and _belongs(file, model, home)
        ]
        heads = [file for file in files if file.kind == "draft"]
        return replace(
            model,
            projector=_best(model, [file for file in projectors if not projector_mismatch(model, file)]),
            head=_best(model, [f for f in heads if not (draft_mismatch(model, f) or model.has_own_head)]),
        )


def _places(model: Path) -> Iterable[Path]:
    root = repo_root(model)
    places = [model.parent, root, root / _HEAD_FOLDER]
    if root.parent.name == "snapshots":  # the hub's cache keeps each file under the commit that it came from
        places += sorted(root.parent.glob("*"))
    if repo := repo_in_path(model):
        places.append(folders.models_dir() / repo)  # where a projector for another app's model is saved
    return dict.fromkeys(places)


def _read_folder(folder: Path) -> _Folder:
    try:
        files = [folder / name for name in sorted(os.listdir(folder)) if is_gguf_name(name)]  # noqa: PTH208
    except OSError:
        files = []
    paths = [file for file in files if _is_companion(file)]
    companions, models = list(_readable(paths)), {_name(file.name) for file in {*files} - {*paths}}
    return _Folder(companions, models, {file.path for file in companions if _shared_words(file, models)})


def _is_companion(file: Path) -> bool:
    with suppress(OSError):
        return is_companion_name(f"{file.parent.name}/{file.name}") or (
            file.is_file() and _starts_like_a_projector(file, file.stat().st_mtime_ns)
        )
    return False


@lru_cache(maxsize=4096)
def _starts_like_a_projector(file: Path, _changed: int) -> bool:
    with file.open("rb", buffering=0) as stream:
        return _PROJECTOR_MARK in stream.read(256)


def _readable(paths: Iterable[Path]) -> Iterator[ModelInfo]:
    for path in paths:
        with suppress(RadeonChatError):  # a damaged companion must not keep the model from chatting
            yield read_model_with(cached_header, path, ("projector", "draft"))


def _belongs(projector: ModelInfo, model: ModelInfo, home: _Folder) -> bool:
    """Widths can agree by chance, and a model that is given a stranger's projector describes nonsense."""
    if _shared_words(projector, _names(model)):
        return True
    if mentions_pictures(model.chat_template):
        return projector.path not in home.claimed
    return len(home.model_names) <= 1 and not _name(projector.path.name)


def _shared_words(companion: ModelInfo, model_names: Iterable[Name]) -> int:
    """The length of the companion's name if it is all within one of the model's, else 0."""
    own = _names(companion)
    return max((len(name) for theirs in model_names for name in own if name <= theirs), default=0)


def _names(file: ModelInfo) -> tuple[Name, Name]:
    return _name(file.path.name), _name(str(file.metadata.get("general.name", ""))[:200])


@lru_cache(maxsize=4096)
def _name(text: str) -> Name:
    stem = model_stem(text)
    plain = "" if stem.upper() == quantisation_in(stem) else without_quantisation(stem)
    return frozenset(re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", plain.casefold())) - _COMMON_WORDS


def _best(model: ModelInfo, files: list[ModelInfo]) -> ModelInfo | None:
    def rank(file: ModelInfo) -> tuple[int, int, int]:
        return -_shared_words(file, _names(model)), companion_rank(file.quantisation), file.bytes

    return min(files, key=rank, default=None)
