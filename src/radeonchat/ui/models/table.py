"""The plain, sortable table that lists models, search results and quantisations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QIcon, QResizeEvent
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from radeonchat.app.advice.recommend import LEVELS, Fit, Level
from radeonchat.base.text import format_bytes
from radeonchat.inference import Capability
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.widgets import tooltip

FIT_ICONS: dict[Level, tuple[str, Token]] = {
    "gpu": ("check-circle", "ok"),
    "partial": ("circle-half", "warning"),
    "cpu": ("cpu", "muted"),
    "too_big": ("x-circle", "error"),
}
CAPABILITY_HINTS: dict[Capability, str] = {
    "vision": "Vision: it sees pictures.",
    "tools": "Tools: it was trained to call them.",
    "reasoning": "Reasoning: it thinks before it answers.",
    "mtp": "MTP: it guesses ahead, which makes it faster.",
    "embedding": "Embedding: it helps to search documents, and cannot chat.",
}


class Cell(NamedTuple):
    text: str
    order: float = 0  # sorts before the text does
    icon: tuple[str, Token] | None = None
    hint: str = ""


def size_cell(count: int) -> Cell:
    return Cell(format_bytes(count) if count else "", count)


def fit_cells(fit: Fit | None) -> tuple[Cell, Cell]:
    if fit is None:
        return Cell("", len(LEVELS)), Cell("")
    speed = Cell(
        fit.speed,
        fit.tokens_per_second if fit.speed else 0,
        hint="An estimate. 4 tokens are about 3 words.",
    )
    return Cell(fit.text, LEVELS.index(fit.level), FIT_ICONS[fit.level]), speed


def capability_cell(capabilities: Sequence[Capability]) -> Cell:
    hint = "\n".join(CAPABILITY_HINTS[capability] for capability in capabilities)
    return Cell(capability_words(capabilities), hint=hint)


def capability_words(capabilities: Sequence[Capability]) -> str:
    return ", ".join("MTP" if capability == "mtp" else capability for capability in capabilities)


def problem_cells(text: str, hint: str) -> tuple[Cell, Cell]:
    return Cell(text, len(LEVELS) + 1, ("warning-circle", "error"), hint), Cell("")


class Row(QTreeWidgetItem):
    def __init__(self, value: Any, cells: Sequence[Cell]) -> None:
        super().__init__()
        self.fill(value, cells)

    def fill(self, value: Any, cells: Sequence[Cell]) -> None:
        self.value, self._cells = value, cells
        for column, cell in enumerate(cells):
            self.setText(column, " ".join(cell.text.split()))
            self.setToolTip(column, tooltip(cell.hint))
            self.setIcon(column, theme.icon(*cell.icon) if cell.icon else QIcon())

    def __lt__(self, other: QTreeWidgetItem) -> bool:
        assert isinstance(other, Row)
        column = self.treeWidget().sortColumn()
        mine, theirs = self._cells[column], other._cells[column]
        return (mine.order, mine.text.casefold()) < (theirs.order, theirs.text.casefold())


class Table(QTreeWidget):
    """The first column takes the width that the others leave, down to what a name needs."""

    def __init__(self, name: str, headings: Sequence[str]) -> None:
        super().__init__()
        self.setAccessibleName(name)
        self.setHeaderLabels(list(headings))
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setAllColumnsShowFocus(True)
        self.setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.header().setStretchLastSection(False)
        self.header().setSectionsMovable(False)
        self.header().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.setHorizontalScrollMode(self.ScrollMode.ScrollPerPixel)

    @property
    def rows(self) -> list[Row]:
        return [
            row
            for index in range(self.topLevelItemCount())
            if isinstance(row := self.topLevelItem(index), Row)
        ]

    @property
    def chosen(self) -> Any:
        row = self.currentItem()
        return row.value if isinstance(row, Row) and not row.isHidden() else None

    def fit_columns(self) -> None:
        for column in range(1, self.columnCount()):
            self.resizeColumnToContents(column)
            self.setColumnWidth(column, min(self.columnWidth(column) + theme.px(4), theme.px(280)))
        self._widen_names()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        self._widen_names()

    def _widen_names(self) -> None:
        others = self.header().length() - self.columnWidth(0)
        self.setColumnWidth(0, max(self.viewport().width() - others, theme.px(200)))
