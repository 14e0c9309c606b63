"""Gathers the licences of everything in a bundle, from the packages that it was made of."""

import json
import re
import sys
import sysconfig
from collections.abc import Iterator
from importlib.metadata import Distribution, PackagePath, distributions
from pathlib import Path

import wine
from build_engine import source
from dependencies import llvm_openmp, packages
from frozen.contents import CARRIED_FROM_SYSTEM
from toolbox import RESOURCES, ROOT, require_debian_packages

Notice = tuple[str, str]
NOT_SHIPPED = {"altgraph", "pip", "pywin32-ctypes", "qtpy", "setuptools", "tk", "ucrt", "wheel"}
LICENCE_FILE = re.compile(r"licen[cs]e|copying|notice", re.IGNORECASE)
NOT_TEXT = (".docx", ".rtf")  # Microsoft's terms come as these too
COMMON_LICENCES = Path("/usr/share/common-licenses")
COMMON_TEXTS = ("Apache-2.0", "LGPL-3", "GPL-3", "MPL-1.1", "MPL-2.0")
# Two fonts, and the C libraries in PyYAML and zstandard: the wheels that hold them lack their notices.
INSIDE_WHEELS = ("fonts-dejavu-core", "fonts-stix", "libyaml-0-2", "libzstd1")
LINUX_LIBRARIES = ("libicu72", *(name.replace(".so.", "") for name in CARRIED_FROM_SYSTEM))
WINDOWS_LIBRARIES = ("gcc-mingw-w64-base", "mingw-w64-common")


def write_notices(system: str, folder: Path) -> None:
    notices = [
        *_engine(),
        *python_packages(packages(system)),
        *(_windows_python() if system == "windows" else _linux_python()),
        *_debian(*INSIDE_WHEELS, *(WINDOWS_LIBRARIES if system == "windows" else LINUX_LIBRARIES)),
        *((name, _read(COMMON_LICENCES / name)) for name in COMMON_TEXTS),
    ]
    sections = [f"{'=' * 78}\n{title}\n{'=' * 78}\n{text.strip()}\n" for title, text in notices]
    text = "\n".join([_read(RESOURCES / "notices.txt"), *sections])
    (folder / "THIRD-PARTY-NOTICES.txt").write_text(text, encoding="utf-8")
    (folder / "LICENSE.txt").write_text(_read(ROOT / "LICENSE"), encoding="utf-8")


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8", errors="replace")


def _engine() -> Iterator[Notice]:
    yield "llama-cpp-python", _read(source() / "LICENSE.md")
    yield "llama.cpp and ggml", _read(source() / "vendor" / "llama.cpp" / "LICENSE")
    for file in sorted(source().glob("vendor/llama.cpp/vendor/hash/*/LICENSE*")):
        yield f"{file.parent.name}, in the engine", _read(file)
    yield (
        "sha1, stb_image, miniaudio and subprocess.h, in the engine",
        "Their authors offer them as public domain.",
    )


def python_packages(folder: Path) -> Iterator[Notice]:
    for package in sorted(distributions(path=[str(folder)]), key=lambda found: found.name.lower()):
        if package.name.lower() not in NOT_SHIPPED:
            files = [Path(file.locate()) for file in package.files or () if _is_licence(file)]
            texts = dict.fromkeys(_read(file) for file in files if file.is_file())
            declared = package.metadata["License-Expression"] or package.metadata["License"]
            if not (texts or declared):
                sys.exit(f"{package.name} states no licence, so it cannot be bundled.")
            yield f"{package.name} {package.version}", "\n\n".join(texts) or f"Licence: {declared}"
            if crates := sorted(set(_rust_crates(package))):
                yield f"Rust crates in {package.name}", "\n".join(crates)


def _is_licence(file: PackagePath) -> bool:
    """Qt's wheels also offer commercial terms, which are not the ones that apply."""
    return bool(LICENCE_FILE.search(str(file))) and file.suffix != ".py" and "Commercial" not in file.name


def _rust_crates(package: Distribution) -> Iterator[str]:
    """From the wheel's CycloneDX bill of materials, since its licence file leaves them out."""
    for file in package.files or ():
        if file.match("*.dist-info/sboms/*.json"):
            for part in json.loads(file.read_text()).get("components", ()):
                if part.get("purl", "").startswith("pkg:cargo/"):
                    terms = ", ".join(one["expression"] for one in part.get("licenses", ()))
                    yield f"{part['name']} {part['version']}: {terms}. {part.get('author', '')}".strip()


def _linux_python() -> Iterator[Notice]:
    yield f"Python {sys.version.split()[0]}", _read(Path(sysconfig.get_path("stdlib")) / "LICENSE.txt")


def _windows_python() -> Iterator[Notice]:
    for record in [
        *sorted(wine.python().glob("conda-meta/*.json")),
        *llvm_openmp().glob("conda-meta/llvm-openmp-*"),
    ]:
        package = json.loads(_read(record))
        if package["name"] not in NOT_SHIPPED:
            files = sorted(Path(package["extracted_package_dir"], "info", "licenses").rglob("*"))
            texts = [_read(file) for file in files if file.is_file() and file.suffix.lower() not in NOT_TEXT]
            yield (
                f"{package['name']} {package['version']}",
                "\n\n".join(texts) or f"Licence: {package['license']}",
            )


def _debian(*names: str) -> Iterator[Notice]:
    require_debian_packages(*names)
    for name in names:
        yield f"{name}, as Debian describes it", _read(Path("/usr/share/doc", name, "copyright"))
