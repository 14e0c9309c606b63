"""A repository's files, grouped into the things that a user can choose between."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import PurePosixPath

from msgspec import Struct

from radeonchat.base.findings import failure
from radeonchat.models.gguf.info import missing_parts
from radeonchat.models.gguf.names import is_companion_name, is_gguf_name, model_stem, parse_shard
from radeonchat.models.gguf.quantisation import companion_rank, quantisation_in

CONVERTED_QUANTISATIONS = ("Q8_0", "F16")
DESCRIPTION_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja")


class RemoteFile(Struct, frozen=True):
    path: str
    size: int
    sha256: str | None = None


class Variant(Struct, frozen=True):
    """One quantisation: all of its parts, or the safetensors that it will be converted from."""

    label: str
    files: tuple[RemoteFile, ...]
    converted: bool = False
    missing: tuple[str, ...] = ()  # parts that the repository lacks

    @property
    def bytes(self) -> int:
        return sum(file.size for file in self.files)

    def require_whole(self) -> None:
        if self.missing:
            finding = missing_parts(self.missing, len(self.files) + len(self.missing)).finding
            raise failure(finding.cause, finding.title, "The upload is unfinished. Choose another one.")


class Repository(Struct, frozen=True):
    name: str
    commit: str
    licence: str
    gated: bool
    variants: tuple[Variant, ...]  # smallest first; never empty
    projector: RemoteFile | None = None
    head: RemoteFile | None = None

    @property
    def companions(self) -> tuple[RemoteFile, ...]:
        """What is downloaded along with any of its quantisations."""
        return tuple(filter(None, (self.projector, self.head)))

    def variant(self, wanted: str) -> Variant:
        """The one that a quantisation's name, a file's path or a folder stands for, in any case."""
        key = wanted.casefold()
        exact = [variant for variant in self.variants if key in _names(variant)]
        loose = [variant for variant in self.variants if key in _loose_names(variant)]
        matches = exact or loose
        if len(matches) == 1 or (matches and matches[0].converted):
            return matches[0]
        labels = ", ".join(variant.label for variant in (matches or self.variants)[:40])
        title = f"{self.name} has {'more than one' if matches else 'no'} chat model called “{wanted[:200]}”."
        raise failure("unknown_quantisation", title, f"Choose one of: {labels}.")


def _names(variant: Variant) -> set[str]:
    return {variant.label.casefold(), *(file.path.casefold() for file in variant.files)}


def _loose_names(variant: Variant) -> set[str]:
    path = PurePosixPath(variant.files[0].path.casefold())
    quantisation = quantisation_in(model_stem(str(path))).casefold()
    return {
        path.name,
        model_stem(path.name),
        str(path.parent),
        quantisation,
        quantisation.removeprefix("ud-"),
    }


def variants_of(files: list[RemoteFile]) -> tuple[Variant, ...]:
    return _gguf_variants(files) or _convertible_variants(files)


def projector_among(files: list[RemoteFile]) -> RemoteFile | None:
    return _best(file for file in files if "mmproj" in PurePosixPath(file.path).name.lower())


def head_among(files: list[RemoteFile]) -> RemoteFile | None:
    # A whole model with a head inside may have such a name too, but is far larger.
    largest = max((file.size for file in files), default=0)
    named = (file for file in files if re.search(r"(?:^|/)(?:mtp-|MTP/)[^/]*$", file.path))
    return _best(file for file in named if file.size < largest // 2)


def _best(files: Iterable[RemoteFile]) -> RemoteFile | None:
    def rank(file: RemoteFile) -> tuple[int, int, int]:
        return file.path.count("/"), companion_rank(quantisation_in(model_stem(file.path))), file.size

    return min((file for file in files if is_gguf_name(file.path)), key=rank, default=None)


def _gguf_variants(files: list[RemoteFile]) -> tuple[Variant, ...]:
    groups: dict[str, list[RemoteFile]] = {}
    for file in sorted(files, key=lambda file: file.path):
        if is_gguf_name(file.path) and not is_companion_name(file.path):
            shard = parse_shard(file.path)
            groups.setdefault(shard.sibling(1) if shard else file.path, []).append(file)
    labels = {first: quantisation_in(model_stem(first)) or model_stem(first) for first in groups}
    uses = Counter(labels.values())
    variants = []
    for first, parts in groups.items():
        shard, present = parse_shard(first), {part.path for part in parts}
        missing = tuple(name for name in shard.all_names() if name not in present) if shard else ()
        variants.append(
            Variant(labels[first] if uses[labels[first]] == 1 else first, tuple(parts), False, missing)
        )
    return tuple(sorted(variants, key=lambda variant: variant.bytes))


def _convertible_variants(files: list[RemoteFile]) -> tuple[Variant, ...]:
    top = [file for file in files if "/" not in file.path]
    weights = [file for file in top if file.path.startswith("model") and file.path.endswith(".safetensors")]
    needed = (*(file for file in top if file.path in DESCRIPTION_FILES), *weights)
    return tuple(Variant(label, needed, converted=True) for label in CONVERTED_QUANTISATIONS if weights)
