"""The lists of chats and of models: rows of one height, so that thousands cost no more than a few."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, Qt, Signal
from PySide6.QtWidgets import QListView

from radeonchat.ui import theme
from radeonchat.ui.widgets import set_bare, tooltip

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class Row(Struct, frozen=True):
    title: str
    key: str = ""  # empty for a heading
    note: str = ""  # the second line, in a list that has them
    icon: str = ""


class RowModel(QAbstractListModel):
    renamed = Signal(str, str)  # key, title

    rows: Sequence[Row] = ()

    def rowCount(self, parent: Index = _ROOT) -> int:
        return len(self.rows)

    def flags(self, index: Index) -> Qt.ItemFlag:
        if not index.isValid() or not self.rows[index.row()].key:
            return Qt.ItemFlag.NoItemFlags
        return Qt.ItemFlag.ItemIsEnabled | Qt.ItemFlag.ItemIsSelectable | Qt.ItemFlag.ItemIsEditable

    def data(self, index: Index, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        row = self.rows[index.row()]
        if role in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.EditRole):
            return row.title
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            return row.note
        return tooltip(row.title) if role == Qt.ItemDataRole.ToolTipRole and row.key else None

    def setData(self, index: Index, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        self.renamed.emit(self.rows[index.row()].key, value)
        return True


class RowList(QListView):
    def __init__(self, name: str, hover_icon: str = "") -> None:
        super().__init__()
        self.rows = RowModel(self)
        self.hover_icon = hover_icon
        self.two_lines = False
        self.setModel(self.rows)
        self.setAccessibleName(name)
        self.setUniformItemSizes(True)
        self.setMouseTracking(True)
        self.setEditTriggers(QListView.EditTrigger.NoEditTriggers)
        self.setVerticalScrollMode(QListView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        set_bare(self)

    def show_rows(self, rows: Sequence[Row], *, two_lines: bool) -> None:
        if (rows, two_lines) != (self.rows.rows, self.two_lines):
            if not self.rows.rows:  # Qt's style classes take long to load, and an empty list needs none
                from radeonchat.ui.shell.row_painter import RowPainter

                self.setItemDelegate(self.findChild(RowPainter) or RowPainter(self))
            self.rows.beginResetModel()
            self.rows.rows, self.two_lines = rows, two_lines
            self.rows.endResetModel()

    def key_at(self, index: Index) -> str:
        return self.rows.rows[index.row()].key if index.isValid() else ""

    def select(self, key: str) -> None:
        number = next((number for number, row in enumerate(self.rows.rows) if key and row.key == key), -1)
        self.setCurrentIndex(self.rows.index(number))

    def neighbour(self, step: int) -> str:
        """The key of the row after or before the current one, going round."""
        keys = [row.key for row in self.rows.rows if row.key]
        current = self.key_at(self.currentIndex())
        if current not in keys:
            return keys[0] if keys else ""
        return keys[(keys.index(current) + step) % len(keys)]

    def row_height(self) -> int:
        line = self.fontMetrics().height()
        return 2 * line + theme.px(16) if self.two_lines else max(line + theme.px(12), theme.px(34))
