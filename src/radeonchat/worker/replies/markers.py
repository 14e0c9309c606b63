"""Finding markers in text that arrives in pieces."""

import re
from collections.abc import Iterable

_NEVER = "(?!)"


class Markers:
    def __init__(self, markers: Iterable[str]) -> None:
        self._markers = sorted(filter(None, markers), key=len, reverse=True)
        self._whole = re.compile("|".join(map(re.escape, self._markers)) or _NEVER)
        self._first = re.compile("|".join({re.escape(marker[0]) for marker in self._markers}) or _NEVER)
        self._longest = max(map(len, self._markers), default=0)

    def any_holds(self, text: str) -> bool:
        return any(text in marker for marker in self._markers)

    def partition(self, text: str) -> tuple[str, str, str]:
        """Like `str.partition`. With no marker found, the last part is the end that may yet become one.

        The marker that ends first counts, as it would if the text came a character at a time.
        """
        if not self._first.search(text):
            return text, "", ""
        if found := self._whole.search(text):
            while sooner := self._whole.search(text, found.start(), found.end() - 1):
                found = sooner
            return text[: found.start()], found[0], text[found.end() :]
        for first in self._first.finditer(text, max(0, len(text) - self._longest)):
            if self.could_become(text[first.start() :]):
                return text[: first.start()], "", text[first.start() :]
        return text, "", ""

    def at_start(self, text: str) -> str:
        found = self._whole.match(text)
        return found[0] if found else ""

    def could_become(self, text: str) -> bool:
        return any(marker.startswith(text) for marker in self._markers)
