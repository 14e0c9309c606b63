"""A model as a whole: every part's header, checked and put together."""

import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

from msgspec import Struct

from radeonchat.base.files import describe_os_error
from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.text import format_bytes, without_surrogates
from radeonchat.inference import Capability, ModelRef, reasoning_controls
from radeonchat.models.gguf.architectures import architecture_kinds
from radeonchat.models.gguf.capabilities import capabilities_of, mentions_pictures
from radeonchat.models.gguf.header import GgufHeader, Tensor, damaged, read_header
from radeonchat.models.gguf.names import is_meaningless, model_stem, parse_shard, repo_in_path
from radeonchat.models.gguf.quantisation import (
    FILE_TYPES,
    TENSOR_TYPES,
    quantisation_in,
    without_quantisation,
)
from radeonchat.models.gguf.sampling import recommended_sampling
from radeonchat.models.gguf.unloadable import cut_into_pieces, is_ollama_only, ollama_only, whole_name

MAX_BLOCKS = 4096
DEFAULT_CONTEXT = 4096

Kind = Literal["chat", "embedding", "projector", "draft"]

_BLOCK = re.compile(r"blk\.([0-9]{1,9})\.")
_WRONG_KIND = {
    "chat": ("not_a_chat_model", "It cannot chat.", "Choose a chat model."),
    "embedding": ("not_an_embedding_model", "It cannot embed texts.", "Choose an embedding model."),
    "projector": ("wrong_projector", "It is no projector.", "Choose the model's mmproj file."),
    "draft": ("wrong_draft", "It cannot draft.", "Choose a small model of the same family."),
}
_DESCRIPTIONS = {
    "chat": "a chat model",
    "projector": "a vision projector (mmproj), the add-on that lets a model see pictures",
    "embedding": "an embedding model, which turns text into numbers for search",
    "draft": "a draft model, an add-on that speeds up a larger model",
    "speech": "a speech model",
    "diffusion": "a diffusion model, which RadeonChat cannot drive",
    "adapter": "a LoRA adapter, an add-on to another model",
    "imatrix": "calibration data for making quantisations",
    "vocabulary": "a file with no weights",
}


class ModelInfo(Struct, frozen=True):
    path: Path  # the first part
    parts: tuple[Path, ...]
    name: str
    architecture: str
    bytes: int  # of all parts
    quantisation: str
    metadata: dict[str, Any]  # by full GGUF key: numbers, strings, and short tuples of numbers
    tensors: tuple[Tensor, ...]
    vocab_size: int
    block_count: int
    trained_context: int
    chat_template: str | None
    fingerprint: str  # changes when a file does
    kind: Kind = "chat"
    projector: "ModelInfo | None" = None  # the file found with it that lets it see
    head: "ModelInfo | None" = None  # an MTP head in a file of its own
    draft: "ModelInfo | None" = None  # the smaller chat model that the user chose to guess ahead

    @property
    def title(self) -> str:
        return without_quantisation(self.name)

    def number(self, key: str) -> int:
        """A count from its architecture's part of the header, or 0."""
        return _count(self.metadata, f"{self.architecture}.{key}")

    @property
    def has_own_head(self) -> bool:
        # Some files keep the key after the head's weights were stripped.
        return bool(self.number("nextn_predict_layers")) and any(
            ".nextn.eh_proj." in tensor.name for tensor in reversed(self.tensors)
        )

    @property
    def lacks_projector(self) -> bool:
        return (
            self.projector is None and mentions_pictures(self.chat_template) and bool(repo_in_path(self.path))
        )

    @property
    def capabilities(self) -> tuple[Capability, ...]:
        if self.kind != "chat":
            return ("embedding",) if self.kind == "embedding" else ()
        has_head = self.head is not None or self.has_own_head
        return capabilities_of(self.chat_template, vision=self.projector is not None, mtp=has_head)

    @property
    def ref(self) -> ModelRef:
        sampling, reasoning = recommended_sampling(self.metadata), reasoning_controls(self.chat_template)
        return ModelRef(self.path, self.name, self.capabilities, sampling, reasoning)


class Part(NamedTuple):
    path: Path
    size: int
    stamp: str  # differs for another file, or another version of this one
    header: GgufHeader


def read_model_with(
    header_of: Callable[[Path, str], GgufHeader], path: Path, kinds: Sequence[Kind]
) -> ModelInfo:
    def read_part(file: Path) -> Part:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):
            raise failure("corrupt_model", f"{file} is not a file.", "Choose a .gguf file.")
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ino}"
        return Part(file, status.st_size, stamp, header_of(file, stamp))

    # Links stay unresolved: the parts of a split model find each other by name.
    path = path.absolute()
    try:
        if whole_name(path.name) and path.exists():
            raise RadeonChatError(cut_into_pieces(path))
        shard = parse_shard(path.name)
        paths = [path.with_name(name) for name in shard.all_names()] if shard else [path]
        missing = [part.name for part in paths if not part.exists()]
        if 0 < len(missing) < len(paths):
            raise missing_parts(missing, len(paths))
        return assemble([read_part(part) for part in paths], kinds)
    except OSError as error:
        raise RadeonChatError(describe_os_error(error)) from error


def read_file_header(path: Path) -> GgufHeader:
    with path.open("rb", buffering=0) as file:

        def fetch(offset: int, count: int) -> bytes:
            file.seek(offset)
            return file.read(count)

        return read_header(fetch, os.fstat(file.fileno()).st_size, path.name)


def missing_parts(names: Sequence[str], total: int) -> RadeonChatError:
    listed = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    title = f"This model comes in {total} parts, and {listed} {'is' if len(names) == 1 else 'are'} missing."
    return failure("missing_shard", title, "Put every part in the same folder.")


def assemble(parts: Sequence[Part], kinds: Sequence[Kind] = ("chat",)) -> ModelInfo:
    """A file that is of none of these kinds is refused, in words that suit the first."""
    first = parts[0]
    file_name, metadata = first.path.name, first.header.metadata
    tensors = tuple(tensor for part in parts for tensor in part.header.tensors)
    _check_split(parts)
    architecture = _text(metadata, "general.architecture")
    blocks = {int(found[1]) for tensor in tensors if (found := _BLOCK.match(tensor.name))}
    kind = _kind(metadata, architecture, blocks) if tensors else "vocabulary"
    if kind not in kinds:
        cause, lack, fix = _WRONG_KIND[kinds[0]]
        raise failure(cause, f"{file_name} is {_DESCRIPTIONS[kind]}. {lack}", fix)
    if kind == "chat" and is_ollama_only(architecture, tensors):
        raise RadeonChatError(ollama_only(file_name))
    for part in parts:
        if (short := part.header.file_bytes - part.size) > 0:
            amount = format_bytes(short) if short >= 1024 else f"{short} byte{'s' * (short > 1)}"
            raise damaged(part.path.name, f"the file is cut short by {amount}")
    if not architecture:
        raise damaged(file_name, "it does not say what kind of model it is")
    block_count = _count(metadata, f"{architecture}.block_count") or max(blocks, default=-1) + 1
    if block_count > MAX_BLOCKS:
        raise damaged(file_name, f"it claims {block_count:,} layers, and the limit is {MAX_BLOCKS:,}")
    stem = model_stem(file_name)
    name = (
        (_text(metadata, "general.name") or first.path.parent.name or stem) if is_meaningless(stem) else stem
    )
    identity = " ".join(f"{part.path.name} {part.stamp}" for part in parts)
    return ModelInfo(
        path=first.path,
        parts=tuple(part.path for part in parts),
        name=" ".join(without_surrogates(name[:200]).split()),
        architecture=architecture,
        bytes=sum(part.size for part in parts),
        quantisation=quantisation_in(stem) or _quantisation(metadata, tensors),
        metadata=metadata,
        tensors=tensors,
        vocab_size=first.header.list_lengths.get("tokenizer.ggml.tokens")
        or _count(metadata, f"{architecture}.vocab_size"),
        block_count=block_count,
        trained_context=_count(metadata, f"{architecture}.context_length") or DEFAULT_CONTEXT,
        chat_template=_text(metadata, "tokenizer.chat_template") or None,
        fingerprint=hashlib.sha256(without_surrogates(identity).encode()).hexdigest()[:32],
        kind=cast(Kind, kind),
    )


def _check_split(parts: Sequence[Part]) -> None:
    name, metadata = parts[0].path.name, parts[0].header.metadata
    total = _count(metadata, "split.count") or 1
    if total > 1 and len(parts) == 1:
        title = f"{name} is only part {_count(metadata, 'split.no') + 1} of a model in {total} parts."
        fix = f"Keep all parts in one folder, with names that end like -00001-of-{total:05}.gguf."
        raise failure("missing_shard", title, fix)
    for number, part in enumerate(parts):
        own = part.header.metadata
        if (_count(own, "split.no"), _count(own, "split.count") or 1) != (number, len(parts)):
            raise damaged(part.path.name, f"it is not part {number + 1} of {len(parts)}, as its name says")
    names = [tensor.name for part in parts for tensor in part.header.tensors]
    if len(set(names)) != len(names):
        raise damaged(name, "a tensor appears twice")
    if total > 1 and metadata.get("split.tensors.count", len(names)) != len(names):
        raise damaged(name, "its parts do not belong together")


def _kind(metadata: dict[str, Any], architecture: str, blocks: set[int]) -> str:
    if (declared := _text(metadata, "general.type")) in ("adapter", "imatrix"):
        return declared
    if (kind := architecture_kinds().get(architecture, "chat")) != "chat":
        return kind
    if (
        _count(metadata, f"{architecture}.pooling_type")
        or metadata.get(f"{architecture}.attention.causal") is False
    ):
        return "embedding"
    if _count(metadata, f"{architecture}.nextn_predict_layers") and 0 not in blocks:
        return "draft"
    return "chat"


def _quantisation(metadata: dict[str, Any], tensors: Sequence[Tensor]) -> str:
    if declared := FILE_TYPES.get(metadata.get("general.file_type", -1)):
        return declared
    shares: Counter[int] = Counter()
    for tensor in tensors:
        shares[tensor.ggml_type] += tensor.bytes
    return TENSOR_TYPES[shares.most_common(1)[0][0]][0]


def _text(metadata: dict[str, Any], key: str) -> str:
    value = metadata.get(key)
    return value if isinstance(value, str) else ""


def _count(metadata: dict[str, Any], key: str) -> int:
    value = metadata.get(key)
    return int(value) if isinstance(value, int) and value > 0 else 0
