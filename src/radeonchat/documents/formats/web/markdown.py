"""Writes a page as Markdown, in the notation that every format shares."""

import re
from collections.abc import Iterator
from typing import Any

from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from radeonchat.documents import limits
from radeonchat.documents.formats import output
from radeonchat.documents.formats.numerals import numeral
from radeonchat.documents.formats.output import Output

_LIST_FORMS = {"a": "lowerLetter", "A": "upperLetter", "i": "lowerRoman", "I": "upperRoman"}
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
_LONGEST_CELL = 2000  # beyond this, a table without headings only lays the page out


def as_markdown(page: BeautifulSoup, out: Output) -> str:
    return re.sub(r"\n{3,}", "\n\n", _Converter(out).convert_soup(page).strip())


class _Converter(MarkdownConverter):
    def __init__(self, out: Output) -> None:
        super().__init__(heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False)
        self._out = out
        self._cells: dict[int, str] = {}
        self._labels: dict[int, Iterator[str]] = {}

    def convert_title(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n\n{text}\n\n"

    def convert_sup(self, el: Tag, text: str, parent_tags: Any) -> str:
        return output.raised(text)

    def convert_sub(self, el: Tag, text: str, parent_tags: Any) -> str:
        return output.lowered(text)

    def convert_strike(self, el: Tag, text: str, parent_tags: Any) -> str:
        return output.struck(text)

    def convert_span(self, el: Tag, text: str, parent_tags: Any) -> str:
        return _styled(el, text)

    convert_font = convert_span

    def convert_p(self, el: Tag, text: str, parent_tags: Any) -> str:
        """In a cell too, where Markdownify would make 1 200 of 1 above 200."""
        return f"\n\n{_styled(el, text.strip())}\n\n" if text.strip() else ""

    convert_div = convert_p

    def convert_hN(self, n: int, el: Tag, text: str, parent_tags: Any) -> str:
        marks = "" if "_inline" in parent_tags else f"{'#' * min(n, 6)} "
        return f"\n\n{marks}{' '.join(text.split())}\n\n"

    def convert_li(self, el: Tag, text: str, parent_tags: Any) -> str:
        label = "- "
        if el.parent and el.parent.name == "ol":
            label = next(self._labels.setdefault(id(el.parent), _labels(el.parent)))
        indented = re.sub(r"\n(?=.)", "\n" + " " * len(label), _styled(el, text.strip()))
        return f"{label}{indented}\n" if indented else ""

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

    def convert_select(self, el: Tag, text: str, parent_tags: Any) -> str:
        chosen = el.find_all("option", selected=True) or el.find_all("option", limit=1)
        return "".join(f"[{option.get_text(strip=True)}]" for option in chosen)

    def convert_button(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"[{text.strip()}]" if text.strip() else ""

    def convert_br(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n{text}"

    def convert_math(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"${el.get('alttext') or _latex(el)}$"

    # Cells are collected and laid out by their table, since Markdownify shifts those beside a `rowspan`.
    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        self._cells[id(el)] = _styled(el.parent or el, _styled(el, text.strip()))
        return "" if "table" in parent_tags else f"{text} "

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
        has_long_cell = any(len(cell) > _LONGEST_CELL for cell in cells) and not el.find("th")
        # A table inside a cell, or a listing beside its line numbers, would not survive on one line.
        has_block = any("\n|" in cell for cell in cells) or (len(grid) == 1 and bool(el.find("pre")))
        is_layout = len(cells) == len(grid) or has_long_cell or has_block
        return "\n".join(["\n", text.strip(), *(cells if is_layout else map(output.table_row, grid)), "\n"])


def _styled(element: Tag, text: str) -> str:
    style = str(element.get("style", "")).replace(" ", "").lower()
    if element.name in ("span", "font"):
        text = output.raised(text) if "vertical-align:super" in style else text
        text = output.lowered(text) if "vertical-align:sub" in style else text
    return output.struck(text) if "line-through" in style else text


def _labels(ordered_list: Tag) -> Iterator[str]:
    items = ordered_list.find_all("li", recursive=False)
    step = -1 if ordered_list.has_attr("reversed") else 1
    count = _number(ordered_list, "start", len(items) if step < 0 else 1)
    for item in items:
        count = _number(item, "value", count)
        yield f"{numeral(count, _LIST_FORMS.get(str(ordered_list.get('type')), 'decimal'))}. "
        count += step


def _span(cell: Tag, name: str) -> int:
    return max(1, min(_number(cell, name, 1), 1000))


def _number(element: Tag, attribute: str, default: int) -> int:
    found = re.match(r"\s*(-?[0-9]{1,9})", str(element.get(attribute, "")))
    return int(found[1]) if found else default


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
