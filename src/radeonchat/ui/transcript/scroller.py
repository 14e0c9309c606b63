"""Scrolls through any number of messages while only those near the screen have widgets."""

from bisect import bisect_right
from itertools import accumulate, pairwise

from PySide6.QtCore import QPoint, Qt, QTimer, Signal
from PySide6.QtGui import QKeyEvent, QResizeEvent, QShowEvent
from PySide6.QtWidgets import QAbstractScrollArea, QApplication, QWidget

from radeonchat.ui.look import theme
from radeonchat.ui.transcript.message.row import Row
from radeonchat.ui.widgets import discard
from radeonchat.ui.widgets.tab_order import is_tab_stop

_COLUMN = 760
_GUESSED_HEIGHT = 200
_BUILT_AHEAD = 2  # rows on each side of the screen, made while nothing else happens
_KEPT = 6


class Scroller(QAbstractScrollArea):
    """The place is a row and its offset, so nothing on screen moves when a row above it changes height."""

    arranged = Signal()

    def __init__(self, parent: QWidget | None) -> None:
        super().__init__(parent)
        self.rows: dict[int, Row] = {}
        self.following = True  # the end stays in view
        self._heights: list[int] = []  # guesses, for rows that were never built
        self._total = 0
        self._first, self._offset = 0, 0  # the top row on screen, and the y of its top
        self._last = -1
        self._moving_bar = False
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.verticalScrollBar().sliderReleased.connect(self.arrange)
        self._idle = QTimer(self, singleShot=True, interval=30)
        self._idle.timeout.connect(self._build_ahead)

    def make_row(self, index: int, width: int) -> Row:
        raise NotImplementedError

    def set_count(self, count: int) -> None:
        for index in [index for index in self.rows if index >= count]:
            self.drop_row(index)
        added = max(count - len(self._heights), 0)
        self._total += added * _GUESSED_HEIGHT - sum(self._heights[count:])
        self._heights[count:] = []
        self._heights += [_GUESSED_HEIGHT] * added
        self.following |= self._first >= count

    @property
    def last_on_screen(self) -> int:
        return self._last

    def drop_row(self, index: int) -> None:
        discard(self.rows.pop(index), self)

    def scroll_to(self, index: int, y: int) -> None:
        """Puts the top of a row at that height on screen, as far as the ends allow."""
        self._first, self._offset, self.following = index, y, False
        self.arrange()

    def scroll_by(self, pixels: int) -> None:
        self.scroll_to(self._first, self._offset - pixels)

    def scroll_to_end(self) -> None:
        self.following = True
        self.arrange()

    def scroll_page(self, direction: int) -> None:
        self.scroll_by(direction * self.viewport().height() * 7 // 8)

    def _column(self) -> int:
        return max(min(theme.px(_COLUMN), self.width() - 48), 120)

    def _height(self, index: int) -> int:
        width = self._column()
        if index not in self.rows:
            self.rows[index] = self.make_row(index, width)
        height = self.rows[index].fit(width) + (theme.px(16) if index == 0 else 0)
        self._total += height - self._heights[index]
        self._heights[index] = height
        return height

    def _settle(self) -> None:
        """Finds the rows on screen, leaving no gap at either end."""
        count, screen = len(self._heights), self.viewport().height()
        first, y = (count, screen) if self.following else (self._first, self._offset)
        while y > 0 and first > 0:
            first -= 1
            y -= self._height(first)
        y = min(y, 0)
        while first < count - 1 and y + self._height(first) <= 0:
            y, first = y + self._heights[first], first + 1
        bottom, last = y, first - 1
        while bottom < screen and last < count - 1:
            last += 1
            bottom += self._height(last)
        self._first, self._offset, self._last = first, y, last
        if not self.following and last == count - 1 and bottom <= screen:
            self.following = True
            self._settle()

    def arrange(self) -> None:
        if not self.isVisible():
            return
        self._settle()
        for index in list(self.rows):
            if self._first - _KEPT <= index <= self._last + _KEPT:
                self._height(index)
            else:
                self.drop_row(index)
        for index, row in self.rows.items():
            above, below = (
                sum(self._heights[index : self._first]),
                sum(self._heights[self._first : index + 1]),
            )
            bottom = self._offset + (below if index >= self._first else self._heights[index] - above)
            row.move((self.width() - row.width()) // 2, bottom - row.height())
            row.show()
        self._update_bar()
        if self._unbuilt() is not None and not self._idle.isActive():
            self._idle.start()
        self.arranged.emit()

    def _unbuilt(self) -> int | None:
        near = range(
            max(self._first - _BUILT_AHEAD, 0), min(self._last + _BUILT_AHEAD + 1, len(self._heights))
        )
        missing = (index for index in near if index not in self.rows)
        return min(missing, key=lambda index: abs(2 * index - self._first - self._last), default=None)

    def _build_ahead(self) -> None:
        if (index := self._unbuilt()) is not None:
            self._height(index)
            self.arrange()

    def _update_bar(self) -> None:
        bar, screen = self.verticalScrollBar(), self.viewport().height()
        if bar.isSliderDown():
            return
        self._moving_bar = True
        bar.setRange(0, max(self._total - screen, 0))
        bar.setPageStep(screen)
        bar.setSingleStep(theme.px(32))
        bar.setValue(bar.maximum() if self.following else sum(self._heights[: self._first]) - self._offset)
        bar.setEnabled(bar.maximum() > 0)
        self._moving_bar = False

    def scrollContentsBy(self, dx: int, dy: int) -> None:
        bar = self.verticalScrollBar()
        if self._moving_bar:
            return
        if bar.value() == bar.maximum():
            self.scroll_to_end()
        elif bar.value() and not bar.isSliderDown() and abs(dy) <= 2 * self.viewport().height():
            self.scroll_by(-dy)
        else:
            target = (self._total - self.viewport().height()) * bar.value() // bar.maximum()
            tops = [0, *accumulate(self._heights[:-1])]
            index = max(bisect_right(tops, target) - 1, 0)
            self.scroll_to(index, tops[index] - target)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.arrange()

    def showEvent(self, event: QShowEvent) -> None:
        self.arrange()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Home:
            self.scroll_to(0, 0)
        elif event.key() == Qt.Key.Key_End:
            self.scroll_to_end()
        else:
            super().keyPressEvent(event)

    def bring_into_view(self, widget: QWidget) -> None:
        top, margin = widget.mapTo(self.viewport(), QPoint()).y(), theme.px(48)
        below = top + widget.height() + margin - self.viewport().height()
        if top < margin or below > 0:
            self.scroll_by(min(top - margin, below))

    def focusNextPrevChild(self, forward: bool) -> bool:
        """Rows are made in any order, so Tab's order is set just before it is needed."""

        def place(widget: QWidget) -> tuple[int, int]:
            centre = widget.mapTo(self, widget.rect().center())
            return centre.y() // 8, centre.x()

        stops = [widget for widget in self.viewport().findChildren(QWidget) if is_tab_stop(widget)]
        stops.sort(key=place)
        for before, after in pairwise([self, *stops]):
            QWidget.setTabOrder(before, after)
        in_view = [widget for widget in stops if place(widget)[0] >= 0]
        if forward and self.hasFocus() and in_view:
            in_view[0].setFocus(Qt.FocusReason.TabFocusReason)
            return True
        moved = super().focusNextPrevChild(forward)
        if (focused := QApplication.focusWidget()) in stops and focused:
            self.bring_into_view(focused)
        return moved
