"""Ollama's store: manifests that name blobs."""

import re
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec import Struct

from radeonchat.models.stores.locations import read_small_file

_PUBLIC_HOSTS = ("registry.ollama.ai", "ollama.com")
_WEIGHTS = "application/vnd.ollama.image.model"
_PROJECTOR = "application/vnd.ollama.image.projector"


class _Layer(Struct, rename="camel"):
    media_type: str = ""
    digest: str = ""


class _Manifest(Struct):
    """Also a list of manifests, and a member of such a list."""

    layers: list[_Layer] | None = None
    manifests: "list[_Manifest] | None" = None
    runner: str = ""
    digest: str = ""


def ollama_models(store: Path) -> Iterator[tuple[str, Path, bool]]:
    """Each name with its GGUF blob and True, or with its manifest and False if that cannot be read."""
    for name, path in _manifests(store).items():
        manifest = _read(path)
        if manifest is None:
            yield name, path, False
        elif blob := _layer(store, manifest, _WEIGHTS):
            yield name, blob, True


def ollama_projectors(folder: Path) -> dict[Path, list[Path]]:
    """If the folder holds Ollama's blobs: for each model, the projectors that manifests name with it."""
    found: dict[Path, list[Path]] = {}
    store = folder.parent
    for manifest in filter(None, map(_read, _manifests(store).values() if folder.name == "blobs" else ())):
        weights, projector = _layer(store, manifest, _WEIGHTS), _layer(store, manifest, _PROJECTOR)
        if weights and projector:
            found.setdefault(weights, []).append(projector)
    return found


def _manifests(store: Path) -> dict[str, Path]:
    return {
        _name(*path.parts[-4:]): path
        for folder in ("manifests", "manifests-v2")  # the later one wins
        for path in sorted((store / folder).glob("*/*/*/*"))
        if not path.name.startswith(".") and not path.is_dir()
    }


def _name(host: str, namespace: str, model: str, tag: str) -> str:
    if host not in _PUBLIC_HOSTS:
        return f"{host}/{namespace}/{model}:{tag}"
    return f"{model}:{tag}" if namespace == "library" else f"{namespace}/{model}:{tag}"


def _layer(store: Path, manifest: _Manifest, media_type: str) -> Path | None:
    # Some files made for Ollama's own runner do not load in llama.cpp.
    members = [m for runner in ("llamacpp", "ggml") for m in manifest.manifests or () if m.runner == runner]
    blobs = []
    for member in (manifest, *members):
        stored = _blob(store, member.digest) if member.layers is None else None
        layers = ((_read(stored) if stored else None) or member).layers or ()
        blobs += [
            blob
            for layer in layers
            if layer.media_type == media_type and (blob := _blob(store, layer.digest))
        ]
    return next((blob for blob in blobs if blob.exists()), blobs[0] if blobs else None)


def _blob(store: Path, digest: str) -> Path | None:
    found = re.fullmatch(r"sha256[:-]([0-9a-f]{64})", digest)
    return store / "blobs" / f"sha256-{found[1]}" if found else None


def _read(path: Path) -> _Manifest | None:
    try:
        return msgspec.json.decode(read_small_file(path), type=_Manifest)
    except (ValueError, RecursionError):
        return None
