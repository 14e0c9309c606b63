"""A ZIP archive of XML parts, as Office files and EPUBs are."""

import posixpath
import zipfile
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, fromstring

from radeonchat.base.text import format_bytes
from radeonchat.documents import limits


class Relation(NamedTuple):
    kind: str
    target: str  # a part's path, or an address


class Package:
    def __init__(self, path: Path, name: str) -> None:
        self._archive, self._name = zipfile.ZipFile(path), name
        self.parts = {part.lower(): part for part in self._archive.namelist()}
        self._bytes_left, self._elements_left = limits.MAX_XML_BYTES, limits.MAX_XML_ELEMENTS

    def close(self) -> None:
        self._archive.close()

    def read(self, path: str) -> bytes:
        info = self._archive.getinfo(self.parts.get(path.lower()) or self.parts[unquote(path).lower()])
        self._bytes_left -= info.file_size
        if self._bytes_left < 0:
            raise limits.too_large(
                self._name, f"its text unpacks to over {format_bytes(limits.MAX_XML_BYTES)}"
            )
        with self._archive.open(info) as part:
            content = part.read(info.file_size)
        self._elements_left -= content.count(b"<") - content.count(b"</")
        if self._elements_left < 0:
            raise limits.too_large(self._name, f"it unpacks to over {limits.MAX_XML_ELEMENTS:,} elements")
        return content

    def xml(self, path: str) -> Element:
        """Without namespaces, since Office has two sets of them. An `r:id` is called "link"."""
        root = fromstring(self.read(path))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if pairs := element.items():
                element.attrib = {_local_name(key): value for key, value in pairs}
        return root

    def relations(self, source: str) -> dict[str, Relation]:
        """By id. The package's own have the source ""."""
        folder, file = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        found = {}
        for number, entry in enumerate(self.xml(listing) if listing.lower() in self.parts else ()):
            target = entry.attrib["Target"]
            target = target if entry.get("TargetMode") == "External" else beside(source, target)
            found[entry.get("Id", str(number))] = Relation(entry.attrib["Type"].rpartition("/")[2], target)
        return found

    def related(self, source: str, *kinds: str) -> list[str]:
        relations = self.relations(source).values()
        return [relation.target for kind in kinds for relation in relations if relation.kind == kind]


def beside(part: str, target: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(part), target)).lstrip("/")


def value(element: Element | None, path: str, default: str = "") -> str:
    found = None if element is None else element.find(path)
    return default if found is None else found.get("val", default)


def is_on(switch: Element | None) -> bool:
    return switch is not None and switch.get("val") not in ("0", "false", "off")


def _local_name(key: str) -> str:
    return "link" if key.endswith("relationships}id") else key.rpartition("}")[2]
