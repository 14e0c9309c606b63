"""The catalogue of models offered on the first run."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from radeonchat.inference import Capability


class Starter(msgspec.Struct, frozen=True):
    name: str
    address: str
    gigabytes: float
    licence: str
    active: float = 1.0
    good_at: str = ""
    capabilities: tuple[Capability, ...] = ()
    companion_gigabytes: float = 0

    @property
    def bytes(self) -> int:
        return int(self.gigabytes * 1e9)

    @property
    def download_bytes(self) -> int:
        return self.bytes + int(self.companion_gigabytes * 1e9)


TINY_MODEL = Starter("SmolLM2 135M", "HuggingFaceTB/SmolLM2-135M-Instruct", 0.2712, "Apache-2.0")
EMBEDDER = Starter("Qwen3 Embedding 0.6B", "Qwen/Qwen3-Embedding-0.6B-GGUF:Q8_0", 0.639, "Apache-2.0")


@cache
def starters() -> tuple[Starter, ...]:
    """Smallest first."""
    table = tomllib.loads(files(__package__).joinpath("starters.toml").read_text("utf-8"))
    return tuple(sorted(msgspec.convert(table["starter"], list[Starter]), key=lambda starter: starter.bytes))
