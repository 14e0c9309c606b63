"""Says what a folder, wheel or release archive holds, without running any of it."""

import re
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from radeonchat.base.findings import failure
from radeonchat.engines.contents.archives import Member, file_member, members_of
from radeonchat.engines.contents.gfx import in_order, rocblas_target
from radeonchat.engines.contents.imports import imports_of, is_shared_library, outside_needs
from radeonchat.engines.contents.names import parse_binary
from radeonchat.engines.contents.scanning import Scan, scan

_WHEEL_RECORD = re.compile(r"llama_cpp_python-([^-]+)\.dist-info", re.IGNORECASE)


class Contents(Struct, frozen=True):
    backends: tuple[str, ...] = ()  # of "cpu", "vulkan", "rocm", "cuda", ...
    gfx_targets: tuple[str, ...] = ()  # the GPUs that the ROCm backend was compiled for
    rocblas_targets: tuple[str, ...] = ()  # the GPUs that a bundled rocBLAS has kernels for
    rocm_libraries: tuple[str, ...] = ()  # what the ROCm backend needs from a ROCm runtime
    systems: tuple[str, ...] = ()  # of "linux", "windows", "macos"
    version: str | None = None  # of llama-cpp-python, where a wheel's record says
    has_llama: bool = False
    has_mtmd: bool = False  # the library that reads pictures
    has_avx: bool = False  # in the CPU backend
    needs: dict[str, tuple[str, ...]] = {}  # by backend: the libraries that it imports and does not carry


def inspect_path(path: Path) -> Contents:
    if parse_binary(path.name) and path.is_file():
        contents = inspect_members([file_member(path, path.parent)])
    else:
        with members_of(path) as members:
            contents = inspect_members(members)
    if not contents.systems:
        fix = "Name a llama-cpp-python wheel, a llama.cpp release, or a folder with their libraries."
        raise failure("engine_missing", f"{path} holds none of llama.cpp's libraries.", fix)
    return contents


def inspect_members(members: Iterable[Member], with_needs: bool = True) -> Contents:
    # Wheels hold each library several times, under its versioned names.
    scans: dict[tuple[str, int, object], Scan] = {}
    systems, kernels, stems, version = set[str](), set[str](), set[str](), None
    imports: dict[str, list[str]] = {}
    tables: dict[object, list[str]] = {}
    for member in members:
        if record := _WHEEL_RECORD.fullmatch(member.path.parent.name):
            version = record[1]
        if target := rocblas_target(member.path):
            kernels.add(target)
        if with_needs and is_shared_library(member.path.name):
            copy = (member.size, member.checksum or member.path)
            imports[member.path.name] = tables[copy] = tables[copy] if copy in tables else imports_of(member)
        binary = parse_binary(member.path.name)
        if binary is None:
            continue
        key = (binary.stem, member.size, member.checksum or member.path.parent)
        if key not in scans and (binary.backend or binary.may_link_backends):
            with member.open() as file:
                scans[key] = scan(binary, file)
        if binary.stem != "program" or scans[key].backends:  # anything can be called "main"
            systems.add(binary.system)
        stems.add(binary.stem)
    return Contents(
        backends=tuple(sorted({backend for found in scans.values() for backend in found.backends})),
        gfx_targets=in_order(target for found in scans.values() for target in found.gfx_targets),
        rocblas_targets=in_order(kernels),
        rocm_libraries=tuple(sorted({name for found in scans.values() for name in found.rocm_libraries})),
        systems=tuple(sorted(systems)),
        version=version,
        has_llama="llama" in stems,
        has_mtmd="mtmd" in stems,
        has_avx=any(found.has_avx for found in scans.values()),
        needs=outside_needs(imports),
    )
