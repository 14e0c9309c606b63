"""Files that look like models but that llama.cpp cannot load, and what to do about each."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from radeonchat.base.findings import Finding
from radeonchat.models.gguf.header import Tensor
from radeonchat.models.starters import starters

_PIECE = re.compile(
    r"(.+\.gguf)(?:[-._](?:part|split)[-._]?(?:\d+of\d+|\d+|[a-z]{1,2})|\.\d{2,3}|\.a[a-z])", re.I
)
_OLLAMA_TENSORS = ("v.", "mm.", "a.", "mtp.")


def whole_name(piece: str) -> str | None:
    """The name of the file that was cut into plain pieces, if this is one, like m.gguf.part1of2."""
    found = _PIECE.fullmatch(piece)
    return found[1] if found else None


def cut_into_pieces(path: Path) -> Finding:
    whole = whole_name(path.name) or path.name
    names = [file.name for file in path.parent.iterdir() if whole_name(file.name) == whole]
    names.sort(key=lambda name: (len(name), name))
    if sys.platform == "win32":
        command = subprocess.list2cmdline(
            ["cmd", "/c", "copy", "/b", *"\0+\0".join(names).split("\0"), whole]
        )
    else:
        command = f"cat -- {shlex.join(names)} > {shlex.quote(whole)}"
    stated = re.search(r"of(\d+)$", path.name)
    if stated and int(stated[1]) > len(names):
        fix = f"Get all {stated[1]} pieces, of which {len(names)} are here, and join them into {whole}."
    else:
        fix = f"Join the pieces: in their folder, run `{command}`."
    return Finding("byte_split", f"{path.name} is one piece of a file that was cut up for uploading.", fix)


def is_ollama_only(architecture: str, tensors: Iterable[Tensor]) -> bool:
    """Ollama puts the projector or the head into the model's own file, and patches llama.cpp to read that."""
    return architecture == "gptoss" or any(tensor.name.startswith(_OLLAMA_TENSORS) for tensor in tensors)


def ollama_only(name: str, replacement: str = "") -> Finding:
    title = f"{name} is stored in a form that only Ollama can load."
    if "/" in replacement:
        return Finding("ollama_only", title, f"Get the same model with `radeonchat pull {replacement}`.")
    search = f": `radeonchat models --search {shlex.quote(replacement)}`" if replacement else ""
    return Finding("ollama_only", title, f"Get the same model from Hugging Face{search}.")


def replacement_for(ollama_name: str) -> str:
    """A starter's address, or else words to search the hub for. `ollama_name` is like gemma3:4b-it-q8_0."""
    family, _, tag = ollama_name.rpartition("/")[2].lower().partition(":")
    size = next(iter(re.findall(r"^e?[\d.]+[bm]\b", tag)), "")
    for starter in starters():
        if size and starter.name.lower().replace(" ", "").startswith(family + size):
            return starter.address
    # Qwen alone joins its version to its name on the hub too.
    return f"{re.sub(r'^(?!qwen)([a-z-]*[a-z])(?=[0-9])', lambda word: word[1] + '-', family)} {size}".strip()
