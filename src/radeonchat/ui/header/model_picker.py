"""The list of models that drops from the header."""

from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import QModelIndex, QPoint, Qt, Signal
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QFrame, QLineEdit, QWidget

from radeonchat.app.advice.recommend import Fit, library_fits
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.settings import Settings
from radeonchat.base.text import format_bytes
from radeonchat.models import LibraryEntry, cached_model, scan_library
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge, run_in_background
from radeonchat.ui.look import theme
from radeonchat.ui.look.tokens import Token
from radeonchat.ui.sidebar.rows import Row, RowList
from radeonchat.ui.widgets import button, column, hairline, label, row, set_surface

_MOST_ROWS_SHOWN = 7
_MARKS = {"vision": "vision", "tools": "tools", "reasoning": "reasoning", "mtp": "MTP"}
_FIT_INKS: dict[str, Token] = {"gpu": "ok", "partial": "warning", "too_big": "error"}
_HINT = "The button at the right (Shift+Enter) shows its settings before it loads."


class ModelPicker(QFrame):
    model_chosen = Signal(object)  # Path
    model_to_adjust = Signal(object)  # Path

    def __init__(self, bridge: RuntimeBridge, actions: Actions, parent: QWidget) -> None:
        super().__init__(parent, Qt.WindowType.Popup)
        self._bridge = bridge
        self._entries: tuple[LibraryEntry, ...] = ()
        self._fits: dict[Path, Fit] = {}
        self._why_empty = "Looking for models…"
        set_surface(self, "card")
        self.setStyleSheet("ModelPicker { border-radius: 0; border-color: palette(mid) }")
        self.filter = QLineEdit(placeholderText="Filter models")
        self.filter.setAccessibleName("Filter models")
        self.filter.textChanged.connect(self._filter)
        self.list = RowList("Models", hover_icon="sliders-horizontal")
        self.list.clicked.connect(lambda index: self._choose(index))
        self.list.icon_clicked.connect(lambda place: self._choose(self.list.indexAt(place), adjust=True))
        self._note = label(role="muted", wrap=True)
        self._note.setMargin(8)
        open_file = button("Open a file…", actions.open_model.trigger, icon="folder-open", flat=True)
        get = button("Get models…", actions.get_models.trigger, icon="download-simple", flat=True)
        for leaves in (open_file, get):
            leaves.released.connect(self.hide)
        self.setLayout(
            column(self.filter, self.list, self._note, hairline(), row(open_file, get, None), margin=8)
        )

    def drop_from(self, anchor: QWidget, words: str = "") -> None:
        window = anchor.window()
        self.setFixedWidth(min(theme.px(520), window.width()))
        self.filter.setText(words)
        self.list.select("")
        self._fill()
        place = anchor.mapTo(window, QPoint(0, anchor.height() + 4))
        self.move(window.mapToGlobal(QPoint(min(place.x(), window.width() - self.width()), place.y())))
        self.show()
        self.filter.setFocus()
        settings, selected = self._bridge.app.settings.current, self._bridge.state.selected
        run_in_background(self, lambda: _models(settings, selected), self._scanned, self._not_scanned)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Down, Qt.Key.Key_Up):
            self.list.select(self.list.neighbour(1 if event.key() == Qt.Key.Key_Down else -1))
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            shifted = bool(event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
            self._choose(self.list.currentIndex(), adjust=shifted)
        else:
            super().keyPressEvent(event)

    def _scanned(self, entries: tuple[LibraryEntry, ...]) -> None:
        self._entries = entries
        self._why_empty = "No model was found on this computer."
        self._fill()
        if budget := self._bridge.state.budget:
            run_in_background(self, lambda: library_fits(entries, budget), self._fitted)

    def _fitted(self, fits: dict[Path, Fit]) -> None:
        self._fits = fits
        self._fill()

    def _not_scanned(self, finding: Finding) -> None:
        self._why_empty = finding.message
        self._fill()

    def _filter(self) -> None:
        self.list.select("")
        self._fill()

    def _fill(self) -> None:
        words, highlighted = self.filter.text().casefold().split(), self.list.key_at(self.list.currentIndex())
        rows = [
            self._row(entry)
            for entry in self._entries
            if all(word in entry.capabilities or entry.matches(word) for word in words)
        ]
        self.list.show_rows(rows, two_lines=True)
        likeliest = next((row.key for row in rows if row.icon or words), rows[0].key if rows else "")
        self.list.select(highlighted or likeliest)
        self.list.setFixedHeight(min(len(rows), _MOST_ROWS_SHOWN) * self.list.row_height())
        self.list.setVisible(bool(rows))
        self._note.setText("No model matches." if self._entries else self._why_empty)
        self._note.setVisible(not rows)
        self.adjustSize()

    def _row(self, entry: LibraryEntry) -> Row:
        marks = [mark for capability, mark in _MARKS.items() if capability in entry.capabilities]
        note = " · ".join(filter(None, (entry.quantisation, format_bytes(entry.bytes), *marks, entry.source)))
        icon = "check" if entry.path == self._bridge.state.selected else ""
        if (fit := self._fits.get(entry.path)) is None:
            return Row(entry.title, str(entry.path), note, icon, hint=_HINT)
        ink = _FIT_INKS.get(fit.level, "muted")
        return Row(entry.title, str(entry.path), note, icon, fit.text, ink, fit.speed, _HINT)

    def _choose(self, index: QModelIndex, *, adjust: bool = False) -> None:
        if key := self.list.key_at(index):
            self.hide()
            (self.model_to_adjust if adjust else self.model_chosen).emit(Path(key))


def _models(settings: Settings, selected: Path | None) -> tuple[LibraryEntry, ...]:
    """The usable models of the library, and files elsewhere that are or were chosen."""
    entries = {entry.path: entry for entry in scan_library(settings) if not entry.problem}
    for path in filter(None, (*map(Path, settings.model_wishes), selected)):
        with suppress(RadeonChatError):
            model = cached_model(path)
            entry = LibraryEntry(model.name, model.path, str(path.parent), model.bytes, model.quantisation)
            if model.kind == "chat":
                entries.setdefault(model.path, replace(entry, capabilities=model.capabilities))
    return tuple(sorted(entries.values(), key=lambda entry: entry.name.casefold()))
