"""Reads cmake_flags.toml. The build scripts run this file before the project is installed."""

import tomllib
from pathlib import Path

_TABLE = Path(__file__).with_name("cmake_flags.toml")
_WITHOUT_AMX = Path(__file__).with_name("without_amx.cmake")


def cmake_flags(*kinds: str) -> list[str]:
    """`kinds` are "native" or "portable", and a backend. The libraries land in the build tree's bin/."""
    flags = tomllib.loads(_TABLE.read_text(encoding="utf-8"))["flags"]
    chosen = [flag for kind in ("always", *kinds) for flag in flags[kind]]
    return [*chosen, f"-DCMAKE_PROJECT_INCLUDE={_WITHOUT_AMX.as_posix()}"]


def cmake_targets() -> list[str]:
    return list(tomllib.loads(_TABLE.read_text(encoding="utf-8"))["targets"])


def build_recipe(*kinds: str) -> tuple[object, ...]:
    """Changes when the result of such a build would, and not when the project's folder moves."""
    return (*cmake_flags(*kinds)[:-1], *cmake_targets(), _WITHOUT_AMX.read_text(encoding="utf-8"))
