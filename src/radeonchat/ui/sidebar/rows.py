"""The lists of chats and of models: rows of one height, so that thousands cost no more than a few."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from PySide6.QtCore import (
    QAbstractListModel,
    QModelIndex,
    QPersistentModelIndex,
    QPoint,
    QRect,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QMouseEvent, QPainter, QPen
from PySide6.QtWidgets import QListView, QStyledItemDelegate

from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import set_bare, tooltip

if TYPE_CHECKING:
    from PySide6.QtWidgets import QStyle, QStyleOptionViewItem

Index = QModelIndex | QPersistentModelIndex
_ROOT = QModelIndex()


class Row(Struct, frozen=True):
    title: str
    key: str = ""  # empty for a heading
    note: str = ""  # the second line, in a list that has them
    icon: str = ""
    aside: str = ""  # at the right of the title, in a list of two lines
    aside_ink: Token = "muted"
    aside_note: str = ""  # under it
    hint: str = ""  # for the tooltip and screen readers
    lead: str = ""  # an icon before the title. Such a row holds others, and stepping passes over it
    indented: bool = False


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
            return ". ".join(filter(None, (row.note, row.aside, row.aside_note, row.hint)))
        if role == Qt.ItemDataRole.ToolTipRole and row.key:
            return tooltip(f"{row.title}\n{row.hint}".strip())
        return None

    def setData(self, index: Index, value: Any, role: int = Qt.ItemDataRole.EditRole) -> bool:
        self.renamed.emit(self.rows[index.row()].key, value)
        return True


class RowList(QListView):
    icon_clicked = Signal(QPoint)  # the one that a row shows under the pointer

    def __init__(self, name: str, hover_icon: str = "") -> None:
        super().__init__()
        self.rows = RowModel(self)
        self.hover_icon = hover_icon
        self.two_lines = False
        self.setModel(self.rows)
        self.setItemDelegate(RowPainter(self))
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
            self.rows.beginResetModel()
            self.rows.rows, self.two_lines = rows, two_lines
            self.rows.endResetModel()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        place = event.position().toPoint()
        if event.button() != Qt.MouseButton.LeftButton or not self.key_at(self.indexAt(place)):
            return  # the selection shows what is open, so nothing else may move it
        if self.hover_icon and place.x() > self.viewport().width() - theme.px(32):
            self.icon_clicked.emit(place)
        else:
            super().mousePressEvent(event)

    def key_at(self, index: Index) -> str:
        return self.rows.rows[index.row()].key if index.isValid() else ""

    def select(self, key: str) -> None:
        number = next((number for number, row in enumerate(self.rows.rows) if key and row.key == key), -1)
        self.setCurrentIndex(self.rows.index(number))

    def neighbour(self, step: int) -> str:
        """The key of the row after or before the current one, going round."""
        keys = [row.key for row in self.rows.rows if row.key and not row.lead]
        current = self.key_at(self.currentIndex())
        if current not in keys:
            return keys[0] if keys else ""
        return keys[(keys.index(current) + step) % len(keys)]

    def row_height(self) -> int:
        line = self.fontMetrics().height()
        return 2 * line + theme.px(16) if self.two_lines else max(line + theme.px(12), theme.px(34))


class RowPainter(QStyledItemDelegate):
    def __init__(self, view: RowList) -> None:
        super().__init__(view)
        self._view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: Index) -> QSize:
        return QSize(0, self._view.row_height())

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: Index) -> None:
        row = self._view.rows.rows[index.row()]
        box = option.rect.adjusted(0, 1, 0, -1)
        words = box.adjusted(theme.px(10), 0, -theme.px(8), 0)
        painter.save()
        if row.key:
            self._paint_row(painter, row, box, words, option.state)
        else:
            painter.setFont(theme.font(0.9, bold=True))
            _write(painter, words.adjusted(0, theme.px(10), 0, 0), row.title, "muted")
        painter.restore()

    def _paint_row(
        self, painter: QPainter, row: Row, box: QRect, words: QRect, state: QStyle.StateFlag
    ) -> None:
        from PySide6.QtWidgets import QStyle  # its hundreds of constants would delay the first frame

        selected = bool(state & QStyle.StateFlag.State_Selected)
        hovered = bool(state & QStyle.StateFlag.State_MouseOver)
        focused = bool(state & QStyle.StateFlag.State_HasFocus)
        if selected or hovered or focused:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent"), 2) if focused else QPen(Qt.PenStyle.NoPen))
            painter.setBrush(theme.colour("selected" if selected else "hover"))
            painter.drawRoundedRect(box.adjusted(1, 0, -1, 0), 6, 6)
        side = theme.px(16)
        if row.lead:
            theme.icon(row.lead, "muted").paint(
                painter, QRect(words.left(), words.center().y() - side // 2 + 1, side, side)
            )
        if row.lead or row.indented:
            words = words.adjusted(side + theme.px(8), 0, 0, 0)
        if icon := (self._view.hover_icon if hovered or focused else "") or row.icon:
            place = QRect(words.right() - side, box.center().y() - side // 2 + 1, side, side)
            theme.icon(icon, "text").paint(painter, place)
        if icon or row.aside:
            words = words.adjusted(0, 0, -side - theme.px(8), 0)
        painter.setFont(theme.font())
        if not (self._view.two_lines and row.note):
            return _write(painter, words, row.title, "text")
        line = painter.fontMetrics().height()
        first = QRect(words.left(), words.center().y() - line + 1, words.width(), line)
        second = first.translated(0, line)
        painter.setFont(theme.font(0.9))
        _write_aside(painter, first, row.aside, row.aside_ink)
        _write_aside(painter, second, row.aside_note, "muted")
        _write(painter, second, row.note, "muted")
        painter.setFont(theme.font())
        _write(painter, first, row.title, "text")


def _write_aside(painter: QPainter, area: QRect, text: str, colour: Token) -> None:
    """Takes the room that it used off `area`."""
    if text:
        painter.setPen(theme.colour(colour))
        painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.AlignmentFlag.AlignRight, text)
        area.setRight(area.right() - painter.fontMetrics().horizontalAdvance(text) - theme.px(12))


def _write(painter: QPainter, area: QRect, text: str, colour: Token) -> None:
    painter.setPen(theme.colour(colour))
    painter.setLayoutDirection(direction_of(text))
    shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, shown)
    painter.setLayoutDirection(Qt.LayoutDirection.LeftToRight)


def direction_of(text: str) -> Qt.LayoutDirection:
    """That of its first letter."""
    first = next((kind for kind in map(unicodedata.bidirectional, text) if kind in ("L", "R", "AL")), "L")
    return Qt.LayoutDirection.LeftToRight if first == "L" else Qt.LayoutDirection.RightToLeft
