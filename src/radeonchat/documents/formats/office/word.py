"""The text of a DOCX, as light Markdown, with tracked changes accepted.

Read from the XML: python-docx passes over insertions, text boxes and footnotes, and Mammoth drops equations
and shows hidden text.
"""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple
from xml.etree.ElementTree import Element

from radeonchat.documents.formats import output
from radeonchat.documents.formats.office.equations import latex
from radeonchat.documents.formats.office.numbering import Numbering
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.package import Package, is_on, value
from radeonchat.documents.formats.symbols import from_font

_CHARACTERS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_REMOVED = ("del", "moveFrom")
_UNSEEN = {*_REMOVED, "Fallback", "pPr", "rPr", "rt", "sdtPr"}  # Fallback repeats a text box for old programs
_NOTES = {"footnote": "^", "endnote": "^e", "comment": "^comment"}
_FORMULA_FIELD = re.compile(r"\s*(EQ|SYMBOL)\b", re.IGNORECASE)
_FIELD_NOTE = "An equation or symbol that was made with a field code stands as that code."
_SHIFTED = 4  # half-points by which text must be moved to count as raised or lowered
_MOST_COLUMNS = 64
_MOST_STYLES = 20  # in a chain, which may be a circle


class _Look(NamedTuple):
    shift: int = 0  # 1 is raised, -1 lowered
    is_struck: bool = False


def read_word(package: Package, main: str, out: Output) -> None:
    definitions = list(map(package.xml, package.related(main, "styles", "numbering")))
    writer = _Writer(definitions, out)
    before, after = package.related(main, "header"), ("footnotes", "endnotes", "comments", "footer")
    texts = set()  # odd and even pages repeat a header
    for path in (*before, main, *package.related(main, *after)):
        writer.addresses = {link: relation.target for link, relation in package.relations(path).items()}
        blocks = writer.blocks(package.xml(path))
        if path == main:
            for number, block in enumerate(blocks):
                out.add(block, apart=not number)
        elif (text := "\n".join(blocks)) not in texts:
            texts.add(text)
            out.add(text, apart=True)


class _Writer:
    def __init__(self, definitions: list[Element], out: Output) -> None:
        self._styles = {
            style.get("styleId"): style for part in definitions for style in part.findall("style")
        }
        self._numbering, self._out = Numbering(definitions), out
        self._note_numbers: dict[str, dict[str | None, int]] = {kind: {} for kind in _NOTES}
        self._is_in_formula = False  # within the code of a field that draws one
        self.addresses: dict[str, str] = {}

    # ---- Paragraphs and tables ----

    def blocks(self, parent: Element) -> Iterator[str]:
        for element in parent:
            if element.tag == "p":
                if text := self._paragraph(element):
                    yield text
            elif element.tag == "tbl":
                rows = self._rows(element)
                # Bars inside a cell would be taken for the outer table's.
                yield from (
                    f"({'; '.join(row)})" if parent.tag == "tc" else output.table_row(row) for row in rows
                )
            elif element.tag in _NOTES:
                if text := " ".join(self.blocks(element)):
                    author = element.get("author")
                    yield f"{self._note_mark(element.tag, element)}: {f'{author}: ' if author else ''}{text}"
            elif element.tag in ("oMath", "oMathPara"):
                yield _joined(self._pieces([element], []))
            elif element.tag == "altChunk":
                self._out.note(output.OBJECTS_LEFT_OUT)
            elif element.tag not in _UNSEEN:
                yield from self.blocks(element)

    def _paragraph(self, paragraph: Element) -> str:
        styles = self._style_chain(value(paragraph, "pPr/pStyle"))
        text = _joined(self._pieces(list(paragraph), styles)).strip()
        if not text and any(paragraph.find(f"pPr/rPr/{tag}") is not None for tag in _REMOVED):
            return ""
        number, depth = (
            next(filter(None, (value(source, path) for source in (paragraph, *styles))), "")
            for path in ("pPr/numPr/numId", "pPr/numPr/ilvl")
        )
        label = self._numbering.next_label(number, int(depth or 0))  # an empty item has a number too
        if styles and (heading := re.fullmatch(r"heading (\d)", value(styles[0], "name"), re.IGNORECASE)):
            label = f"{'#' * int(heading[1])} {label.lstrip()}"
        return text and label + text

    def _rows(self, table: Element) -> Iterator[list[str]]:
        above: dict[int, str] = {}
        for row in _within(table, "tr"):
            if row.find("trPr/del") is not None:
                self._note_changes()
                continue
            cells = [""] * _columns(value(row, "trPr/gridBefore", "0"))
            for cell in _within(row, "tc"):
                text = "\n".join(self.blocks(cell))
                if cell.find("tcPr/vMerge") is not None and value(cell, "tcPr/vMerge") != "restart":
                    text = text or output.from_above(above.get(len(cells), ""))
                else:
                    above[len(cells)] = text
                cells += [text] + [""] * (_columns(value(cell, "tcPr/gridSpan", "1")) - 1)
            yield cells

    # ---- Within a line ----

    def _pieces(self, elements: list[Element], styles: list[Element]) -> Iterator[tuple[_Look, str]]:
        for element in elements:
            if element.tag == "r":
                yield self._run(element, styles)
            elif element.tag == "oMath":
                yield _Look(), latex(element, lambda run: _joined(self._pieces([run], styles)))
            elif element.tag == "oMathPara":
                yield _Look(), "\n".join(_joined(self._pieces([line], styles)) for line in element).strip()
            elif element.tag == "hyperlink":
                text = _joined(self._pieces(list(element), styles))
                yield _Look(), output.linked(text, self.addresses.get(element.get("link", ""), ""))
            elif element.tag == "fldSimple" and _FORMULA_FIELD.match(code := element.get("instr", "")):
                self._out.note(_FIELD_NOTE)
                yield _Look(), f"{{{code}}}"
            elif element.tag not in _UNSEEN:
                yield from self._pieces(list(element), styles)
            if element.tag in (*_REMOVED, "ins", "moveTo"):
                self._note_changes()

    def _run(self, run: Element, paragraph_styles: list[Element]) -> tuple[_Look, str]:
        own = _traits([run, *self._style_chain(value(run, "rPr/rStyle"))])
        traits = _traits(paragraph_styles) | own
        if is_on(traits.get("vanish")):
            if run.findtext("t", "").strip():
                self._out.note(output.HIDDEN_LEFT_OUT)
            return _Look(), ""
        fonts = traits.get("rFonts")
        font = "" if fonts is None else fonts.get("ascii") or fonts.get("hAnsi", "")
        text = "".join(self._content(child, font) for child in run)
        is_mark = any(child.tag.endswith("Reference") for child in run)
        is_struck = is_on(traits.get("strike")) or is_on(traits.get("dstrike"))
        moved = own.get("position") if run.find("t") is not None else None  # a picture is moved to sit well
        return _Look(0 if is_mark else _shift(traits.get("vertAlign"), moved), is_struck), text

    def _content(self, element: Element, font: str) -> str:
        tag = element.tag
        if tag == "t":
            return self._from_font(element.text or "", font)
        if tag in ("sym", "symEx"):  # the latter is an emoji
            return self._from_font(chr(int(element.get("char", "FFFD"), 16)), element.get("font", font))
        if tag.removesuffix("Reference") in _NOTES:
            return self._note_mark(tag.removesuffix("Reference"), element)
        if tag in ("drawing", "pict", "object"):
            return self._drawing(element)
        if tag == "checkBox":
            checked = element.find("checked")
            return "☒" if is_on(element.find("default") if checked is None else checked) else "☐"
        if tag == "ddList":
            choices, chosen = element.findall("listEntry"), int(value(element, "result", "0"))
            return "".join(choice.get("val", "") for choice in choices[chosen : chosen + 1])
        if tag == "instrText":
            return self._field_code(element.text or "")
        if tag == "fldChar" and self._is_in_formula:
            self._is_in_formula = False
            return "}"
        inside = (self._content(child, font) for child in element if child.tag not in _UNSEEN)
        return _CHARACTERS.get(tag) or "".join(inside)

    def _field_code(self, code: str) -> str:
        """Most fields also hold their result. One that draws a formula has only its code, often in pieces."""
        if self._is_in_formula:
            return code
        if not _FORMULA_FIELD.match(code):
            return ""
        self._is_in_formula = True
        self._out.note(_FIELD_NOTE)
        return f"{{{code}"

    def _drawing(self, drawing: Element) -> str:
        boxes = ["\n".join(["", *self.blocks(box), ""]) for box in _within(drawing, "txbxContent")]
        tags = {element.tag for element in drawing.iter()}
        if drawing.tag == "object":
            self._out.note(output.OBJECTS_LEFT_OUT)
            return "[Object]"
        if tags & {"chart", "relIds"}:
            self._out.note(output.CHARTS_LEFT_OUT)
            return "[Chart]"
        if tags & {"blip", "imagedata"}:
            self._out.note(output.PICTURES_LEFT_OUT)
            boxes.append(output.picture(next(drawing.iter("docPr"), drawing).get("descr", "")))
        return "".join(boxes + [art.get("string", "") for art in drawing.iter("textpath")])

    def _from_font(self, text: str, font: str) -> str:
        meant = from_font(text, font)
        if "\ufffd" in meant:
            self._out.note(output.UNKNOWN_SYMBOLS)
        return meant

    def _note_mark(self, kind: str, element: Element) -> str:
        """Numbered as the reader sees them: Word's ids have gaps, and need not be in order."""
        numbers = self._note_numbers[kind]
        return f"[{_NOTES[kind]}{numbers.setdefault(element.get('id'), len(numbers) + 1)}]"

    def _note_changes(self) -> None:
        self._out.note("It has tracked changes, which are read as accepted.")

    def _style_chain(self, name: str) -> list[Element]:
        chain: list[Element] = []
        while (style := self._styles.get(name)) is not None and len(chain) < _MOST_STYLES:
            chain.append(style)
            name = value(style, "basedOn")
        return chain


def _joined(pieces: Iterator[tuple[_Look, str]]) -> str:
    """Word splits text into runs at will, so those that look alike are marked as one."""
    texts = []
    for look, group in groupby((piece for piece in pieces if piece[1]), key=lambda piece: piece[0]):
        text = "".join(text for _, text in group)
        text = {1: output.raised, -1: output.lowered}[look.shift](text) if look.shift else text
        texts.append(output.struck(text) if look.is_struck else text)
    return "".join(texts)


def _traits(sources: list[Element]) -> dict[str, Element]:
    """By tag, each from the first source that has it."""
    groups = (group for source in reversed(sources) for group in source.findall("rPr"))
    return {trait.tag: trait for group in groups for trait in group}


def _shift(alignment: Element | None, position: Element | None) -> int:
    if shift := {"superscript": 1, "subscript": -1}.get(value(alignment, ".")):
        return shift
    moved = re.fullmatch(r"(-?)(\d+(?:\.\d+)?)(pt)?", value(position, "."))
    if not moved or float(moved[2]) * (2 if moved[3] else 1) < _SHIFTED:
        return 0
    return -1 if moved[1] else 1


def _columns(count: str) -> int:
    return min(int(count), _MOST_COLUMNS)


def _within(parent: Element, tag: str) -> Iterator[Element]:
    """The outermost elements with this tag, through whatever wraps them."""
    for child in parent:
        if child.tag == tag:
            yield child
        elif child.tag not in _UNSEEN:
            yield from _within(child, tag)
