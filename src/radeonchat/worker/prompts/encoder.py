"""From a rendered prompt to tokens and pictures, and from places in its text to cells of the context."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, Protocol

from radeonchat.inference import Image
from radeonchat.worker.prompts.escaper import PICTURE, SpecialTokenEscaper


class Tokenizer(Protocol):
    bos: int
    adds_bos: bool

    @property
    def bos_text(self) -> str: ...
    @property
    def eos_text(self) -> str: ...
    @property
    def special_texts(self) -> frozenset[str]: ...
    @property
    def fim(self) -> tuple[int, int, int] | None: ...
    def encode(self, text: str) -> list[int]: ...
    def piece(self, token: int) -> tuple[bytes, bool]: ...


class Picture(NamedTuple):
    image: Image
    cells: int


class _Run(NamedTuple):
    """Text between pictures, or one picture."""

    text: str
    part: list[int] | Image
    cells: int


class EncodedPrompt:
    def __init__(
        self, text: str, tokenizer: Tokenizer, escaper: SpecialTokenEscaper, pictures: Mapping[str, Picture]
    ) -> None:
        self.text, self._encode = text, escaper.encode
        self._runs: list[_Run] = []
        for index, piece in enumerate(text.split(PICTURE) if pictures else [text]):
            if index % 2 and piece in pictures:
                self._runs.append(_Run(PICTURE + piece + PICTURE, *pictures[piece]))
                continue
            tokens = escaper.encode(piece)
            # Many templates write the BOS token themselves.
            if not index and tokenizer.adds_bos and tokens[:1] != [tokenizer.bos]:
                tokens.insert(0, tokenizer.bos)
            self._runs.append(_Run(piece, tokens, len(tokens)))
        self.parts = tuple(run.part for run in self._runs if run.cells)
        self.size = sum(run.cells for run in self._runs)

    def cells_before(self, places: Iterable[int]) -> tuple[int, ...]:
        """For each place in the text, a number of cells that stay the same whatever follows that place."""
        return tuple(sorted({cell for cell in map(self._cells_before, places) if 0 < cell < self.size}))

    def _cells_before(self, place: int) -> int:
        cells = 0
        for run in self._runs:
            if place < len(run.text):
                inside = 0 if isinstance(run.part, Image) else _tokens_before(run, place, self._encode)
                return cells + inside
            place, cells = place - len(run.text), cells + run.cells
        return cells


def _tokens_before(run: _Run, place: int, encode: Callable[[str], list[int]]) -> int:
    # The shorter side is tokenized. The token before the place is left out: it may merge with what follows.
    if place < len(run.text) / 2:
        return max(len(encode(run.text[:place])) - 1, 0)
    return max(run.cells - len(encode(run.text[place:])) - 1, 0)
