"""What the pinned engine can load."""

import tomllib
from functools import cache
from importlib.resources import files

from radeonchat.base.findings import Finding


@cache
def architecture_kinds() -> dict[str, str]:
    """Each known architecture's use: chat, projector, embedding, draft, speech or diffusion."""
    table = tomllib.loads(files(__package__).joinpath("architectures.toml").read_text("utf-8"))
    return {name: kind for kind, names in table.items() for name in names}


def is_supported_architecture(name: str) -> bool:
    return name in architecture_kinds()


def unsupported_architecture(name: str) -> Finding:
    return Finding(
        "unsupported_architecture",
        f"This version of RadeonChat cannot run models of the kind “{name[:60]}”.",
        "Choose another model, or look for a newer RadeonChat.",
    )
