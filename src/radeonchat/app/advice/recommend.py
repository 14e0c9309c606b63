"""How models suit this computer: a library's rows, and a repository's quantisations."""

import math
import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding, RadeonChatError, failure
from radeonchat.base.network import check_cancelled
from radeonchat.base.settings import Settings
from radeonchat.diagnosis import has_trait
from radeonchat.inference import Capability
from radeonchat.models import (
    Companions,
    Hub,
    LibraryEntry,
    ModelInfo,
    Repository,
    Variant,
    cached_model,
    capabilities_of,
    is_supported_architecture,
    parse_address,
    repo_in_path,
    unsupported_architecture,
)
from radeonchat.models.gguf.quantisation import without_quantisation
from radeonchat.planning import USEFUL_CONTEXT, Budget, plan_model
from radeonchat.runtime import SpeedHistory, read_speeds

Level = Literal["gpu", "partial", "cpu", "too_big"]
LEVELS: tuple[Level, ...] = ("gpu", "partial", "cpu", "too_big")  # best first

READING_SPEED = 10  # tokens a second
SEARCHED_PAGES = 3
# Bits for each weight. Below the first, answers suffer badly; above the last, they gain nothing.
FEWEST_BITS, USUAL_BITS, MOST_BITS = 2.5, 4.85, 9.5

FIT_WORDS = {"gpu": "Fits the GPU", "partial": "GPU and RAM", "cpu": "On the CPU", "too_big": "Too big"}


class Fit(Struct, frozen=True):
    level: Level
    text: str
    tokens_per_second: float  # measured, or else an estimate
    roomy: bool  # it gets a useful context

    @property
    def speed(self) -> str:
        rate = self.tokens_per_second
        return "" if self.level == "too_big" else f"~{rate:.0f} tok/s" if rate >= 2 else f"~{rate:.1f} tok/s"


class Offer(Struct, frozen=True):
    """A quantisation on the hub. With a `problem` and a `fit`, it is whole but the engine cannot load it."""

    variant: Variant
    fit: Fit | None = None
    bits: float = 0
    problem: Finding | None = None
    capabilities: tuple[Capability, ...] = ()

    @property
    def fits_wholly(self) -> bool:
        """On the GPU alone, with a useful context, and worth having."""
        on_gpu = self.fit is not None and self.fit.level == "gpu" and self.fit.roomy
        return on_gpu and FEWEST_BITS <= self.bits <= MOST_BITS

    @property
    def verdict(self) -> str:
        if self.problem is not None:
            return "Cannot run here" if self.fit else "Not usable"
        if self.variant.converted:
            return "Converted after downloading"
        return self.fit.text if self.fit else ""


def fit_of(model: ModelInfo, budget: Budget, speeds: SpeedHistory | None = None) -> Fit:
    plan = plan_model(model, budget)
    split = plan.layers < plan.total_layers
    level: Level = "partial" if split or plan.cpu_expert_layers else "gpu"
    level = "too_big" if not plan.fits else level if plan.gpus else "cpu"
    text = (
        f"{plan.layers}/{plan.total_layers} on the GPU" if level == "partial" and split else FIT_WORDS[level]
    )
    roomy = plan.context >= min(USEFUL_CONTEXT, model.trained_context)
    rate = speeds.pace(model, plan).tokens_per_second if speeds else plan.expected_tokens_per_second
    return Fit(level, text, rate, roomy)


def library_fits(
    entries: Iterable[LibraryEntry], budget: Budget, cancel: threading.Event | None = None
) -> dict[Path, Fit]:
    fits, speeds, companions = {}, read_speeds(), Companions()
    for entry in entries:
        check_cancelled(cancel)
        if entry.problem is None and "embedding" not in entry.capabilities:
            with suppress(RadeonChatError):  # it has changed since the scan; the next one will say how
                fits[entry.path] = fit_of(cached_model(entry.path, companions), budget, speeds)
    return fits


def best_first(entries: Iterable[LibraryEntry], fits: dict[Path, Fit]) -> list[LibraryEntry]:
    """The usable ones: those that run well, and of those the largest, first."""

    def rank(entry: LibraryEntry) -> tuple[int, float]:
        fit = fits.get(entry.path)
        if fit is None:
            return len(LEVELS), -entry.bytes
        quick = fit.tokens_per_second >= READING_SPEED
        return LEVELS.index(fit.level), -entry.bytes if quick else -fit.tokens_per_second

    return sorted((entry for entry in entries if entry.problem is None), key=rank)


def offers(hub: Hub, repository: Repository, budget: Budget) -> Iterator[Offer]:
    """Reads each quantisation's header from the hub."""
    speeds = read_speeds()
    for variant in repository.variants:
        if variant.converted:
            yield Offer(variant)
            continue
        try:
            model = hub.remote_model(repository, variant)
            fit = fit_of(model, budget, speeds)
        except RadeonChatError as error:
            cause = error.finding.cause
            if not (has_trait(cause, "model_fault") or cause in ("not_found", "ollama_only")):
                raise
            yield Offer(variant, problem=error.finding)
            continue
        weights = sum(math.prod(tensor.shape) for tensor in model.tensors)
        bits = 8 * sum(tensor.bytes for tensor in model.tensors) / max(weights, 1)
        known = is_supported_architecture(model.architecture)
        problem = None if known else unsupported_architecture(model.architecture)
        has_head = model.has_own_head or repository.head is not None
        can = capabilities_of(model.chat_template, vision=repository.projector is not None, mtp=has_head)
        yield Offer(variant, fit, bits, problem, can if model.kind == "chat" else model.capabilities)


def preselect(choices: Sequence[Offer]) -> Offer:
    """The most exact one that runs well on the GPU, with a head if any has; else the nearest to four bits."""
    rated = [(offer, offer.fit) for offer in choices if offer.fit]
    rated = [(offer, fit) for offer, fit in rated if offer.problem is None] or rated
    fitting = [(offer, fit) for offer, fit in rated if fit.level != "too_big"]
    whole = [(offer, fit) for offer, fit in fitting if offer.fits_wholly]
    whole = [(offer, fit) for offer, fit in whole if "mtp" in offer.capabilities] or whole
    if quick := [offer for offer, fit in whole if fit.tokens_per_second >= READING_SPEED]:
        return max(quick, key=lambda offer: offer.variant.bytes)
    if fitting:
        return min((offer for offer, _ in whole or fitting), key=lambda offer: abs(offer.bits - USUAL_BITS))
    return min([offer for offer, _ in rated] or choices, key=lambda offer: offer.variant.bytes)


def best_variant(hub: Hub, repository: Repository, budget: Budget) -> Variant:
    return preselect(list(offers(hub, repository, budget))).variant


def better_fit(
    model: ModelInfo, settings: Settings, budget: Budget, cancel: threading.Event | None = None
) -> tuple[Repository, Offer]:
    """The most exact quantisation of this model that fits the GPU wholly. Goes online."""
    with Hub(settings, cancel) as hub:
        repo = repo_in_path(model.path) or _repo_by_name(hub, model)
        if not repo:
            raise failure("not_found", f"Hugging Face shows nothing called {model.title}.", "Try Get models.")
        repository = hub.repository(parse_address(repo))
        whole = [o for o in offers(hub, repository, budget) if o.fits_wholly and o.problem is None]
    if not whole:
        title = f"No good quantisation in {repository.name} fits this GPU wholly."
        raise failure("not_found", title, "A smaller model would.")
    return repository, preselect(whole)


def _repo_by_name(hub: Hub, model: ModelInfo) -> str:
    """A search also finds fine-tunes and distillations, which only contain the name."""
    more = ""
    for _ in range(SEARCHED_PAGES):
        page = hub.search(model.title, more)
        for hit in page.hits:
            same_name = _bare_name(hit.repo.partition("/")[2]) == _bare_name(model.title)
            if same_name and hit.architecture in ("", model.architecture):
                return hit.repo
        if not (more := page.more):
            break
    return ""


def _bare_name(name: str) -> list[str]:
    """Its letters and numbers. The numbers stay apart, since 1.7B is not 17B."""
    name = without_quantisation(re.sub(r"[-_. ]gguf$", "", name.casefold()))
    return [re.sub(r"[\W_]", "", piece) for piece in re.split(r"(\d+)", name)]
