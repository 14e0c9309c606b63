"""Finds the projector and the MTP head that lie with a model."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from radeonchat.base import folders
from radeonchat.base.findings import RadeonChatError
from radeonchat.models.capabilities import mentions_pictures
from radeonchat.models.compatibility import draft_mismatch, projector_mismatch
from radeonchat.models.header_cache import cached_header
from radeonchat.models.info import ModelInfo, read_model_with
from radeonchat.models.names import is_companion_name, is_gguf_name, model_stem, repo_in_path, repo_root
from radeonchat.models.ollama import ollama_projectors
from radeonchat.models.quantisation import companion_rank, without_quantisation

_HEAD_FOLDER = "MTP"
_SMALL_TALK = re.compile(r"mmproj|mtp|assistant|projector|ggml|gguf|model|[\W_]")
_PROJECTOR_MARK = b"general.architecture\x08\0\0\0\x04\0\0\0\0\0\0\0clip"


def with_companions(model: ModelInfo) -> ModelInfo:
    if model.kind != "chat":
        return model
    named = list(_readable(ollama_projectors(model.path)))
    nearby, neighbours = _nearby(model.path)
    files = list(_readable(nearby))
    alone = len({_family(path.name) for path in neighbours}) <= 1
    projectors = named or [
        file for file in files if file.kind == "projector" and _belongs(file, model, alone)
    ]
    heads = [file for file in files if file.kind == "draft" and not model.has_own_head]
    return replace(
        model,
        projector=_best(model, [file for file in projectors if not projector_mismatch(model, file)]),
        head=_best(model, [file for file in heads if not draft_mismatch(model, file)]),
    )


def _nearby(path: Path) -> tuple[list[Path], list[Path]]:
    """The companions in reach of a model, and the other files of its folder."""
    folder, root = path.parent, repo_root(path)
    places = [folder, root, root / _HEAD_FOLDER]
    if repo := repo_in_path(path):
        places.append(folders.models_dir() / repo)  # where a projector for another app's model is saved
    files = [file for place in dict.fromkeys(places) for file in _gguf_files(place)]
    companions = [file for file in files if _is_companion(file)]
    return companions, [file for file in files if file.parent == folder and file not in companions]


def _gguf_files(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if is_gguf_name(name)]  # noqa: PTH208
    except OSError:
        return []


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


def _readable(paths: list[Path]) -> Iterator[ModelInfo]:
    for path in paths:
        with suppress(RadeonChatError):  # a damaged companion must not keep the model from chatting
            yield read_model_with(cached_header, path, ("projector", "draft"))


def _belongs(projector: ModelInfo, model: ModelInfo, alone: bool) -> bool:
    """Widths can agree by chance, and a model that is given a stranger's projector describes nonsense."""
    return (
        _shares_a_name(projector, model)
        or mentions_pictures(model.chat_template)
        or (alone and not _family(projector.path.name))
    )


def _shares_a_name(companion: ModelInfo, model: ModelInfo) -> bool:
    ours, theirs = (
        {_family(file.path.name), _family(str(file.metadata.get("general.name", "")))} - {""}
        for file in (companion, model)
    )
    return any(a in b or b in a for a in ours for b in theirs)


def _family(name: str) -> str:
    """A name without what differs between the files of one model."""
    return _SMALL_TALK.sub("", without_quantisation(model_stem(name)).casefold())


def _best(model: ModelInfo, files: list[ModelInfo]) -> ModelInfo | None:
    def rank(file: ModelInfo) -> tuple[bool, int, int]:
        return not _shares_a_name(file, model), companion_rank(file.quantisation), file.bytes

    return min(files, key=rank, default=None)
