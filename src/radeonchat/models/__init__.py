"""Model files: their headers, the library on disk, and getting more from the hub."""

from radeonchat.models.downloading.downloads import Download, Downloads
from radeonchat.models.downloading.pulling import (
    download_folder,
    fetch,
    order,
    order_address,
    order_projector,
)
from radeonchat.models.gguf.architectures import is_supported_architecture, unsupported_architecture
from radeonchat.models.gguf.capabilities import capabilities_of
from radeonchat.models.gguf.compatibility import draft_mismatch, projector_type
from radeonchat.models.gguf.header import Tensor
from radeonchat.models.gguf.info import ModelInfo
from radeonchat.models.gguf.names import repo_in_path
from radeonchat.models.hub.address import Address, hub_endpoint, looks_like_address, parse_address
from radeonchat.models.hub.client import Hub, SearchHit, SearchPage
from radeonchat.models.hub.receipts import Receipt, delete_model, download_title
from radeonchat.models.hub.repository import Repository, Variant
from radeonchat.models.library.companions import Companions
from radeonchat.models.library.reading import cached_model, read_model, with_chosen_files
from radeonchat.models.library.scan import LibraryEntry, resolve_model, scan_library
from radeonchat.models.starters import EMBEDDER, TINY_MODEL, Starter, starters
from radeonchat.models.stores.locations import with_folder, without_folder

__all__ = [
    "EMBEDDER",
    "TINY_MODEL",
    "Address",
    "Companions",
    "Download",
    "Downloads",
    "Hub",
    "LibraryEntry",
    "ModelInfo",
    "Receipt",
    "Repository",
    "SearchHit",
    "SearchPage",
    "Starter",
    "Tensor",
    "Variant",
    "cached_model",
    "capabilities_of",
    "delete_model",
    "download_folder",
    "download_title",
    "draft_mismatch",
    "fetch",
    "hub_endpoint",
    "is_supported_architecture",
    "looks_like_address",
    "order",
    "order_address",
    "order_projector",
    "parse_address",
    "projector_type",
    "read_model",
    "repo_in_path",
    "resolve_model",
    "scan_library",
    "starters",
    "unsupported_architecture",
    "with_chosen_files",
    "with_folder",
    "without_folder",
]
