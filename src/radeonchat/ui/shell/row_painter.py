"""Draws one row of a `RowList`."""

from PySide6.QtCore import QRect, QSize, Qt
from PySide6.QtGui import QPainter, QPen
from PySide6.QtWidgets import QStyle, QStyledItemDelegate, QStyleOptionViewItem

from radeonchat.ui import theme
from radeonchat.ui.shell.rows import Index, Row, RowList
from radeonchat.ui.theme import Token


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
        selected = bool(state & QStyle.StateFlag.State_Selected)
        hovered = bool(state & QStyle.StateFlag.State_MouseOver)
        focused = bool(state & QStyle.StateFlag.State_HasFocus)
        if selected or hovered or focused:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent"), 2) if focused else QPen(Qt.PenStyle.NoPen))
            painter.setBrush(theme.colour("selected" if selected else "hover"))
            painter.drawRoundedRect(box.adjusted(1, 0, -1, 0), 6, 6)
        if icon := (self._view.hover_icon if hovered or focused else "") or row.icon:
            side = theme.px(16)
            place = QRect(words.right() - side, box.center().y() - side // 2 + 1, side, side)
            theme.icon(icon, "text").paint(painter, place)
            words = words.adjusted(0, 0, -side - theme.px(4), 0)
        painter.setFont(theme.font())
        if not (self._view.two_lines and row.note):
            return _write(painter, words, row.title, "text")
        line = painter.fontMetrics().height()
        first = QRect(words.left(), words.center().y() - line + 1, words.width(), line)
        _write(painter, first, row.title, "text")
        painter.setFont(theme.font(0.9))
        _write(painter, first.translated(0, line), row.note, "muted")


def _write(painter: QPainter, area: QRect, text: str, colour: Token) -> None:
    painter.setPen(theme.colour(colour))
    shown = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, area.width())
    painter.drawText(area, Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextSingleLine, shown)
