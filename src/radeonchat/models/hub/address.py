"""What people paste: a repository's name, with or without a quantisation, or an address from the browser."""

import os
import re
from urllib.parse import parse_qs, unquote, urlsplit

from msgspec import Struct

from radeonchat.base.findings import RadeonChatError, failure

MAX_ADDRESS_LENGTH = 2048
PUBLIC_HUB = "https://huggingface.co"

_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_NAME = re.compile(r"\w(?:[\w.-]{0,94}\w)?", re.ASCII)
_NOT_PORTABLE = re.compile(
    r'[\x00-\x1f\x7f\ud800-\udfff<>:"\\|?*]|[. ]$|^(?:con|prn|aux|nul|com\d|lpt\d)(?:\.|$)', re.IGNORECASE
)


class Address(Struct, frozen=True):
    repo: str
    revision: str = "main"
    wanted: str = ""  # a quantisation, or a file's path


def hub_endpoint() -> str:
    return (os.environ.get("HF_ENDPOINT") or PUBLIC_HUB).rstrip("/")


def is_safe_path(path: str) -> bool:
    """Whether a path from the hub stays inside its folder, on Linux and on Windows."""
    return all(0 < len(part) <= 220 and not _NOT_PORTABLE.search(part) for part in path.split("/"))


def is_repo_name(text: str) -> bool:
    parts = text.split("/")
    return len(parts) == 2 and all(_NAME.fullmatch(part) for part in parts) and is_safe_path(text)


def looks_like_address(text: str) -> bool:
    """Otherwise it is words to search for."""
    return "/" in text


def parse_address(text: str) -> Address:
    text = text.strip().strip("\"'<>")
    if len(text) > MAX_ADDRESS_LENGTH:
        raise _not_an_address(text)
    path = text.removeprefix("hf://").removeprefix(f"{hub_endpoint()}/")
    if path.lower().partition("/")[0] in _HOSTS:
        path = f"https://{path}"
    try:
        url = urlsplit(path if "://" in path else f"/{path.lstrip('/')}")
    except ValueError:
        raise _not_an_address(text) from None
    if url.scheme and url.hostname not in _HOSTS:
        fix = "Download the file with a browser, then open it here."
        raise failure("invalid_address", "Models can be downloaded only from Hugging Face.", fix)
    path, _, wanted = url.path.partition(":")
    parts = [unquote(part) for part in path.strip("/").split("/")]
    repo, rest, revision = "/".join(parts[:2]), parts[2:], "main"
    if not is_repo_name(repo) or (url.scheme and parts[0] in ("datasets", "spaces", "collections")):
        raise _not_an_address(text)
    if len(rest) >= 2 and rest[0] in ("blob", "resolve", "tree"):
        revision, rest = rest[1], rest[2:]
    if not is_safe_path(revision):
        raise _not_an_address(text)
    shown = parse_qs(url.query).get("show_file_info", [""])[0]
    return Address(repo, revision, unquote(wanted) or "/".join(rest) or shown)


def _not_an_address(text: str) -> RadeonChatError:
    return failure(
        "invalid_address",
        f"“{text[:80]}” is not the name or address of a model on Hugging Face.",
        "Names look like unsloth/Qwen3-0.6B-GGUF, or with a quantisation unsloth/Qwen3-0.6B-GGUF:Q4_0.",
    )
