"""Which models in the library could guess ahead for another."""

from contextlib import suppress

from radeonchat.base.findings import RadeonChatError
from radeonchat.base.settings import Settings
from radeonchat.models import Companions, LibraryEntry, ModelInfo, cached_model, draft_mismatch, scan_library

LARGEST_SHARE = 1 / 3  # of the model's size; a larger draft costs more time than it saves


def draft_models(model: ModelInfo, settings: Settings) -> list[LibraryEntry]:
    """The smallest first. Reads the disk."""
    found, companions = [], Companions()
    for entry in scan_library(settings):
        if not entry.problem and entry.bytes <= model.bytes * LARGEST_SHARE:
            with suppress(RadeonChatError):
                if not draft_mismatch(model, cached_model(entry.path, companions)):
                    found.append(entry)
    return sorted(found, key=lambda entry: entry.bytes)
