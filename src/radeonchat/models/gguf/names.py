"""What the names of GGUF files say."""

import re
from pathlib import Path
from typing import NamedTuple

from radeonchat.models.gguf.quantisation import quantisation_in

MAX_PARTS = 2048

_SHARD = re.compile(r"(.+)-([0-9]{5})-of-([0-9]{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
_DRAFT = re.compile(r"(?:^|[-._/])(?:mtp|eagle3|dflash|dspark)-|(?:^|/)MTP/[^/]*$")
_MEANINGLESS = re.compile(r"(?:ggml-)?model(?:[-._].*)?|sha256-[0-9a-f]+|[0-9a-f]{40,}", re.IGNORECASE)


class Shard(NamedTuple):
    stem: str
    number: int
    total: int
    suffix: str

    def sibling(self, number: int) -> str:
        return f"{self.stem}-{number:05}-of-{self.total:05}{self.suffix}"

    def all_names(self) -> list[str]:
        return [self.sibling(number) for number in range(1, self.total + 1)]


def parse_shard(name: str) -> Shard | None:
    found = _SHARD.fullmatch(name)
    if found is None or not 1 <= int(found[2]) <= int(found[3]) <= MAX_PARTS:
        return None
    return Shard(found[1], int(found[2]), int(found[3]), found[4])


def is_gguf_name(name: str) -> bool:
    return name.lower().endswith(".gguf")


def model_stem(name: str) -> str:
    """A file's name without its part number and extension."""
    if shard := parse_shard(name):
        return shard.stem
    return name[: -len(".gguf")] if is_gguf_name(name) else name


def is_meaningless(stem: str) -> bool:
    return not stem or bool(_MEANINGLESS.fullmatch(stem))


def is_draft_name(path: str) -> bool:
    """`path` is a file's name, or its folder and name with a slash between."""
    return bool(_DRAFT.search(path))


def is_companion_name(path: str) -> bool:
    """Whether the name is that of a projector, a draft or calibration data. Only a header is proof."""
    name = path.rpartition("/")[2].lower()
    return (
        "mmproj" in name or name.startswith("imatrix") or name.endswith("imatrix.gguf") or is_draft_name(path)
    )


def repo_root(path: Path) -> Path:
    """A repository may keep each quantisation in a folder of its own, and what they share above them."""
    folder = path.parent
    return folder.parent if quantisation_in(folder.name) and "GGUF" not in folder.name.upper() else folder


def repo_in_path(path: Path) -> str:
    """The hub's repository that a file came from, where its folders say so, as ours and LM Studio's do."""
    if cached := next((part for part in path.parts if part.startswith("models--")), ""):
        return cached.removeprefix("models--").replace("--", "/")
    root = repo_root(path)
    return (
        f"{root.parent.name}/{root.name}" if root.name.upper().endswith("-GGUF") and root.parent.name else ""
    )
