"""Web pages as Markdown, and EPUB books, which are made of them."""

import re
from typing import Any

from bs4 import BeautifulSoup, Declaration, ProcessingInstruction, Tag
from markdownify import MarkdownConverter

from radeonchat.base.findings import failure
from radeonchat.documents import limits
from radeonchat.documents.decoding import decode
from radeonchat.documents.formats import output
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.package import Package, beside

_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
_MATHML = {
    "mfrac": r"\frac{{{0}}}{{{1}}}",
    "mroot": r"\sqrt[{1}]{{{0}}}",
    "msup": "{0}^{{{1}}}",
    "mover": "{0}^{{{1}}}",
    "msub": "{0}_{{{1}}}",
    "munder": "{0}_{{{1}}}",
    "msubsup": "{0}_{{{1}}}^{{{2}}}",
    "munderover": "{0}_{{{1}}}^{{{2}}}",
    "semantics": "{0}",
}
_LONGEST_CELL = 2000  # beyond this, the table only lays the page out


def read_page(data: bytes, out: Output, encoding: str | None = None) -> None:
    decoded = decode(data, encoding)
    out.encoding = out.encoding or decoded.guessed
    soup = BeautifulSoup(decoded.text, "html.parser")
    for remark in soup.find_all(string=lambda text: isinstance(text, ProcessingInstruction | Declaration)):
        remark.extract()
    for tag in soup.find_all(True):
        is_hidden = tag.has_attr("hidden") or _HIDING_STYLE.search(str(tag.get("style", "")))
        if is_hidden and tag.get_text(strip=True):
            out.note(output.HIDDEN_LEFT_OUT)
        if is_hidden or tag.name in ("script", "style", "template"):
            tag.extract()
    for item in soup.find_all("li"):  # one with no end tag has swallowed the next
        if (outer := item.find_parent(["li", "ol", "ul"])) and outer.name == "li":
            outer.insert_after(item)
    markdown = _Converter(out).convert_soup(soup).replace("\r", "").strip()
    out.add(re.sub(r"\n{3,}", "\n\n", markdown), apart=True)


def read_book(package: Package, out: Output) -> None:
    listing = next(package.xml("meta-inf/container.xml").iter("rootfile")).attrib["full-path"]
    book = package.xml(listing)
    paths = {item.get("id"): beside(listing, item.attrib["href"]) for item in book.iter("item")}
    chapters = [paths[entry.get("idref")] for entry in book.iter("itemref")]
    if "meta-inf/encryption.xml" in package.parts:
        locked = {
            entry.get("URI") for entry in package.xml("meta-inf/encryption.xml").iter("CipherReference")
        }
        if locked.intersection(chapters):
            title = f"{out.name} is locked against copying (DRM)."
            raise failure("attachment_unreadable", title, "Use a copy that is not locked.")
    for path in chapters:
        read_page(package.read(path), out)


class _Converter(MarkdownConverter):
    def __init__(self, out: Output) -> None:
        super().__init__(heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False)
        self._out = out
        self._cells: dict[int, str] = {}

    def convert_title(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n\n{text}\n\n"

    def convert_sup(self, el: Tag, text: str, parent_tags: Any) -> str:
        return output.raised(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: Any) -> str:
        return output.lowered(text)

    def convert_strike(self, el: Tag, text: str, parent_tags: Any) -> str:
        return output.struck(text)

    def convert_span(self, el: Tag, text: str, parent_tags: Any) -> str:
        style = str(el.get("style", "")).replace(" ", "")
        text = output.raised(text) if "vertical-align:super" in style else text
        text = output.lowered(text) if "vertical-align:sub" in style else text
        return output.struck(text) if "line-through" in style else text

    def convert_a(self, el: Tag, text: str, parent_tags: Any) -> str:
        if "#" in str(el.get("href")) and text.strip().isdecimal() and "sup" not in parent_tags:
            return f"[{text.strip()}]"  # a footnote's mark, which a style sheet would raise
        return output.linked(text, str(el.get("href", "")))

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        self._out.note(output.PICTURES_LEFT_OUT)
        return output.picture(str(el["alt"])) if el.get("alt") else ""

    convert_svg = convert_img

    def convert_input(self, el: Tag, text: str, parent_tags: Any) -> str:
        if el.get("type") in ("checkbox", "radio"):
            return "☒" if el.has_attr("checked") else "☐"
        return f"[{el['value']}]" if el.get("value") and el.get("type") not in ("hidden", "password") else ""

    def convert_br(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n{text}"

    def convert_math(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"${el.get('alttext') or _latex(el)}$"

    # Cells are collected and laid out by their table, since Markdownify shifts those beside a `rowspan`.
    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        self._cells[id(el)] = text.strip()
        return "" if "table" in parent_tags else text

    convert_th = convert_td

    def convert_tr(self, el: Tag, text: str, parent_tags: Any) -> str:
        return text

    def convert_table(self, el: Tag, text: str, parent_tags: Any) -> str:
        rows: list[dict[int, str]] = [{}]
        merged: dict[int, tuple[int, str]] = {}  # by column: the row after its last, and the text
        for tag in el.find_all(["tr", "td", "th"]):
            limits.check_length(self._out.name, len("|  ") * len(rows) * len(merged))  # spans multiply cells
            if tag.find_parent("table") is not el:
                continue
            if tag.name == "tr":
                rows.append({column: cell for column, (end, cell) in merged.items() if len(rows) + 1 < end})
                continue
            column = next(place for place in range(len(rows[-1]) + 1) if place not in rows[-1])
            for offset in range(_span(tag, "colspan")):
                cell = rows[-1][column + offset] = "" if offset else self._cells.get(id(tag), "")
                merged[column + offset] = len(rows) + _span(tag, "rowspan"), output.from_above(cell)
        grid = [[row.get(column, "") for column in range(max(row) + 1)] for row in rows if row]
        cells = [cell for row in grid for cell in row]
        is_layout = len(cells) == len(grid) or any(
            len(cell) > _LONGEST_CELL or "\n|" in cell for cell in cells
        )
        return "\n".join(["\n", text.strip(), *(cells if is_layout else map(output.table_row, grid)), "\n"])


def _span(cell: Tag, name: str) -> int:
    count = str(cell.get(name, "")).strip()
    return max(1, min(int(count), 1000)) if count.isdecimal() else 1


def _latex(element: Tag) -> str:
    parts = [_latex(child) for child in element.find_all(True, recursive=False)]
    if not parts:
        return element.get_text(strip=True)
    if form := _MATHML.get(element.name):
        if form.startswith(("{0}^", "{0}_")) and len(parts[0]) > 1:
            parts[0] = f"{{{parts[0]}}}"
        return form.format(*parts, "", "")
    if element.name == "mfenced":
        return f"{element.get('open', '(')}{','.join(parts)}{element.get('close', ')')}"
    whole = {"mtable": r" \\ ", "mtr": " & "}.get(element.name, "").join(parts)
    return rf"\sqrt{{{whole}}}" if element.name == "msqrt" else whole
