"""Reads a model from the disk, with the files that belong to it."""

from pathlib import Path

from msgspec.structs import replace

from radeonchat.base.load_options import LoadOptions
from radeonchat.models.gguf.compatibility import require_draft_fits, require_projector_fits
from radeonchat.models.gguf.info import Kind, ModelInfo, read_file_header, read_model_with
from radeonchat.models.library.companions import Companions
from radeonchat.models.library.header_cache import cached_header


def read_model(path: Path, kind: Kind = "chat") -> ModelInfo:
    """`path` may be any part of a split model. An architecture that the engine lacks is still read.

    A "draft" may be an MTP head or a whole chat model.
    """
    kinds: tuple[Kind, ...] = ("draft", "chat") if kind == "draft" else (kind,)
    return Companions().add_to(read_model_with(lambda file, stamp: read_file_header(file), path, kinds))


def cached_model(path: Path, companions: Companions | None = None) -> ModelInfo:
    """A chat model or an embedder, opening only the files that have changed."""
    return (companions or Companions()).add_to(read_model_with(cached_header, path, ("chat", "embedding")))


def with_chosen_files(model: ModelInfo, options: LoadOptions) -> ModelInfo:
    """With the projector and the draft that the options name. One that does not suit the model is refused."""
    if options.projector:
        projector = read_model(Path(options.projector), "projector")
        require_projector_fits(model, projector)
        model = replace(model, projector=projector)
    if options.draft:
        draft = read_model(Path(options.draft), "draft")
        require_draft_fits(model, draft)
        model = replace(model, head=draft) if draft.kind == "draft" else replace(model, draft=draft)
    return model
