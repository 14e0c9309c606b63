"""What the first screen says it found, and which starter models it offers."""

import threading
from typing import Literal

from msgspec import Struct

from radeonchat.app.advice.recommend import FIT_WORDS, READING_SPEED, Fit, Level, best_variant
from radeonchat.base.findings import RadeonChatError
from radeonchat.base.settings import Settings
from radeonchat.base.text import GIB
from radeonchat.hardware import Machine
from radeonchat.models import (
    Hub,
    Receipt,
    Repository,
    Starter,
    Variant,
    order_address,
    parse_address,
    starters,
)
from radeonchat.planning import Budget
from radeonchat.runtime import current_budget

# A starter's header is not at hand, since nothing is fetched unasked, so its needs are judged from its size.
STARTER_HEADROOM = 5 * GIB // 4
DESKTOP_VRAM = 3 * GIB // 4
LARGEST_CPU_STARTER = 4 * GIB
CARD_GBPS, SHARED_MEMORY_GBPS, RAM_GBPS = 300, 60, 45
STARTER_EFFICIENCY = 2 / 3  # of the bandwidth


class Suggestion(Struct, frozen=True):
    starter: Starter
    role: Literal["smaller", "recommended", "larger"]
    note: str


def order_starter(starter: Starter, settings: Settings, cancel: threading.Event | None = None) -> Receipt:
    """Publishers rename their files. If the catalogue's is gone, the best that fits takes its place."""

    def choose(hub: Hub, repository: Repository) -> Variant:
        return best_variant(hub, repository, current_budget(settings))

    try:
        return order_address(starter.address, settings, cancel, choose=choose)
    except RadeonChatError as error:
        if error.finding.cause != "unknown_quantisation":
            raise
    return order_address(parse_address(starter.address).repo, settings, cancel, choose=choose)


def greeting(machine: Machine, budget: Budget) -> str:
    """Like "Found a Radeon RX 7600 XT, 16 GiB"."""
    if budget.gpus:
        gpu = budget.gpus[0]
        name = next((known.name for known in machine.gpus if known.pci == gpu.id), gpu.name)
        memory = f"{gpu.total_bytes / GIB:.0f} GiB" + (" shared" if gpu.integrated else "")
        return f"Found {_with_article(name)}, {memory}"
    if machine.gpus:
        return f"Found {_with_article(machine.gpus[0].name)}, but cannot use it yet"
    return f"Found no GPU, and {machine.ram_total / GIB:.0f} GiB of RAM"


def _with_article(name: str) -> str:
    name = name.replace("(TM)", "").replace("(R)", "").removeprefix("AMD ").partition(" (")[0].strip()
    return f"{'an' if name.startswith(('A', 'E', 'I', 'O', 'NVIDIA', 'RX', 'llvm')) else 'a'} {name}"


def starter_fit(starter: Starter, budget: Budget) -> Fit:
    gpu, needed = budget.gpus[0] if budget.gpus else None, starter.bytes + STARTER_HEADROOM
    room, everything, bandwidth = 0, budget.ram_bytes, float(RAM_GBPS)
    if gpu and gpu.integrated:
        room, everything = gpu.free_bytes, max(gpu.free_bytes, gpu.dedicated_bytes + budget.ram_bytes)
        bandwidth = gpu.bandwidth_gbps or SHARED_MEMORY_GBPS
    elif gpu:
        # By the card's size: a game that happens to be open should not decide a download.
        room = gpu.total_bytes - DESKTOP_VRAM
        everything, bandwidth = room + budget.ram_bytes, gpu.bandwidth_gbps or CARD_GBPS
    on_gpu = min(max(room - STARTER_HEADROOM, 0) / starter.bytes, 1)
    seconds = starter.gigabytes * starter.active * (on_gpu / bandwidth + (1 - on_gpu) / RAM_GBPS)
    level: Level = (
        "gpu" if needed <= room else "too_big" if needed > everything else "partial" if gpu else "cpu"
    )
    return Fit(level, FIT_WORDS[level], STARTER_EFFICIENCY / seconds, roomy=True)


def suggestions(budget: Budget) -> tuple[Suggestion, ...]:
    """The largest starter that runs well here, between its neighbours, as far as those can run at all."""
    catalogue = starters()
    fits = {starter: starter_fit(starter, budget) for starter in catalogue}

    def runs_well(starter: Starter) -> bool:
        fit = fits[starter]
        if fit.level == "cpu":
            return starter.bytes <= LARGEST_CPU_STARTER
        return fit.level == "gpu" and fit.tokens_per_second >= READING_SPEED

    best = max((index for index, starter in enumerate(catalogue) if runs_well(starter)), default=0)
    on_gpu = fits[catalogue[best]].level == "gpu"
    found = [
        Suggestion(
            catalogue[best],
            "recommended",
            "The best that fits your GPU." if on_gpu else "Suits this computer.",
        )
    ]
    if smaller := [starter for starter in catalogue[:best] if runs_well(starter)]:
        found.insert(0, Suggestion(smaller[-1], "smaller", "A shorter download, and room to spare."))
    if larger := [starter for starter in catalogue[best + 1 :] if fits[starter].level != "too_big"]:
        spills = fits[larger[0]].level == "partial"
        found.append(
            Suggestion(
                larger[0],
                "larger",
                "Knows more, but runs partly on the CPU." if spills else "Knows more, but is slower.",
            )
        )
    return tuple(found)
