"""Names of AMD GPU targets, as compilers and rocBLAS write them."""

import re
from collections.abc import Collection, Iterable
from pathlib import PurePath

GFX_PATTERN = r"gfx(?:\d{1,2}(?:-\d)?-generic|(?:1\d|[6-9])\d[0-9a-f])"

# One generic code object runs on a whole family.
_FAMILIES = {
    "gfx9-generic": r"gfx90[02469c]",
    "gfx9-4-generic": r"gfx9(42|50)",
    "gfx10-1-generic": r"gfx101.",
    "gfx10-3-generic": r"gfx103.",
    "gfx11-generic": r"gfx11[05].",
    "gfx12-generic": r"gfx120.",
}


def covers(targets: Collection[str], gfx: str) -> bool:
    return gfx in targets or any(re.fullmatch(_FAMILIES[name], gfx) for name in _FAMILIES if name in targets)


def in_order(targets: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(targets), key=lambda name: (len(name), name)))


def rocblas_target(path: PurePath) -> str | None:
    """The GPU that a file of rocBLAS's kernels is for; None for any other file."""
    tensile = "rocblas" in path.parts[:-1] and path.name.startswith("TensileLibrary")
    packed = path.name.startswith("blas_lib") and path.suffix == ".kpack"
    found = re.search(GFX_PATTERN, path.name) if tensile or packed else None
    return found[0] if found else None
