"""Checks that a wheel is the engine it is meant to be, and unpacks wheels."""

import os
import shutil
import threading
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from radeonchat.base.download import Progress, require_space
from radeonchat.base.findings import failure
from radeonchat.base.load_options import BACKEND_NAMES, Backend
from radeonchat.base.program import ENGINE_VERSION
from radeonchat.engines.contents.archives import Member, members_of, place_in, unpack
from radeonchat.engines.contents.inspection import Contents, inspect_members
from radeonchat.engines.contents.names import parse_binary
from radeonchat.engines.store import LIBRARY_FOLDER

_SYSTEM_NAMES = {"linux": "Linux", "windows": "Windows", "macos": "macOS"}


def is_engine_file(name: PurePosixPath) -> bool:
    return name.parts[:2] == LIBRARY_FOLDER.parts or str(name).partition("/")[0].endswith(".libs")


def check_wheel(wheel: Path, backend: Backend, system: str) -> None:
    fix = f"Use the {BACKEND_NAMES[backend]} wheel of llama-cpp-python {ENGINE_VERSION}."
    if wheel.is_dir():
        title = f"{wheel} is a folder, not a wheel."
        raise failure("bad_archive", title, f"{fix} LLAMA_CPP_LIB_PATH names a folder to use as it is.")
    with members_of(wheel) as members:
        wanted = (one for one in members if is_engine_file(one.path) or one.path.name == "METADATA")
        contents = inspect_members(wanted, with_needs=False)
    version, platforms = _from_file_name(wheel.name)
    version = contents.version or version
    if version is None or not contents.has_llama:
        title = f"{wheel.name} is not a wheel of llama-cpp-python with an engine in it."
        raise failure("bad_archive", title, f"{fix} llama.cpp's own releases do not match its bindings.")
    if version.partition("+")[0] != ENGINE_VERSION:
        title = f"{wheel.name} is llama-cpp-python {version}, but RadeonChat needs {ENGINE_VERSION}."
        raise failure("wrong_version", title, fix)
    if system not in contents.systems:
        title = f"{wheel.name} is for {_SYSTEM_NAMES[contents.systems[0]]}, not for {_SYSTEM_NAMES[system]}."
        raise failure("wrong_platform", title, fix)
    if platforms and not platforms & usable_platforms():
        title = f"{wheel.name} is for another processor or a newer system ({', '.join(sorted(platforms))})."
        raise failure("wrong_platform", title, "Build the engine from source instead.")
    if lacking := lacking_backend(contents, backend):
        raise failure(lacking[0], f"{wheel.name} {lacking[1]}.", fix)


def lacking_backend(contents: Contents, backend: Backend) -> tuple[str, str] | None:
    """A cause, and the end of a sentence about the engine."""
    missing = f"has no {BACKEND_NAMES[backend]} backend"
    if backend in contents.backends:
        return None if "cpu" in contents.backends else ("engine_missing", "lacks its CPU library")
    if {"cuda", "sycl", "musa"} & set(contents.backends):
        return (
            "wrong_vendor_build",
            f"{missing}: it is for another maker's GPUs ({', '.join(contents.backends)})",
        )
    if others := [BACKEND_NAMES[name] for name in ("rocm", "vulkan") if name in contents.backends]:
        return "engine_missing", f"{missing}: it is a {others[0]} engine"
    if "cpu" in contents.backends:
        return "cpu_only_build", f"{missing}: it can only use the CPU"
    return "engine_missing", missing


def usable_platforms() -> set[str]:
    from packaging.tags import platform_tags

    return {"any", *platform_tags()}


def _from_file_name(name: str) -> tuple[str | None, set[str]]:
    """Browsers and people rename files, so the name may say nothing."""
    from packaging.utils import InvalidWheelFilename, parse_wheel_filename

    try:
        project, version, _, tags = parse_wheel_filename(
            name.partition(" (")[0].removesuffix(".whl") + ".whl"
        )
    except InvalidWheelFilename:
        return None, set()
    return str(version) if project == "llama-cpp-python" else None, {tag.platform for tag in tags}


def unpack_wheel(
    wheel: Path,
    folder: Path,
    wanted: Callable[[PurePosixPath], bool],
    on_progress: Callable[[Progress], None],
    cancel: threading.Event,
) -> None:
    with members_of(wheel) as members:
        places = [(member, place_in(folder, member.path)) for member in members]
        groups = _group_copies([place for place in places if wanted(place[0].path)])
        total, done = sum(member.size for member, _ in groups), 0
        require_space(folder, total)

        def count(size: int) -> None:
            nonlocal done
            done += size
            if done * 100 // total != (done - size) * 100 // total:
                on_progress(Progress(done, total, label="Unpacking"))

        for member, (first, *copies) in groups:
            unpack(member, first, cancel, count)
            for copy in copies:
                try:
                    os.link(first, copy)
                except OSError:  # FAT has no links
                    shutil.copy(first, copy)


def _group_copies(places: Sequence[tuple[Member, Path]]) -> list[tuple[Member, list[Path]]]:
    """A wheel holds a whole copy of each library for each of its versioned names. One is enough."""
    groups: dict[object, tuple[Member, list[Path]]] = {}
    for member, target in places:
        binary = parse_binary(target.name)
        same = (binary, target.parent, member.size, member.checksum) if binary and member.checksum else target
        targets = groups.setdefault(same, (member, []))[1]
        if target not in targets:
            targets.append(target)
    return list(groups.values())
