"""The sheets of an XLSX as tables, with the values that Excel last showed."""

import datetime
import re
from contextlib import ExitStack, closing
from itertools import repeat
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from radeonchat.base.findings import failure
from radeonchat.documents.formats import output
from radeonchat.documents.formats.output import Output
from radeonchat.documents.formats.package import Package

_LEFT_OUT = {
    "xl/media/": output.PICTURES_LEFT_OUT,
    "xl/charts/": output.CHARTS_LEFT_OUT,
    "xl/embeddings/": output.OBJECTS_LEFT_OUT,
    "xl/comments": "The comments on its cells are left out.",
}
_FORMULA = re.compile(rb"<(\w+:)?f[ >]")
_MERGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_HIDDEN_LINE = re.compile(rb'<(\w+:)?(row|col) [^>]*hidden="(1|true)"')
_FAR_ROW = re.compile(rb'<(?:\w+:)?row r="(\d{7,})"')
_LAST_ROW = 2**20  # Excel's; openpyxl would count through every empty row up to a later one
_SECTION = re.compile(r'(?:"[^"]*"|\\.|[^;])+')
# What a number format adds that carries meaning: a currency, or a unit in quotes or behind backslashes.
_UNIT = re.compile(r'\[\$([^-\]]+)[^\]]*\]|\[[^\]]*\]|[_*].|"([^"]*)"|\\(.)|([$€£¥₹])')
_SCALING = re.compile(r",(\.|[ )]*$)")
_OWN_POINT = re.compile(r'[0#]("\."|\\\.)[0#]')  # as for tens of thousands


def read_sheets(package: Package, main: str, path: Path, out: Output) -> None:
    if b"purl.oclc.org/ooxml/spreadsheetml" in package.read(main):  # openpyxl would find no sheets
        title = f"{out.name} is a Strict Open XML spreadsheet, which RadeonChat does not read."
        raise failure("attachment_unreadable", title, "Save it as an Excel Workbook.")
    for prefix, note in _LEFT_OUT.items():
        if any(part.startswith(prefix) for part in package.parts):
            out.note(note)
    if any(b"txBody" in package.read(part) for part in package.parts if part.startswith("xl/drawings/d")):
        out.note("The text in its boxes and shapes is left out.")
    relations, outline = package.relations(main), package.xml(main)
    parts = {s.get("name"): relations[s.attrib["link"]].target for s in outline.iter("sheet")}
    # Programs that cannot calculate save 0 for every result, and ask Excel to work them out.
    is_calculated = not any(each.get("fullCalcOnLoad") in ("1", "true") for each in outline.iter("calcPr"))
    for part in package.related(main, "sharedStrings"):
        package.read(part)  # which holds it to the limits
    with ExitStack() as stack:

        def workbook(*, values: bool) -> Any:
            file = stack.enter_context(path.open("rb"))
            book = openpyxl.load_workbook(file, True, data_only=values, keep_links=False, rich_text=True)
            return stack.enter_context(closing(book))

        formulas = None
        for sheet in workbook(values=True).worksheets:
            if sheet.sheet_state != "visible":
                out.note(f"The hidden sheet “{sheet.title}” is left out.")
                continue
            source = package.read(parts[sheet.title])
            if any(int(number) > _LAST_ROW for number in _FAR_ROW.findall(source)):
                raise ValueError("a row past the end of the sheet")
            if _HIDDEN_LINE.search(source):
                out.note("Its hidden rows and columns are included.")
            if b'vertAlign val="su' in source:  # openpyxl reads it only in shared strings
                out.note("Some raised or lowered text in its cells stands on the line: 10⁶ reads as 106.")
            if has_formulas := _FORMULA.search(source):
                formulas = formulas or workbook(values=False)
            out.add(f"## Sheet: {sheet.title}", apart=True)
            own_formulas = formulas[sheet.title] if formulas and has_formulas else None
            _write(sheet, own_formulas, source, out, is_calculated=is_calculated)


def _write(sheet: Any, formulas: Any, source: bytes, out: Output, *, is_calculated: bool) -> None:
    merges = (range_boundaries(area.decode()) for area in _MERGE.findall(source))
    last_rows = {(top, left): bottom or 0 for left, top, _, bottom in merges}
    merged: dict[int, tuple[int, str]] = {}  # by column: the last row, and the text
    for each in filter(None, (sheet, formulas)):
        each.reset_dimensions()  # some programs write a wrong size
    written = formulas.iter_rows(values_only=True) if formulas else repeat(())
    for number, (row, sources) in enumerate(zip(sheet.iter_rows(), written, strict=False), 1):
        cells = {column: _shown(cell) for column, cell in enumerate(row, 1) if cell.value is not None}
        for column, formula in enumerate(sources, 1):
            if formula is not None and _lacks_result(row[column - 1], formula, is_calculated=is_calculated):
                cells[column] = (
                    formula if isinstance(formula, str) else getattr(formula, "text", "=TABLE()") or ""
                )
                out.note("Some formulas were saved without their results, and stand as formulas.")
        merged = {column: merge for column, merge in merged.items() if merge[0] >= number}
        from_above = {column: output.from_above(text) for column, (_, text) in merged.items()}
        merged |= {
            at: (last_rows[number, at], text) for at, text in cells.items() if (number, at) in last_rows
        }
        if cells:
            cells = from_above | cells
            out.add(output.table_row(cells.get(column, "") for column in range(1, max(cells) + 1)))


def _lacks_result(cell: Any, source: Any, *, is_calculated: bool) -> bool:
    if cell.value is None:
        return bool(cell.data_type != "str")
    return not is_calculated and cell.value == 0 and source != 0


def _shown(cell: Any) -> str:
    value = cell.value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ", "seconds").removesuffix(" 00:00:00")
    if not isinstance(value, int | float):
        runs = value if isinstance(value, CellRichText) else [value]
        return "".join(_marked(unescape(str(run)), getattr(run, "font", cell.font)) for run in runs)
    return _marked(_number(value, cell.number_format or ""), cell.font)


def _number(value: float, number_format: str) -> str:
    """With all of its digits, and the unit that the format gives it."""
    sections = _SECTION.findall(number_format) or [""]  # for positive numbers, negative ones, and zero
    place = 0 if value > 0 else 1 if value < 0 else 2
    form = sections[place if place < len(sections) else 0]
    digits, unit = _UNIT.sub("", form), "".join(map("".join, _UNIT.findall(form))).strip(" -()")
    if "%" in digits:
        text = f"{value * 100:.15g}%"
    else:
        text = str(value) if isinstance(value, int) else f"{value:.15g}"
        text = text.zfill(len(digits) if set(digits) == {"0"} else 0)  # as in a postcode
    # The unit does not suit the full value if the format shows thousands, or chooses its unit by size.
    is_scaled = _SCALING.search(digits) or _OWN_POINT.search(form) or re.search(r"\[[<>=]", number_format)
    return text if is_scaled else f"{text} {unit}".strip()


def _marked(text: str, font: Any) -> str:
    shifts = {"superscript": output.raised, "subscript": output.lowered}
    text = shifts[font.vertAlign](text) if font.vertAlign in shifts else text
    return output.struck(text) if font.strike else text
