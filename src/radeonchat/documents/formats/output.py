"""What a reader produces, in one notation for every format."""

import re
from collections.abc import Iterable, Sequence

from radeonchat.base.text import without_surrogates
from radeonchat.documents import limits
from radeonchat.documents.attachment import Attachment

PICTURES_LEFT_OUT = "Its pictures and drawings are left out."
CHARTS_LEFT_OUT = "Its charts and diagrams are left out."
OBJECTS_LEFT_OUT = "Its embedded objects, such as old-style equations or other files, are left out."
HIDDEN_LEFT_OUT = "Hidden text is left out."
UNKNOWN_SYMBOLS = "Some symbols have no known meaning, and stand as \ufffd."

_NUMBER = re.compile(r"[\W\d]*\d[\W\d]*")
_BETWEEN_FIGURES = re.compile(r"(?<=\d) *\n\s*(?=\d)")


class Output:
    """Refuses the document as soon as its text passes the limit."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.encoding = ""
        self._blocks: list[str] = []
        self._length = 0
        self._page_starts: list[int] = []
        self._notes: dict[str, None] = {}

    def add(self, block: str, *, apart: bool = False) -> None:
        """On a new line, or `apart` after an empty one."""
        if block.strip():
            gap = ("\n\n" if apart else "\n") if self._blocks else ""
            self._blocks.append(gap + without_surrogates(block))
            self._length += len(self._blocks[-1])
            limits.check_length(self.name, self._length)

    def add_page(self, text: str) -> None:
        self._page_starts.append(self._length + (2 if self._blocks else 0))
        self.add(text, apart=True)

    def note(self, sentence: str) -> None:
        self._notes[sentence] = None

    def attachment(self) -> Attachment:
        text, notes, starts = "".join(self._blocks), tuple(self._notes), tuple(self._page_starts)
        return Attachment(self.name, text, notes=notes, encoding=self.encoding, page_starts=starts)


def raised(text: str) -> str:
    return _marked(text, "^{", "}")


def lowered(text: str) -> str:
    return _marked(text, "_{", "}")


def struck(text: str) -> str:
    return _marked(text, "~~", "~~")


def _marked(text: str, opening: str, closing: str) -> str:
    core = text.strip()
    return text.replace(core, f"{opening}{core}{closing}", 1) if core else text


def linked(text: str, address: str) -> str:
    is_worth_giving = address.startswith(("http:", "https:", "mailto:")) and text.strip()
    return f"[{text}]({address})" if is_worth_giving and text.strip() not in address else text


def picture(description: str) -> str:
    return f"[Picture: {' '.join(description.split())}]" if description.strip() else "[Picture]"


def from_above(cell: str) -> str:
    """What stands in the lower rows of a merged cell. A number must not seem to occur twice."""
    return f"{cell} (merged with above)" if _NUMBER.fullmatch(cell) else cell


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_on_one_line, cells))} |"


def _on_one_line(cell: str) -> str:
    """1 above 200 must not read as 1 200."""
    return " ".join(_BETWEEN_FIGURES.sub("; ", cell).split()).replace("|", "¦")


def some_pages(numbers: Sequence[int]) -> str:
    more = f" and {len(numbers) - 10:,} more" if len(numbers) > 10 else ""
    return f"{'page' if len(numbers) == 1 else 'pages'} {', '.join(map(str, numbers[:10]))}{more}"
