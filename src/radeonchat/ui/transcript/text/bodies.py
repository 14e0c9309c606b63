"""What a message shows between its header and its footer. `fit(width)` arranges each and gives its height."""

from collections.abc import Iterator

from PySide6.QtCore import Signal
from PySide6.QtGui import QPainter, QPaintEvent
from PySide6.QtWidgets import QWidget

from radeonchat.ui.look import theme
from radeonchat.ui.transcript.markup.blocks import (
    Block,
    Code,
    Paragraph,
    Span,
    TableRow,
    shared_start,
    words_of,
)
from radeonchat.ui.transcript.markup.markdown import MarkdownStream
from radeonchat.ui.transcript.text.code import CodeView
from radeonchat.ui.transcript.text.prose import ProseView, indent_of
from radeonchat.ui.transcript.text.tables import MAX_CELLS, Table, TableBox
from radeonchat.ui.transcript.text.text_view import PlainView
from radeonchat.ui.widgets import discard

_Section = list[Paragraph] | Code | Table
_View = ProseView | CodeView | TableBox
_VIEWS: dict[type, type[_View]] = {list: ProseView, Code: CodeView, Table: TableBox}

# Each block of code or table is a widget, and each cell is laid out. Past these, they are shown as text.
MAX_BOXES = 200
MAX_CELLS_IN_ALL = 15_000


class MarkdownBody(QWidget):
    resized = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.resize(parent.width(), 0)
        self._stream = MarkdownStream()
        self._shown = "", False
        self._sections: list[_Section] = []
        self._views: list[_View] = []

    def set_text(self, text: str, *, finished: bool) -> None:
        if (text, finished) == self._shown:
            return
        self._shown = text, finished
        sections = _sections_of(self._stream.update(text, finished=finished))
        reusable = shared_start([*map(type, self._sections)], [*map(type, sections)])
        # From one before the change: a block of code is complete once something follows it.
        first = max(shared_start(self._sections, sections) - 1, 0)
        for view in self._views[reusable:]:
            discard(view, self)
        del self._views[reusable:]
        self._sections = sections
        for index, section in enumerate(sections[first:], first):
            if index == len(self._views):
                self._views.append(self._new_view(section))
            _fill(self._views[index], section, complete=finished or index < len(sections) - 1)

    def set_folded(self, folded: bool) -> None:
        """The fold may cut through a block of code, and half a program is not worth copying."""
        for view in self._views:
            if isinstance(view, CodeView):
                view.offer_copy(not (folded and view is self._views[-1]))

    def _new_view(self, section: _Section) -> _View:
        view = _VIEWS[type(section)](self)
        if not isinstance(view, CodeView):
            view.resized.connect(self.resized)
        view.show()
        return view

    def fit(self, width: int) -> int:
        top, gap = 0, theme.px(12)
        for view, section in zip(self._views, self._sections, strict=True):
            left = 0 if isinstance(section, list) else indent_of(section.depth)
            height = view.fit(width - left)
            view.setGeometry(left, top, width - left, height)
            top += height + gap
        return max(top - gap, 0)


def _sections_of(blocks: list[Block]) -> list[_Section]:
    sections: list[_Section] = []
    for block in _within_limits(blocks):
        last = sections[-1] if sections else None
        if isinstance(block, Code):
            sections.append(block)
        elif isinstance(block, TableRow):
            if isinstance(last, Table) and not block.head:
                last.rows.append(block)
            else:
                sections.append(Table([block], block.depth))
        elif isinstance(last, list):
            last.append(block)
        else:
            sections.append([block])
    return sections


def _within_limits(blocks: list[Block]) -> Iterator[Block]:
    boxes = cells = own_cells = 0
    for block in blocks:
        if isinstance(block, Code) or (isinstance(block, TableRow) and block.head):
            boxes, cells, own_cells = boxes + 1, cells + min(own_cells, MAX_CELLS), 0
        if isinstance(block, TableRow):
            own_cells += len(block.aligns)
        if isinstance(block, Code) and boxes > MAX_BOXES:
            yield Paragraph((Span(block.text, code=True),), depth=block.depth)
        elif isinstance(block, TableRow) and (boxes > MAX_BOXES or cells >= MAX_CELLS_IN_ALL):
            yield Paragraph((Span(" | ".join(map(words_of, block.cells))),), depth=block.depth)
        else:
            yield block


def _fill(view: _View, section: _Section, *, complete: bool) -> None:
    if isinstance(view, ProseView) and isinstance(section, list):
        view.set_paragraphs(section)
    elif isinstance(view, CodeView) and isinstance(section, Code):
        view.set_code(section, complete=complete)
    elif isinstance(view, TableBox) and isinstance(section, Table):
        view.set_table(section)


class Thoughts(QWidget):
    """A reply's reasoning, set off by a line at its side."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.view = PlainView(self, "Reasoning", theme.font(), "muted")

    def fit(self, width: int) -> int:
        left = theme.px(24)
        height = self.view.fit(width - left)
        self.view.setGeometry(left, 0, width - left, height)
        return height + theme.px(8)

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(theme.px(11), 0, 2, self.view.height(), theme.colour("hairline"))
