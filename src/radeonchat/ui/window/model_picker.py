"""The list of models that drops from the header."""

from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QWidget

from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.settings import Settings, SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.models import LibraryEntry, cached_model, scan_library
from radeonchat.ui import theme
from radeonchat.ui.background import run_in_background
from radeonchat.ui.sidebar.rows import Row, RowList
from radeonchat.ui.widgets import button, column, hairline, label, row, set_surface
from radeonchat.ui.window.actions import Actions

_MOST_ROWS_SHOWN = 7


class ModelPicker(QFrame):
    model_chosen = Signal(object)  # Path

    def __init__(self, settings: SettingsStore, actions: Actions, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self._settings = settings
        self._entries: tuple[LibraryEntry, ...] = ()
        self._current: Path | None = None
        self._why_empty = "Looking for models…"
        set_surface(self, "card")
        self.setStyleSheet("ModelPicker { border-radius: 0; border-color: palette(mid) }")
        self.filter = QLineEdit(placeholderText="Filter models")
        self.filter.setAccessibleName("Filter models")
        self.filter.textChanged.connect(self._fill)
        self.list = RowList("Models")
        self.list.clicked.connect(self._choose)
        self._note = label(role="muted", wrap=True)
        self._note.setMargin(8)
        open_file = button("Open a file…", actions.open_model.trigger, icon="folder-open", flat=True)
        get = button("Get models…", actions.get_models.trigger, icon="download-simple", flat=True)
        for leaves in (open_file, get):
            leaves.released.connect(self.hide)
        self.setLayout(
            column(self.filter, self.list, self._note, hairline(), row(open_file, get, None), margin=8)
        )

    def drop_from(self, anchor: QWidget, current: Path | None) -> None:
        self._current = current
        self.setFixedWidth(theme.px(420))
        self.filter.clear()
        self._fill()
        self.move(anchor.mapToGlobal(QPoint(0, anchor.height() + 4)))
        self.show()
        self.filter.setFocus()
        settings = self._settings.current
        run_in_background(self, lambda: _models(settings), self._scanned, self._not_scanned)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Down, Qt.Key.Key_Up):
            self.list.select(self.list.neighbour(1 if event.key() == Qt.Key.Key_Down else -1))
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self._choose()
        else:
            super().keyPressEvent(event)

    def _scanned(self, entries: tuple[LibraryEntry, ...]) -> None:
        self._entries = entries
        self._why_empty = "No model was found on this computer."
        self._fill()

    def _not_scanned(self, finding: Finding) -> None:
        self._why_empty = finding.message
        self._fill()

    def _fill(self) -> None:
        words = self.filter.text()
        rows = [self._row(entry) for entry in self._entries if entry.matches(words)]
        self.list.show_rows(rows, two_lines=True)
        self.list.select(next((row.key for row in rows if row.icon or words), rows[0].key if rows else ""))
        self.list.setFixedHeight(min(len(rows), _MOST_ROWS_SHOWN) * self.list.row_height())
        self.list.setVisible(bool(rows))
        self._note.setText("No model matches." if self._entries else self._why_empty)
        self._note.setVisible(not rows)
        self.adjustSize()

    def _row(self, entry: LibraryEntry) -> Row:
        note = " · ".join(filter(None, (entry.quantisation, format_bytes(entry.bytes), entry.source)))
        return Row(entry.title, str(entry.path), note, "check" if entry.path == self._current else "")

    def _choose(self) -> None:
        if key := self.list.key_at(self.list.currentIndex()):
            self.hide()
            self.model_chosen.emit(Path(key))


def _models(settings: Settings) -> tuple[LibraryEntry, ...]:
    """The usable models of the library, and files elsewhere that were opened before."""
    entries = {entry.path: entry for entry in scan_library(settings) if not entry.problem}
    for path in map(Path, settings.model_wishes):
        with suppress(RadeonChatError):
            model = cached_model(path)
            entry = LibraryEntry(model.name, model.path, str(path.parent), model.bytes, model.quantisation)
            entries.setdefault(model.path, entry)
    return tuple(sorted(entries.values(), key=lambda entry: entry.name.casefold()))
