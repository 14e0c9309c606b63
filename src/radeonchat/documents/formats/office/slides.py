"""The text of a PPTX, slide by slide, with the speaker's notes."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from radeonchat.documents.formats import output
from radeonchat.documents.formats.office.equations import latex
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.package import Package
from radeonchat.documents.formats.symbols import from_font

_LEFT_OUT = {
    "chart": output.CHARTS_LEFT_OUT,
    "relIds": output.CHARTS_LEFT_OUT,
    "oleObj": output.OBJECTS_LEFT_OUT,
}
_YES = ("1", "true")


def read_slides(package: Package, main: str, out: Output) -> None:
    relations = package.relations(main)
    for number, entry in enumerate(package.xml(main).findall("sldIdLst/sldId"), 1):
        path = relations[entry.attrib["link"]].target
        slide = package.xml(path)
        lines = [f"[Slide {number}{', hidden' if slide.get('show') in ('0', 'false') else ''}]"]
        lines += _blocks(slide, out)
        for kind, heading in (("notesSlide", "Speaker's notes"), ("comments", "Comments")):
            parts = map(package.xml, package.related(path, kind))
            if text := " ".join(block for part in parts for block in _blocks(part, out)):
                lines.append(f"{heading}: {text}")
        out.add_page("\n".join(lines))


def _blocks(parent: Element, out: Output) -> Iterator[str]:
    for element in parent:
        if element.tag in ("p", "text"):
            if text := ((element.text or "") + "".join(_inline(child, out) for child in element)).strip():
                level = element.find("pPr")
                yield "  " * min(8, 0 if level is None else int(level.get("lvl", 0))) + text
        elif element.tag == "tbl":
            yield from _rows(element, out)
        elif element.tag == "pic":
            out.note(output.PICTURES_LEFT_OUT)
            yield output.picture(next(element.iter("cNvPr"), element).get("descr", ""))
        elif element.tag in _LEFT_OUT:
            out.note(_LEFT_OUT[element.tag])
        elif element.tag != "Fallback" and element.find("nvSpPr/nvPr/ph[@type='sldNum']") is None:
            yield from _blocks(element, out)


def _rows(table: Element, out: Output) -> Iterator[str]:
    above: dict[int, str] = {}
    for row in table.findall("tr"):
        cells = []
        for place, cell in enumerate(row.findall("tc")):
            if cell.get("vMerge") in _YES:
                cells.append(output.from_above(above.get(place, "")))
            else:
                above[place] = "" if cell.get("hMerge") in _YES else "\n".join(_blocks(cell, out))
                cells.append(above[place])
        yield output.table_row(cells)


def _inline(element: Element, out: Output) -> str:
    if element.tag == "oMath":
        return latex(element, lambda run: run.findtext("t", ""))
    if element.tag not in ("r", "fld"):
        inside = (_inline(child, out) for child in element if child.tag != "Fallback")
        return "\n" if element.tag == "br" else "".join(inside)
    text = element.findtext("t", "")
    if (look := element.find("rPr")) is None:
        return text
    for kind in ("sym", "latin"):
        if (font := look.find(kind)) is not None:
            text = from_font(text, font.get("typeface", ""), private_only=kind == "sym")
    if "\ufffd" in text:
        out.note(output.UNKNOWN_SYMBOLS)
    if shift := float(look.get("baseline", "0").rstrip("%")):
        text = output.raised(text) if shift > 0 else output.lowered(text)
    return output.struck(text) if look.get("strike", "noStrike") != "noStrike" else text
