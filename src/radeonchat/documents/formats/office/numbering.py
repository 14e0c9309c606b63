"""The labels of Word's lists, counted as Word would, since people ask about "clause 2.1"."""

import re
from xml.etree.ElementTree import Element

from radeonchat.documents.formats.package import value

_ROMAN = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"), (50, "l"), (40, "xl"),
    (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip


class Numbering:
    def __init__(self, parts: list[Element]) -> None:
        self._lists = {item.get("numId"): item for part in parts for item in part.findall("num")}
        self._formats = {
            item.get("abstractNumId"): item for part in parts for item in part.findall("abstractNum")
        }
        self._counts: dict[str, dict[int, int]] = {}  # lists of one format count on from each other
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, number: str, depth: int) -> str:
        if (this := self._lists.get(number)) is None:
            return ""
        shared = value(this, "abstractNumId")
        levels = dict(enumerate(self._formats.get(shared, Element("")).findall("lvl")))
        levels |= {int(level.get("ilvl", 0)): level for level in this.findall("lvlOverride/lvl")}
        if depth not in levels:
            return ""
        if value(levels[depth], "numFmt") == "bullet":
            return "  " * depth + "- "
        counts = {level: count for level, count in self._counts.get(shared, {}).items() if level <= depth}
        restart = "" if (number, depth) in self._begun else value(this, f"*[@ilvl='{depth}']/startOverride")
        self._begun.add((number, depth))
        for level in range(depth):
            counts.setdefault(level, int(value(levels.get(level), "start", "1")))
        start = int(restart or value(levels[depth], "start", "1"))
        counts[depth] = counts[depth] + 1 if depth in counts and not restart else start
        self._counts[shared] = counts

        def numeral(place: re.Match[str]) -> str:
            level = int(place[1]) - 1
            return _numeral(counts.get(level, 1), value(levels.get(level), "numFmt"))

        label = re.sub(r"%(\d)", numeral, value(levels[depth], "lvlText"))
        return f"{'  ' * depth}{label} " if label else ""


def _numeral(count: int, form: str) -> str:
    text = "" if form == "none" else f"{count:02}" if form == "decimalZero" else str(count)
    if form.endswith("Letter") and 0 < count < 780:
        text = chr(ord("a") + (count - 1) % 26) * ((count + 25) // 26)
    elif form.endswith("Roman") and 0 < count < 4000:
        text = ""
        for worth, letters in _ROMAN:
            times, count = divmod(count, worth)
            text += letters * times
    return text.upper() if form.startswith("upper") else text
