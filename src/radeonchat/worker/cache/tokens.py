"""What fills a sequence's cells: text and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

_BLOCK = 512


class ImageSpan(NamedTuple):
    """The cells of one tile of a picture."""

    sha256: str
    tile: int
    cells: int
    positions: int  # fewer than its cells where positions have several dimensions (M-RoPE)

    @property
    def id(self) -> int:
        """Stands in for a token in each of its cells, so that comparing ids compares pictures too."""
        return -1 - int(self.sha256[:15], 16) - self.tile


@dataclass(slots=True)
class Tokens:
    ids: list[int] = field(default_factory=list)  # one for each cell
    images: dict[int, ImageSpan] = field(default_factory=dict)  # by first cell, in order

    def __len__(self) -> int:
        return len(self.ids)

    def add_image(self, span: ImageSpan) -> None:
        self.images[len(self.ids)] = span
        self.ids += [span.id] * span.cells

    def prefix(self, length: int) -> Self:
        return type(self)(self.ids[:length], {at: span for at, span in self.images.items() if at < length})

    def whole(self, length: int) -> int:
        """The longest prefix, up to `length`, that does not end inside a tile."""
        return next((at for at, span in self.images.items() if at < length < at + span.cells), length)

    def text_ends(self, start: int) -> int:
        """The first cell from `start` on that holds no text."""
        return next(
            (max(at, start) for at, span in self.images.items() if at + span.cells > start), len(self)
        )

    def position(self, length: int) -> int:
        """The engine's position for the cell after a whole prefix."""
        if not self.images:
            return length
        return length - sum(span.cells - span.positions for at, span in self.images.items() if at < length)

    def text(self) -> list[int]:
        return [token for token in self.ids if token >= 0] if self.images else self.ids


def shared_length(first: Sequence[int], second: Sequence[int]) -> int:
    shortest, start = min(len(first), len(second)), 0
    while start < shortest and first[start : start + _BLOCK] == second[start : start + _BLOCK]:
        start += _BLOCK
    return next((index for index in range(start, shortest) if first[index] != second[index]), shortest)
