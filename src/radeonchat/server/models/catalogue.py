"""Which models the API offers, and which of them a request's `model` means. It may wait for the disk."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from radeonchat.base.findings import RadeonChatError, failure
from radeonchat.base.load_options import LoadOptions
from radeonchat.base.settings import SettingsStore
from radeonchat.inference import ModelRef
from radeonchat.models import Companions, LibraryEntry, ModelInfo, cached_model, with_chosen_files
from radeonchat.runtime import Loaded, State
from radeonchat.server.dialects import Note
from radeonchat.server.models.library import Library, plain_name


class Offer(Struct, frozen=True):
    """A model under the name that the API has for it."""

    name: str
    model: ModelInfo
    loaded: Loaded | None

    @property
    def ref(self) -> ModelRef:
        return replace(self.model.ref, name=self.name)

    @property
    def context(self) -> int | None:
        return self.loaded.placement.context if self.loaded else None


class Catalogue:
    """Many programs insist on a name such as "gpt-4o", so any name will do but that of another real model."""

    def __init__(self, state: Callable[[], State], settings: SettingsStore) -> None:
        self._state, self._settings, self._library = state, settings, Library(settings)

    def chat_model(self, name: str, note: Note) -> ModelRef:
        offer = self._named_embedder(name) or self._resolve(name, self._selected(), note)
        if offer is None:
            raise failure("no_model", "No model is chosen.", "Choose one in RadeonChat's window.")
        if offer.model.kind != "chat":
            raise failure(
                "not_a_chat_model", f"{offer.name} makes embeddings, and cannot chat.", param="model"
            )
        return offer.ref

    def embedder(self, name: str, note: Note) -> ModelRef:
        offer = self._resolve(name, self._embedder(), note, embedders_only=True)
        if offer is None:
            fix = "Choose one in the API's settings, or give `serve` an --embedding-model."
            raise failure("no_embedder", "No embedding model is chosen.", fix)
        return offer.ref

    def described(self, name: str, note: Note) -> Offer:
        offer = self._named_embedder(name) or self._resolve(name, self._selected(), note)
        if offer is None:
            raise failure("model_not_found", "There is no model of that name.", param="model")
        return offer

    def offers(self) -> list[Offer]:
        """The selected model comes first, as clients take the first for the default."""
        offers = self._in_use()
        if self._settings.current.switch_models:
            in_use, companions = [offer.model.path for offer in offers], Companions()
            for entry in self._library.entries():
                if not any(_same_file(entry.path, path) for path in in_use):
                    with suppress(RadeonChatError):
                        offers.append(self._from_library(entry, companions))
        return offers

    def _resolve(
        self, name: str, usual: Offer | None, note: Note, *, embedders_only: bool = False
    ) -> Offer | None:
        if not name or (usual and plain_name(name) == plain_name(usual.name)):
            return usual
        switching = self._settings.current.switch_models
        entry = self._library.find(name, loosely=switching)
        if entry is None or (embedders_only and "embedding" not in entry.capabilities):
            if usual and (switching or embedders_only):
                note(f"“{name[:100]}” is not on offer for this, so {usual.name} answers.")
            return usual
        if usual and _same_file(entry.path, usual.model.path):
            return usual
        if switching:
            return self._from_library(entry)
        if usual is None:
            return None
        fix = f"Ask for {usual.name}, or change it in RadeonChat, or let the API switch models."
        raise failure("model_not_found", f"{entry.name} is not the model in use.", fix, param="model")

    def _in_use(self) -> list[Offer]:
        offers = [self._selected()]
        with suppress(RadeonChatError):  # a request for embeddings is told why
            offers.append(self._embedder())
        return [offer for offer in offers if offer]

    def _selected(self) -> Offer | None:
        host = self._state().host
        return Offer(host.model.name, host.model, host.loaded) if host else None

    def _embedder(self) -> Offer | None:
        path = self._settings.current.embedding_model
        return self._offer(Path(path)) if path else None

    def _named_embedder(self, name: str) -> Offer | None:
        """The chosen one may lie outside the library."""
        path = Path(self._settings.current.embedding_model)
        is_named = name and plain_name(name) in (path.stem.casefold(), path.name.casefold())
        return self._embedder() if is_named else None

    def _from_library(self, entry: LibraryEntry, companions: Companions | None = None) -> Offer:
        if entry.problem:
            raise RadeonChatError(replace(entry.problem, param="model"))
        return replace(self._offer(entry.path, companions), name=entry.name)

    def _offer(self, path: Path, companions: Companions | None = None) -> Offer:
        if (host := self._state().hosts.get(path)) and host.loaded:
            return Offer(host.model.name, host.model, host.loaded)
        options = self._settings.current.model_wishes.get(str(path), LoadOptions())
        model = cached_model(path, companions)
        with suppress(RadeonChatError):  # it loads without a draft or projector that has gone since
            model = with_chosen_files(model, options)
        return Offer(model.name, model, None)


def _same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return one == other
