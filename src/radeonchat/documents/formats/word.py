"""The text of a DOCX, as light Markdown, with tracked changes accepted.

Read from the XML, since python-docx passes over insertions, content controls, text boxes and footnotes.
"""

import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO
from xml.etree.ElementTree import Element, ParseError, fromstring

from radeonchat.base.findings import failure
from radeonchat.base.text import format_bytes
from radeonchat.documents import limits

_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_UNSEEN = {"del", "moveFrom", "Fallback", "pPr", "rPr", "rt"}  # Fallback repeats a text box for old programs
_NOTES = {"footnoteReference": "^", "endnoteReference": "^e", "footnote": "^", "endnote": "^e"}
_ROMAN = ((100, "c"), (90, "xc"), (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"))


def word_text(file: BinaryIO, name: str) -> str | None:
    """None if the file is some other kind of ZIP archive."""
    try:
        with zipfile.ZipFile(file) as archive:
            return _Package(archive, name).text()
    except (
        zipfile.BadZipFile,
        zlib.error,
        ParseError,
        EOFError,
        LookupError,
        ValueError,
        RuntimeError,
    ) as error:
        title, fix = f"{name} is damaged, or is not a Word document.", "Save it again as a DOCX."
        raise failure("attachment_unreadable", title, fix, detail=repr(error)) from error


class _Package:
    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self._archive, self._name = archive, name
        self._bytes_left = limits.MAX_DOCX_XML_BYTES

    def text(self) -> str | None:
        main = next(self._related("", "officeDocument"), None)
        if main is None or (document := self._xml(main)).tag != "document":
            return None

        def parts(*kinds: str) -> list[Element]:
            return [self._xml(path) for kind in kinds for path in self._related(main, kind)]

        writer = _Writer(parts("styles", "numbering"))
        sections = [*parts("header"), document, *parts("footnotes", "endnotes", "footer")]
        texts = ("\n".join(writer.blocks(section)) for section in sections)
        return "\n\n".join(dict.fromkeys(filter(None, texts)))  # odd and even pages repeat a header

    def _related(self, source: str, kind: str) -> Iterator[str]:
        folder, file = posixpath.split(source)
        listing = posixpath.join(folder, "_rels", f"{file}.rels")
        for relation in self._xml(listing) if listing in self._archive.namelist() else ():
            if relation.attrib["Type"].endswith(f"/{kind}"):
                yield posixpath.normpath(posixpath.join(folder, relation.attrib["Target"])).lstrip("/")

    def _xml(self, path: str) -> Element:
        """With the namespaces taken off, since Word has two sets of them."""
        self._bytes_left -= self._archive.getinfo(path).file_size
        if self._bytes_left < 0:
            limit = format_bytes(limits.MAX_DOCX_XML_BYTES)
            raise limits.too_large(self._name, f"its text unpacks to more than {limit}")
        root = fromstring(self._archive.read(path))
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        return root


def _value(element: Element | None, path: str) -> str:
    found = None if element is None else element.find(path)
    return "" if found is None else found.get("val", "")


class _Writer:
    def __init__(self, definitions: list[Element]) -> None:
        def by_id(tag: str, key: str) -> dict[str, Element]:
            return {item.get(key, ""): item for part in definitions for item in part.findall(tag)}

        self._styles = by_id("style", "styleId")
        self._lists = by_id("num", "numId")
        self._list_formats = by_id("abstractNum", "abstractNumId")
        self._counts: dict[str, dict[int, int]] = {}

    def blocks(self, parent: Element) -> Iterator[str]:
        for element in parent:
            if element.tag == "p":
                if text := self._inline(element).strip():
                    yield self._prefix(element) + text
            elif element.tag == "tr":
                if element.find("trPr/del") is None:
                    cells = element.findall("tc") or element.findall("sdt/sdtContent/tc")
                    yield f"| {' | '.join(' '.join(self.blocks(cell)) for cell in cells)} |"
            elif element.tag in _NOTES:
                if text := " ".join(self.blocks(element)):
                    yield f"[{_NOTES[element.tag]}{element.get('id')}]: {text}"
            elif element.tag not in _UNSEEN:
                yield from self.blocks(element)

    def _inline(self, element: Element) -> str:
        if element.tag == "t":
            return element.text or ""
        if element.tag in _NOTES:
            return f"[{_NOTES[element.tag]}{element.get('id')}]"
        if element.tag == "txbxContent":
            return "\n".join(["", *self.blocks(element), ""])
        inside = (self._inline(child) for child in element if child.tag not in _UNSEEN)
        return _CHARACTERS.get(element.tag) or "".join(inside)

    def _prefix(self, paragraph: Element) -> str:
        style = self._styles.get(_value(paragraph, "pPr/pStyle"))
        number, depth = (
            _value(paragraph, path) or _value(style, path) for path in ("pPr/numPr/numId", "pPr/numPr/ilvl")
        )
        marker = self._list_marker(number, int(depth or 0))
        if heading := re.fullmatch(r"heading (\d)", _value(style, "name"), re.IGNORECASE):
            return f"{'#' * int(heading[1])} {marker.lstrip()}"
        return marker

    def _list_marker(self, number: str, depth: int) -> str:
        """Like "2.1 ", counted as Word would, since people ask about "clause 2.1"."""
        formats = self._list_formats.get(_value(self._lists.get(number), "abstractNumId"))
        levels = [] if formats is None else formats.findall("lvl")
        if not 0 <= depth < len(levels):
            return ""
        if _value(levels[depth], "numFmt") == "bullet":
            return "  " * depth + "- "
        counts = {level: count for level, count in self._counts.get(number, {}).items() if level <= depth}
        counts[depth] = counts[depth] + 1 if depth in counts else int(_value(levels[depth], "start") or 1)
        self._counts[number] = counts
        marker = _value(levels[depth], "lvlText")
        for index, level in enumerate(levels):
            marker = marker.replace(f"%{index + 1}", _numeral(counts.get(index, 1), _value(level, "numFmt")))
        return f"{'  ' * depth}{marker} "


def _numeral(count: int, form: str) -> str:
    text = str(count)
    if form.endswith("Letter") and 0 < count <= 26:
        text = chr(ord("a") + count - 1)
    elif form.endswith("Roman") and 0 < count < 400:
        text = ""
        for value, letters in _ROMAN:
            times, count = divmod(count, value)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
