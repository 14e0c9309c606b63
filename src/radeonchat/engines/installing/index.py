"""Finds one file on a Python package index, by the simple HTML form that every index serves."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import parse_qs, unquote, urldefrag, urljoin, urlsplit

from msgspec import Struct

from radeonchat.base.findings import failure
from radeonchat.base.load_options import Backend
from radeonchat.base.network import NetworkError, get, http_client
from radeonchat.base.program import ENGINE_VERSION
from radeonchat.base.text import MIB
from radeonchat.engines.installing.wheels import usable_platforms

MAX_PAGE_BYTES = 16 * MIB
# Of the same major version as the ROCm that upstream's wheel is built with.
ROCM_RUNTIME_VERSION = "7.14.0"
SOURCE_NAME = f"llama_cpp_python-{ENGINE_VERSION}.tar.gz"
SOURCE_SHA256 = "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"

_FILE_NAME = re.compile(r"[\w.+!-]{1,200}", re.ASCII)  # a download is saved under its link's name


class Link(Struct, frozen=True):
    name: str
    url: str
    sha256: str | None

    @property
    def host(self) -> str:
        return _host(self.url)


def engine_wheel(backend: Backend, system: str) -> Link:
    base = os.environ.get("RADEONCHAT_ENGINE_INDEX") or "https://abetlen.github.io/llama-cpp-python/whl"
    if base == "none":
        title = "Engine downloads are turned off, because RADEONCHAT_ENGINE_INDEX is none."
        raise failure(
            "engine_missing", title, "Unset it, install from a file, or build the engine from source."
        )
    flavour = backend if backend != "rocm" else "hip-radeon" if system == "windows" else "rocm72"
    return _wheel(f"{base.rstrip('/')}/{flavour}", "llama-cpp-python", ENGINE_VERSION)


def rocm_runtime_wheels(gfx_targets: Iterable[str]) -> list[Link]:
    index = os.environ.get("RADEONCHAT_ROCM_INDEX") or "https://repo.amd.com/rocm/whl-multi-arch"
    projects = ("rocm-sdk-core", "rocm-sdk-libraries", *(f"rocm-sdk-device-{gfx}" for gfx in gfx_targets))
    return [_wheel(index, project, ROCM_RUNTIME_VERSION) for project in projects]


def source_release() -> Link:
    index = os.environ.get("PIP_INDEX_URL") or "https://pypi.org/simple"
    for link in _links(index, "llama-cpp-python"):
        if link.name == SOURCE_NAME:
            return Link(link.name, link.url, SOURCE_SHA256)
    raise failure(
        "engine_missing", f"{_host(index)} does not offer {SOURCE_NAME}.", "Try another package index."
    )


def _wheel(index: str, project: str, version: str) -> Link:
    from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

    # Only the libraries are used, so the version of Python that a wheel names does not matter.
    usable = usable_platforms()
    others = []
    for link in _links(index, project):
        try:
            name, release, _, tags = parse_wheel_filename(link.name)
        except InvalidWheelFilename:
            continue
        if name == canonicalize_name(project) and release.public == version:
            if usable & {tag.platform for tag in tags}:
                return link
            others += sorted(tag.platform for tag in tags)
    if others:
        title = f"{project} {version} is not offered for this system, only for {', '.join(others)}."
        raise failure("engine_missing", title, "Build the engine from source, or update the system.")
    title = f"{_host(index)} does not offer {project} {version}."
    raise failure("engine_missing", title, "Try again later, or build the engine from source.")


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.addresses: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.addresses += [value for name, value in attrs if tag == "a" and name == "href" and value]


def _links(index: str, project: str) -> list[Link]:
    page, address = bytearray(), f"{index.rstrip('/')}/{project}/"
    try:
        with http_client() as client, get(client, address, {"Accept": "text/html"}) as response:
            for chunk in response.iter_bytes():
                page += chunk
                if len(page) > MAX_PAGE_BYTES:
                    title = f"{_host(index)} did not send a list of packages."
                    raise failure("download_failed", title, "Check the address of the index.")
    except NetworkError as error:
        if error.status == 404:
            return []
        raise
    anchors, links = _Anchors(), []
    with suppress(AssertionError, ValueError):  # how html.parser gives up; the links before that still count
        anchors.feed(page.decode(errors="replace"))
    for href in anchors.addresses:
        with suppress(ValueError):
            links.append(_link(urljoin(str(response.url), href)))
    return [link for link in links if _FILE_NAME.fullmatch(link.name)]


def _link(address: str) -> Link:
    url, fragment = urldefrag(address)
    name = unquote(urlsplit(url).path).replace("\\", "/").rpartition("/")[2]
    return Link(name, url, next(iter(parse_qs(fragment).get("sha256", [])), None))


def _host(index: str) -> str:
    """Without the password that a private index's address may hold."""
    return index.partition("://")[2].partition("/")[0].rpartition("@")[2] or index
