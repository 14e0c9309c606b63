"""How models suit this computer: a library's rows, a repository's quantisations, the first download."""

import math
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.network import check_cancelled
from radeonchat.base.settings import Settings
from radeonchat.base.text import GIB
from radeonchat.hardware import Machine
from radeonchat.models import (
    Hub,
    LibraryEntry,
    ModelInfo,
    Receipt,
    Repository,
    Starter,
    Variant,
    cached_model,
    is_supported_architecture,
    order_address,
    parse_address,
    starters,
    unsupported_architecture,
)
from radeonchat.planning import Budget, plan_model
from radeonchat.runtime import current_budget

Level = Literal["gpu", "partial", "cpu", "too_big"]
LEVELS: tuple[Level, ...] = ("gpu", "partial", "cpu", "too_big")  # best first

READING_SPEED = 10  # tokens a second
USEFUL_CONTEXT = 8192
# Bits for each weight. Below the first, answers suffer badly; above the last, they gain nothing.
FEWEST_BITS, USUAL_BITS, MOST_BITS = 2.5, 4.85, 9.5

# A starter's header is not at hand, since nothing is fetched unasked, so its needs are judged from its size.
STARTER_HEADROOM = 5 * GIB // 4
DESKTOP_VRAM = 3 * GIB // 4
LARGEST_CPU_STARTER = 4 * GIB
SHARED_MEMORY_GBPS = 60

_FILE_FAULTS = ("corrupt_model", "missing_shard", "not_a_chat_model", "unsupported_architecture", "not_found")


class Fit(Struct, frozen=True):
    level: Level
    text: str
    tokens_per_second: float  # an estimate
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

    @property
    def verdict(self) -> str:
        if self.problem is not None:
            return "Cannot run here" if self.fit else "Not usable"
        if self.variant.converted:
            return "Converted after downloading"
        return self.fit.text if self.fit else ""


class Suggestion(Struct, frozen=True):
    starter: Starter
    role: Literal["smaller", "recommended", "larger"]
    note: str


def fit_of(model: ModelInfo, budget: Budget) -> Fit:
    plan = plan_model(model, budget)
    level: Level
    if not plan.fits:
        level, text = "too_big", "Too big"
    elif not plan.layers:
        level, text = "cpu", "On the CPU"
    elif plan.layers < plan.total_layers:
        level, text = "partial", f"{plan.layers}/{plan.total_layers} on the GPU"
    elif plan.cpu_expert_layers:
        level, text = "partial", "GPU and RAM"
    else:
        level, text = "gpu", "Fits the GPU"
    roomy = plan.context >= min(USEFUL_CONTEXT, model.trained_context)
    return Fit(level, text, plan.expected_tokens_per_second, roomy)


def library_fits(
    entries: Iterable[LibraryEntry], budget: Budget, cancel: threading.Event | None = None
) -> dict[Path, Fit]:
    fits = {}
    for entry in entries:
        check_cancelled(cancel)
        if entry.problem is None and "embedding" not in entry.capabilities:
            with suppress(RadeonChatError):  # it has changed since the scan; the next one will say how
                fits[entry.path] = fit_of(cached_model(entry.path), budget)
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
    for variant in repository.variants:
        if variant.converted:
            yield Offer(variant)
            continue
        try:
            model = hub.remote_model(repository, variant)
            fit = fit_of(model, budget)
        except RadeonChatError as error:
            if error.finding.cause not in _FILE_FAULTS:
                raise
            yield Offer(variant, problem=error.finding)
            continue
        weights = sum(math.prod(tensor.shape) for tensor in model.tensors)
        bits = 8 * sum(tensor.bytes for tensor in model.tensors) / max(weights, 1)
        known = is_supported_architecture(model.architecture)
        yield Offer(variant, fit, bits, None if known else unsupported_architecture(model.architecture))


def preselect(choices: Sequence[Offer]) -> Offer:
    """The most exact one that runs well on the GPU alone; else the nearest to four bits that fits."""
    rated = [(offer, offer.fit) for offer in choices if offer.fit]
    rated = [(offer, fit) for offer, fit in rated if offer.problem is None] or rated
    fitting = [(offer, fit) for offer, fit in rated if fit.level != "too_big"]
    whole = [
        (o, fit)
        for o, fit in fitting
        if fit.level == "gpu" and fit.roomy and FEWEST_BITS <= o.bits <= MOST_BITS
    ]
    if quick := [offer for offer, fit in whole if fit.tokens_per_second >= READING_SPEED]:
        return max(quick, key=lambda offer: offer.variant.bytes)
    if fitting:
        return min((offer for offer, _ in whole or fitting), key=lambda offer: abs(offer.bits - USUAL_BITS))
    return min([offer for offer, _ in rated] or choices, key=lambda offer: offer.variant.bytes)


def best_variant(hub: Hub, repository: Repository, budget: Budget) -> Variant:
    return preselect(list(offers(hub, repository, budget))).variant


def order_starter(starter: Starter, settings: Settings, cancel: threading.Event | None = None) -> Receipt:
    """Publishers rename their files. If the catalogue's is gone, the best that fits takes its place."""

    def choose(hub: Hub, repository: Repository) -> Variant:
        try:
            return repository.variant(address.wanted)
        except RadeonChatError:
            return best_variant(hub, repository, current_budget(settings))

    address = parse_address(starter.address)
    return order_address(address.repo, settings, cancel, choose=choose)


def greeting(machine: Machine, budget: Budget) -> str:
    """Like "Found a Radeon RX 7600 XT, 16 GB". Memory is in the unit that is printed on the box."""
    if budget.gpus:
        gpu = budget.gpus[0]
        name = next((known.name for known in machine.gpus if known.pci == gpu.id), gpu.name)
        memory = f"{gpu.total_bytes / GIB:.0f} GB" + (" shared" if gpu.integrated else "")
        return f"Found {_with_article(name)}, {memory}"
    if machine.gpus:
        return f"Found {_with_article(machine.gpus[0].name)}, but cannot use it yet"
    return f"Found no GPU, and {machine.ram_total / GIB:.0f} GB of RAM"


def _with_article(name: str) -> str:
    name = name.replace("(TM)", "").replace("(R)", "").removeprefix("AMD ").partition(" (")[0].strip()
    return f"{'an' if name.startswith(('A', 'E', 'I', 'O', 'NVIDIA', 'RX', 'llvm')) else 'a'} {name}"


def suggestions(budget: Budget) -> tuple[Suggestion, ...]:
    """The largest starter that runs well here, between its neighbours, as far as those can run at all."""
    gpu = budget.gpus[0] if budget.gpus else None
    bandwidth = math.inf
    if gpu is None:
        room, everything = min(budget.ram_bytes, LARGEST_CPU_STARTER + STARTER_HEADROOM), budget.ram_bytes
    elif gpu.integrated:
        room, everything = gpu.free_bytes, max(gpu.free_bytes, gpu.dedicated_bytes + budget.ram_bytes)
        bandwidth = gpu.bandwidth_gbps or SHARED_MEMORY_GBPS
    else:
        # By the card's size: a game that happens to be open should not decide a download.
        room = gpu.total_bytes - DESKTOP_VRAM
        everything = room + budget.ram_bytes

    def fits_in(starter: Starter, memory: int) -> bool:
        return starter.bytes + STARTER_HEADROOM <= memory

    def runs_well(starter: Starter) -> bool:
        return (
            fits_in(starter, room) and bandwidth / (starter.gigabytes * starter.active) >= 1.5 * READING_SPEED
        )

    catalogue = starters()
    best = max((index for index, starter in enumerate(catalogue) if runs_well(starter)), default=0)
    on_gpu = gpu is not None and fits_in(catalogue[best], room)
    found = [
        Suggestion(
            catalogue[best],
            "recommended",
            "The best that fits your GPU." if on_gpu else "Suits this computer.",
        )
    ]
    if smaller := [starter for starter in catalogue[:best] if runs_well(starter)]:
        found.insert(0, Suggestion(smaller[-1], "smaller", "A shorter download, and room to spare."))
    if larger := [starter for starter in catalogue[best + 1 :] if fits_in(starter, everything)]:
        spills = gpu is not None and not fits_in(larger[0], room)
        found.append(
            Suggestion(
                larger[0],
                "larger",
                "Knows more, but runs partly on the CPU." if spills else "Knows more, but is slower.",
            )
        )
    return tuple(found)
