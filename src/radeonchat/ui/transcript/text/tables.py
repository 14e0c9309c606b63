"""Tables of any length. Qt lays a whole table out at each change, so a long one is a stack of short ones."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from msgspec import Struct
from PySide6.QtCore import QAbstractTableModel, QModelIndex, QPersistentModelIndex, Qt, QTimer, Signal
from PySide6.QtGui import (
    QTextBlockFormat,
    QTextCursor,
    QTextFrameFormat,
    QTextLength,
    QTextOption,
    QTextTable,
    QTextTableCellFormat,
    QTextTableFormat,
)
from PySide6.QtWidgets import QTableView, QWidget

from radeonchat.ui import widgets
from radeonchat.ui.look import theme
from radeonchat.ui.transcript.markup.blocks import TableRow, shared_start, words_of
from radeonchat.ui.transcript.text.full_view import show_whole
from radeonchat.ui.transcript.text.prose import SpanView

MAX_CELLS = 5_000  # the rows past them are shown in a window of their own

_GRID_CELLS = 80
_CELLS_AT_ONCE = 160
_SLACK = 1.2  # a column that must grow takes some more, since all rows are then laid out again
_ALIGNS = {
    "left": Qt.AlignmentFlag.AlignLeft,
    "center": Qt.AlignmentFlag.AlignHCenter,
    "right": Qt.AlignmentFlag.AlignRight,
}
_Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class Table(Struct):
    rows: list[TableRow]
    depth: int


class TableBox(QWidget):
    """A table, and a button for the rows that are too many."""

    resized = Signal()

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.resize(parent.width(), 0)
        self._rows: Sequence[TableRow] = ()
        self._view = _TableView(self)
        self._view.resized.connect(self.resized)
        self._more = widgets.button("", self._show_all, icon="table", flat=True)
        self._more.setParent(self)

    def set_table(self, table: Table) -> None:
        self._rows, most = table.rows, MAX_CELLS // len(table.rows[0].aligns)
        self._view.set_rows(table.rows[:most])
        self._more.setVisible(len(table.rows) > most)
        if len(table.rows) > most:
            self._more.setText(f"Show all {len(table.rows) - 1:,} rows")

    def fit(self, width: int) -> int:
        self._view.resize(width, height := self._view.fit(width))
        if self._more.isHidden():
            return height
        self._more.adjustSize()
        self._more.move(0, height + theme.px(4))
        return self._more.geometry().bottom() + 1

    def _show_all(self) -> None:
        rows, sheet = self._rows, QTableView()
        sheet.setAccessibleName("Table")
        sheet.setModel(_Sheet(rows, sheet))

        def as_text() -> str:
            return "\n".join("\t".join(map(words_of, row.cells)) for row in rows)

        show_whole(self, "Table", sheet, f"{len(rows) - 1:,} rows", as_text)


class _TableView(SpanView):
    """Writes a few rows at a time, and leaves the rest to later turns of the event loop."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, theme.font(), "Table")
        self.setWordWrapMode(QTextOption.WrapMode.WordWrap)  # so a wide table scrolls, with its words whole
        self._rows: Sequence[TableRow] = ()
        self._written = 0
        self._grids: list[QTextTable] = []
        self._widths: list[float] = []  # of the columns, once there are grids to line up
        self._lined_up = 0  # how many grids are known to have those widths
        self._later = QTimer(self, singleShot=True, interval=1)
        self._later.timeout.connect(self._write_more)

    def set_rows(self, rows: Sequence[TableRow]) -> None:
        old, self._rows = self._rows, rows
        if (first := shared_start(old, rows)) < max(len(old), len(rows)):
            self._redraw(first)

    def _redraw(self, first: int) -> None:
        super()._redraw(min(first, self._written))

    def _write_more(self) -> None:
        if not self._missing:  # otherwise it goes on when the formulas come, so that it never shrinks
            self._redraw(self._written)
            self.resized.emit()

    def _write_from(self, cursor: QTextCursor, first: int) -> None:
        columns = len(self._rows[0].aligns)
        height = max(_GRID_CELLS // columns, 2)
        kept, rows_kept = divmod(first, height)
        while len(self._grids) > kept + bool(rows_kept):
            (grid := self._grids.pop()).removeRows(0, grid.rows())
        if rows_kept:
            self._grids[-1].removeRows(rows_kept, self._grids[-1].rows() - rows_kept)
        if not kept:
            self._set_widths([])
        self._lined_up = min(self._lined_up, kept)
        self._written = min(len(self._rows), first + max(_CELLS_AT_ONCE // columns, 2))
        for number in range(first, self._written):
            if number % height:
                self._grids[-1].appendRows(1)
            else:
                cursor.movePosition(QTextCursor.MoveOperation.End)
                self._grids.append(cursor.insertTable(1, columns, _grid_format(self._widths)))
            self._write_row(self._grids[-1], number)
        if self._written < len(self._rows):
            self._later.start()

    def _write_row(self, grid: QTextTable, number: int) -> None:
        row, last = self._rows[number], grid.rows() - 1
        base, frame = self._base(1, bold=row.head), _cell_format(head=row.head)
        for column, align in enumerate(row.aligns):
            cell = grid.cellAt(last, column)
            cell.setFormat(frame)
            inside, layout = cell.firstCursorPosition(), QTextBlockFormat()
            layout.setAlignment(_ALIGNS[align])
            inside.setBlockFormat(layout)
            self._write(inside, row.cells[column] if column < len(row.cells) else (), base, number)

    def fit(self, width: int) -> int:
        if self.lineWrapColumnOrWidth() != width:
            with self.editing():
                self._set_widths([])
        height = super().fit(width)
        if len(self._grids) < 2 or self._lined_up == len(self._grids):
            return height
        widths = self._widths or self._measure(self._grids[0])
        if not self._widths:
            with self.editing():
                self._set_widths(widths)
        needed = map(max, zip(widths, *map(self._measure, self._grids[self._lined_up :]), strict=True))
        grown = [new * _SLACK if new > old + 1 else old for old, new in zip(widths, needed, strict=True)]
        if (excess := sum(grown) - max(sum(widths), width)) > 0 and max(grown) > 3 * excess:
            grown[grown.index(max(grown))] -= excess  # the widest column can wrap instead
        with self.editing():
            self._set_widths(grown)
        self._lined_up = len(self._grids)
        return super().fit(width)

    def _measure(self, grid: QTextTable) -> list[float]:
        layout = self.document().documentLayout()
        blocks = (grid.cellAt(0, column).firstCursorPosition().block() for column in range(grid.columns()))
        lefts = [layout.blockBoundingRect(block).left() for block in blocks]
        return [b - a for a, b in pairwise([*lefts, lefts[0] + layout.frameBoundingRect(grid).width() - 1])]

    def _set_widths(self, widths: list[float]) -> None:
        """With none, each grid finds its own."""
        if widths != self._widths:
            self._widths, self._lined_up = widths, 0
            for grid in self._grids:
                grid.setFormat(_grid_format(widths))


def _grid_format(widths: list[float]) -> QTextTableFormat:
    grid = QTextTableFormat()
    grid.setBorder(0)
    grid.setCellSpacing(0)
    grid.setBorderCollapse(True)
    if widths:
        grid.setColumnWidthConstraints([QTextLength(QTextLength.Type.FixedLength, w) for w in widths])
    else:
        grid.setWidth(QTextLength(QTextLength.Type.PercentageLength, 100))
    return grid


def _cell_format(*, head: bool) -> QTextTableCellFormat:
    cell = QTextTableCellFormat()
    cell.setPadding(theme.px(8))
    cell.setBottomBorder(1)
    cell.setBottomBorderStyle(QTextFrameFormat.BorderStyle.BorderStyle_Solid)
    cell.setBottomBorderBrush(theme.colour("outline" if head else "hairline"))
    return cell


class _Sheet(QAbstractTableModel):
    def __init__(self, rows: Sequence[TableRow], parent: QWidget) -> None:
        super().__init__(parent)
        self._rows = rows

    def rowCount(self, parent: _Index = _ROOT) -> int:
        return len(self._rows) - 1

    def columnCount(self, parent: _Index = _ROOT) -> int:
        return len(self._rows[0].aligns)

    def data(self, index: _Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self._words(index.row() + 1, index.column()) if role == Qt.ItemDataRole.DisplayRole else None

    def headerData(self, section: int, side: Qt.Orientation, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        return self._words(0, section) if side == Qt.Orientation.Horizontal else section + 1

    def _words(self, row: int, column: int) -> str:
        cells = self._rows[row].cells
        return words_of(cells[column]) if column < len(cells) else ""
