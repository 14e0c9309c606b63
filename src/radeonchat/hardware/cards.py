"""The card table, from cards.toml: what each chip is, and what ROCm offers for it."""

from functools import cache
from importlib.resources import files

import msgspec
from msgspec import Struct


class Target(Struct, frozen=True, forbid_unknown_fields=True):
    gfx: str
    family: str
    integrated: bool = False
    linux_wheel: bool = False  # compiled into upstream's ROCm wheel
    windows_wheel: bool = False
    linux_runtime: bool = False  # AMD calls its runtime wheels for it ready for release
    buildable: bool = True  # current ROCm can compile for it
    override: str | None = None  # the HSA_OVERRIDE_GFX_VERSION worth trying on Linux
    override_gfx: str | None = None  # the target that the override stands for
    graphics_blocks: tuple[str, ...] = ()  # versions in the kernel's ip_discovery
    # "DEVICE" or "DEVICE:REVISION" in hex, to a name and the nominal GB/s (0 where it is not known).
    cards: dict[str, tuple[str, float]] = {}


class Card(Struct, frozen=True):
    gfx: str
    name: str
    bandwidth_gbps: float | None
    exact: bool  # the revision is known too, so the name is that of one product


@cache
def targets() -> dict[str, Target]:
    table = msgspec.toml.decode(
        (files(__package__) / "cards.toml").read_bytes(), type=dict[str, list[Target]]
    )
    return {target.gfx: target for target in table["targets"]}


def target_info(gfx: str | None) -> Target | None:
    return targets().get(gfx or "")


def gfx_of_graphics_block(version: str) -> str | None:
    return next((target.gfx for target in targets().values() if version in target.graphics_blocks), None)


def find_card(device: int | None, revision: int | None) -> Card | None:
    if device is None:
        return None
    exact = "" if revision is None else f"{device:04X}:{revision:02X}"
    for key in (exact, f"{device:04X}"):
        for target in targets().values():
            if key in target.cards:
                name, bandwidth = target.cards[key]
                return Card(target.gfx, f"AMD {name}", bandwidth or None, exact=key == exact)
    return None
