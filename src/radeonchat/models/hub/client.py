"""Hugging Face's HTTP API: search, a repository's files, and the headers of remote models."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import msgspec
from msgspec import Struct

from radeonchat.base.download import Progress, download
from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.base.network import NetworkError, check_cancelled, get, http_client, wait_to_retry
from radeonchat.base.settings import Settings
from radeonchat.base.text import MIB, format_bytes, without_surrogates
from radeonchat.inference import Capability
from radeonchat.models.gguf.architectures import is_supported_architecture
from radeonchat.models.gguf.capabilities import capabilities_of, mentions_pictures
from radeonchat.models.gguf.header import ListSpans, read_header
from radeonchat.models.gguf.info import ModelInfo, Part, assemble
from radeonchat.models.gguf.names import is_gguf_name
from radeonchat.models.hub.address import Address, hub_endpoint, is_repo_name, is_safe_path
from radeonchat.models.hub.repository import (
    RemoteFile,
    Repository,
    Variant,
    head_among,
    projector_among,
    variants_of,
)
from radeonchat.models.stores.locations import hugging_face_home

MAX_ANSWER_BYTES = 32 * MIB
MAX_LISTING_PAGES, MAX_LISTING_ENTRIES = 100, 100_000
MAX_QUERY_LENGTH = 200
MAX_CARD_BYTES = 100_000
RESULTS_PER_PAGE = 30

T = TypeVar("T")


class SearchHit(Struct, frozen=True):
    repo: str
    downloads: int
    gated: bool
    licence: str
    architecture: str
    updated: str = ""  # like 2026-03-01
    capabilities: tuple[Capability, ...] = ()  # as far as the listing tells

    @property
    def caveat(self) -> str:
        if self.architecture and not is_supported_architecture(self.architecture):
            return "Cannot run here"
        return "Needs a token" if self.gated else ""


class SearchPage(Struct, frozen=True):
    hits: tuple[SearchHit, ...]
    more: str  # pass this to `search` for the next page; empty on the last


class _Model(Struct):
    id: str
    sha: str = ""
    downloads: int = 0
    gated: bool | str | None = False
    card: dict[str, Any] | None = msgspec.field(default=None, name="cardData")
    gguf: dict[str, Any] | None = None
    modified: str | None = msgspec.field(default=None, name="lastModified")

    @property
    def hit(self) -> SearchHit:
        architecture, template = (
            str((self.gguf or {}).get(key) or "") for key in ("architecture", "chat_template")
        )
        can = capabilities_of(template, vision=mentions_pictures(template), mtp="-MTP" in self.id)
        return SearchHit(
            self.id,
            self.downloads,
            bool(self.gated),
            self.licence,
            architecture,
            (self.modified or "")[:10],
            can,
        )

    @property
    def licence(self) -> str:
        card = self.card or {}
        stated = card.get("license_name") or card.get("license") or ""
        return (", ".join(map(str, stated)) if isinstance(stated, list) else str(stated))[:100]


class _LargeFile(Struct):
    oid: str


class _TreeEntry(Struct):
    type: str
    path: str
    size: int = 0
    lfs: _LargeFile | None = None


class Hub:
    """One conversation with the hub. Use it in a `with` block, on one thread."""

    def __init__(self, settings: Settings, cancel: threading.Event | None = None) -> None:
        token = _token(settings)
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._token_refused = False
        self._endpoint, self._cancel = hub_endpoint(), cancel
        self._spans: ListSpans = {}
        self._client = http_client()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def search(self, text: str, more: str = "") -> SearchPage:
        query = {
            "search": without_surrogates(text.strip()[:MAX_QUERY_LENGTH]),
            "filter": "gguf",
            "sort": "downloads",
            "limit": RESULTS_PER_PAGE,
            "expand": ["gguf", "gated", "cardData", "downloads", "lastModified"],
        }
        with self.explaining_refusals("the search"):
            found, more = self._json("/api/models", more or urlencode(query, doseq=True), list[_Model])
        return SearchPage(tuple(model.hit for model in found if is_repo_name(model.id)), more)

    def repository(self, address: Address) -> Repository:
        """Downloads are pinned to one commit, so that an upload meanwhile cannot mix two versions."""
        revision = "" if address.revision == "main" else f"/revision/{quote(address.revision, safe='')}"
        with self.explaining_refusals(address.repo):
            model, _ = self._json(f"/api/models/{address.repo}{revision}", "", _Model)
            if not is_repo_name(model.id) or not re.fullmatch("[0-9a-f]{40,64}", model.sha):
                raise self._nonsense()
            files = list(self._files(model, address.revision))
        safe = [file for file in files if is_safe_path(file.path)]
        if variants := variants_of(safe):
            return Repository(
                model.id,
                model.sha,
                model.licence,
                bool(model.gated),
                variants,
                projector_among(safe),
                head_among(safe),
            )
        if any(is_gguf_name(file.path) and not is_safe_path(file.path) for file in files):
            title = (
                f"The files of {model.id} have names that are not safe to save, so nothing was downloaded."
            )
            raise failure("unsafe_path", title, "Choose another repository.")
        fix = f"Search for “{model.id.partition('/')[2]} GGUF”."
        raise failure("no_gguf", f"{model.id} has no chat model in the GGUF format.", fix)

    def remote_model(self, repository: Repository, variant: Variant) -> ModelInfo:
        """Reads only the headers. The result's paths are those inside the repository."""
        variant.require_whole()
        parts = []
        with self.explaining_refusals(repository.name):
            for file in variant.files:
                url = self._file_url(repository.name, repository.commit, file.path)
                header = read_header(partial(self._range, url), file.size, file.path, self._spans)
                parts.append(Part(Path(file.path), file.size, file.sha256 or url, header))
        return assemble(parts, ("chat", "embedding"))

    def model_card(self, repository: Repository) -> str:
        """The start of its README, as Markdown."""
        with self.explaining_refusals(f"{repository.name}'s model card"):
            url = self._file_url(repository.name, repository.commit, "README.md")
            text = self._range(url, 0, MAX_CARD_BYTES).decode("utf-8-sig", "replace")
        return re.sub(r"\A---\s.*?\n---\s", "", text, flags=re.DOTALL).strip()

    def download(
        self,
        repo: str,
        commit: str,
        file: RemoteFile,
        target: Path,
        on_progress: Callable[[Progress], None],
        *,
        may_replace: bool,
    ) -> None:
        def ask() -> Path:
            return download(
                self._file_url(repo, commit, file.path),
                target,
                size=file.size,
                sha256=file.sha256,
                headers=self._headers,
                on_progress=on_progress,
                cancel=self._cancel,
                may_replace=may_replace,
            )

        self._despite_a_stale_token(ask)

    def _file_url(self, repo: str, commit: str, path: str) -> str:
        return f"{self._endpoint}/{repo}/resolve/{commit}/{quote(path)}"

    @contextmanager
    def explaining_refusals(self, repo: str) -> Iterator[None]:
        try:
            yield
        except NetworkError as error:
            raise RadeonChatError(self._explain(error, repo)) from None

    def _explain(self, error: NetworkError, repo: str) -> Finding:
        code = error.headers.get("X-Error-Code", "")
        add_token = "add an access token (under Get models, or as HF_TOKEN)"
        if error.status == 401 and self._token_refused:
            fix = f"Make a new one in your Hugging Face settings, then {add_token}."
            title = f"Hugging Face did not accept your access token, and refused {repo} without it."
            return Finding("bad_token", title, fix)
        if code == "GatedRepo":
            then = ", with the account that your token belongs to" if self._headers else f", then {add_token}"
            fix = f"Accept them at {self._endpoint}/{repo}{then}."
            return Finding("gated_repo", f"{repo} is only for people who have accepted its terms.", fix)
        if code == "EgressLimitReached":
            return Finding(
                "rate_limited", "Hugging Face's download limit has been reached.", "Try again later."
            )
        if code in ("RevisionNotFound", "EntryNotFound"):
            return Finding("not_found", f"{repo} does not have that file or version.", "Check the address.")
        if code == "RepoNotFound" or error.status in (401, 404):
            fix = f"Check the spelling. If it is private or gated, {add_token}."
            return Finding("repo_not_found", f"Hugging Face shows no model called {repo}.", fix)
        if error.status == 403:
            fix = f"If it is gated, accept its terms and {add_token}. A network filter can also cause this."
            return Finding("access_denied", f"Access to {repo} was refused (HTTP 403).", fix)
        return error.finding

    def _files(self, model: _Model, revision: str) -> Iterator[RemoteFile]:
        # Some mirrors list by branch alone. Downloads still name the commit, and are checked by hash.
        tree = f"/api/models/{model.id}/tree/{quote(revision, safe='')}"
        query, listed = "recursive=true", 0
        for _ in range(MAX_LISTING_PAGES):
            entries, query = self._json(tree, query, list[_TreeEntry])
            if (listed := listed + len(entries)) > MAX_LISTING_ENTRIES:
                break
            for entry in entries:
                if entry.type == "file" and entry.size >= 0:
                    yield RemoteFile(entry.path, entry.size, entry.lfs.oid if entry.lfs else None)
            if not query:
                return
        title = f"{model.id} lists more than {MAX_LISTING_ENTRIES:,} files or {MAX_LISTING_PAGES} pages."
        raise failure("too_large", title, "Choose another repository.")

    def _json(self, path: str, query: str, shape: type[T]) -> tuple[T, str]:
        """Also gives the query of the next page. The link's host is ignored, so the token stays here."""

        def ask() -> tuple[T, str]:
            body = bytearray()
            with get(self._client, f"{self._endpoint}{path}?{query}".rstrip("?"), self._headers) as response:
                for block in response.iter_bytes():
                    body += block
                    if len(body) > MAX_ANSWER_BYTES:
                        title = f"The hub's answer is larger than {format_bytes(MAX_ANSWER_BYTES)}."
                        raise failure("bad_answer", title, "Try again later, or choose another repository.")
            try:
                following = urlsplit(response.links.get("next", {}).get("url", ""))
                return msgspec.json.decode(body, type=shape), following.query
            except (ValueError, RecursionError):
                raise self._nonsense() from None

        return self._retrying(ask)

    def _range(self, url: str, offset: int, length: int) -> bytes:
        def ask() -> bytes:
            wanted = {"Range": f"bytes={offset}-{offset + length - 1}", "Accept-Encoding": "identity"}
            body = bytearray()
            with get(self._client, url, self._headers | wanted) as response:
                unwanted = 0 if response.status_code == 206 else offset
                for block in response.iter_raw():
                    check_cancelled(self._cancel)
                    body += block[unwanted:]
                    unwanted = max(0, unwanted - len(block))
                    # Reading an exact answer to its end keeps the connection open for the next.
                    if len(body) > length:
                        break
            return bytes(body[:length])

        return self._retrying(ask)

    def _retrying(self, ask: Callable[[], T]) -> T:
        failures = count(1)
        while True:
            check_cancelled(self._cancel)
            try:
                return self._despite_a_stale_token(ask)
            except NetworkError as error:
                if error.finding.cause == "offline":
                    raise
                wait_to_retry(error, next(failures), self._cancel)

    def _despite_a_stale_token(self, ask: Callable[[], T]) -> T:
        """The hub refuses even public files to an expired token, such as one left by an old login."""
        try:
            return ask()
        except NetworkError as error:
            if error.status != 401 or not self._headers:
                raise
        self._headers, self._token_refused = {}, True
        return ask()

    def _nonsense(self) -> RadeonChatError:
        title = f"{urlsplit(self._endpoint).hostname} gave an answer that makes no sense."
        return failure("bad_answer", title, "If this network has a sign-in page, open it in a browser first.")


def _token(settings: Settings) -> str:
    token = (
        settings.hub_token.strip()
        or (os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN", "")).strip()
    )
    if not token:
        with suppress(OSError):
            file = Path(os.environ.get("HF_TOKEN_PATH") or hugging_face_home() / "token")
            token = file.read_text("utf-8-sig", "replace").strip()
    if not re.fullmatch(r"[!-~]{0,1000}", token):
        raise failure("bad_token", "The access token has characters that no token has.", "Copy it again.")
    return token
