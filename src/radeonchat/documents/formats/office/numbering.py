"""The labels of Word's lists, counted as Word would, since people ask about "clause 2.1"."""

import re
from xml.etree.ElementTree import Element

from radeonchat.documents.formats.numerals import numeral
from radeonchat.documents.formats.package import is_on, value


class Numbering:
    def __init__(self, parts: list[Element]) -> None:
        self._lists = {item.get("numId"): item for part in parts for item in part.findall("num")}
        self._formats = {
            item.get("abstractNumId"): item for part in parts for item in part.findall("abstractNum")
        }
        self._by_style = {value(item, "styleLink"): key for key, item in self._formats.items()}
        self._counts: dict[str, dict[int, int]] = {}  # lists of one format count on from each other
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, number: str, depth: int) -> str:
        if (this := self._lists.get(number)) is None:
            return ""
        shared = value(this, "abstractNumId")
        if style := value(self._formats.get(shared), "numStyleLink"):
            shared = self._by_style.get(style) or shared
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

        def filled(place: re.Match[str]) -> str:
            level = int(place[1]) - 1
            form = value(levels.get(level), "numFmt")
            if is_on(levels[depth].find("isLgl")) and form != "decimalZero":
                form = "decimal"  # Article II has Section 2.01
            return numeral(counts.get(level, 1), form)

        label = re.sub(r"%(\d)", filled, value(levels[depth], "lvlText"))
        return f"{'  ' * depth}{label} " if label else ""
