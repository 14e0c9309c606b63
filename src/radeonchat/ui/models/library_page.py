"""The models on this computer: search, sort, choose, delete, and where to look."""

from functools import partial
from pathlib import Path

from msgspec.structs import replace
from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QLineEdit, QMenu, QStackedWidget, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes, without_surrogates
from radeonchat.models import (
    Download,
    LibraryEntry,
    delete_model,
    order_projector,
    with_folder,
    without_folder,
)
from radeonchat.ui.background import RuntimeBridge, run_in_background
from radeonchat.ui.models.feeds import DownloadFeed, LibraryFeed
from radeonchat.ui.models.table import Cell, Row, Table, capability_cell, fit_cells, problem_cells, size_cell
from radeonchat.ui.widgets import (
    BannerSlot,
    ElidedLabel,
    IconButton,
    button,
    column,
    confirm,
    empty_state,
    literal,
    primary_button,
    row,
    set_role,
    set_tooltip,
)

_PROBLEMS = {
    "corrupt_model": "Damaged",
    "missing_shard": "A part is missing",
    "unsupported_architecture": "Cannot run here",
    "ollama_only": "Only for Ollama",
    "byte_split": "In pieces",
    "folder_missing": "Folder not found",
    "file_not_found": "File not found",
    "no_permission": "Not allowed to read",
    "too_large": "Too many files",
}


class LibraryPage(QWidget):
    model_chosen = Signal(object)  # Path
    model_to_adjust = Signal(object)  # Path
    wants_more = Signal()
    wants_replacement = Signal(str)  # an address, or words to search for

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self.feed = LibraryFeed(bridge, settings, self)
        self.search = QLineEdit(
            placeholderText="Search by name, quantisation or source", clearButtonEnabled=True
        )
        self.search.setAccessibleName("Search the models on this computer")
        self.table = Table("Models", ("Name", "Size", "Quant.", "Source", "Fit", "Speed", "Abilities"))
        self.table.setSortingEnabled(True)
        self.table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        self._scanning = empty_state("magnifying-glass", "Looking for models…")
        self._nothing = empty_state(
            "cube", "No model was found on this computer.", primary_button("Get models", self.wants_more.emit)
        )
        self._no_match = empty_state(
            "magnifying-glass", "No model matches.", button("Clear the search", self.search.clear)
        )
        self._pages = QStackedWidget()
        for page in (self.table, self._scanning, self._nothing, self._no_match):
            self._pages.addWidget(page)
        self.folders = QMenu(self)
        self.folders.aboutToShow.connect(self._list_folders)
        folders = button("Folders", icon="folder-open")
        folders.setMenu(self.folders)
        self.notice = BannerSlot()
        self._place = ElidedLabel(role="caption")
        self.delete = button("Delete…", self._ask_to_delete)
        set_role(self.delete, "danger")
        self.chat = primary_button("Chat", self._choose)
        self.adjust = button("Settings…", lambda: self.model_to_adjust.emit(self.table.chosen.path))
        set_tooltip(self.adjust, "Choose the layers and the context before loading.")
        self.remedy = button("", self._remedy, icon="download-simple")
        bottom = row(self._place, self.remedy, self.delete, self.adjust, self.chat)
        bottom.setStretch(0, 1)
        top = row(self.search, folders, IconButton("arrow-clockwise", "Look again", self.feed.scan))
        layout = column(top, self._pages, self.notice, bottom, spacing=12)
        layout.setStretch(1, 1)
        layout.setContentsMargins(0, 12, 0, 0)
        self.setLayout(layout)

        self.search.textChanged.connect(self._filter)
        self.search.returnPressed.connect(self._choose)
        self.table.currentItemChanged.connect(self._describe)
        self.table.itemActivated.connect(self._choose)
        self.feed.found.connect(self._add)
        self.feed.changed.connect(self._fill)
        self.feed.failed.connect(self.notice.show_finding)
        self._download_feed = DownloadFeed.of(bridge, settings)
        self._download_feed.changed.connect(self._follow_download)
        self._describe()

    def showEvent(self, event: QShowEvent) -> None:
        if not event.spontaneous():
            self.feed.scan()

    def add_folder(self, folder: str) -> None:
        self._settings.update(model_folders=with_folder(self._settings.current, Path(folder)))
        self.feed.scan()

    def _follow_download(self, download: Download) -> None:
        if download.phase == "done" and self.isVisible():
            self.feed.scan()

    def _row(self, entry: LibraryEntry) -> Row:
        problem = entry.problem
        if problem is None:
            verdict = fit_cells(self.feed.fits.get(entry.path))
        else:
            verdict = problem_cells(_PROBLEMS.get(problem.cause, "Cannot be read"), problem.message)
        name = Cell(entry.title, problem is not None, hint="\n".join((entry.name, *entry.other_names)))
        return Row(
            entry,
            (
                name,
                size_cell(entry.bytes),
                Cell(entry.quantisation),
                Cell(entry.source),
                *verdict,
                capability_cell(entry.capabilities),
            ),
        )

    def _add(self, entry: LibraryEntry) -> None:
        added = self._row(entry)
        self.table.addTopLevelItem(added)
        added.setHidden(not entry.matches(self.search.text()))
        self._pages.setCurrentWidget(self.table)

    def _fill(self) -> None:
        running, scrolled = self._runtime.state.model, self.table.verticalScrollBar().value()
        before = self.table.chosen or running
        rows = [self._row(entry) for entry in self.feed.entries]
        self.table.clear()
        self.table.addTopLevelItems(rows)
        if kept := next((row for row in rows if before and row.value.path == before.path), None):
            self.table.setCurrentItem(kept)
        self.table.fit_columns()
        self._filter()
        self.table.verticalScrollBar().setValue(scrolled)

    def _filter(self) -> None:
        rows = self.table.rows
        for each in rows:
            each.setHidden(not each.value.matches(self.search.text()))
        first = next((row for row in rows if not row.isHidden()), None)
        if first is not None and self.table.chosen is None:
            self.table.setCurrentItem(first)
        empty = self._no_match if rows else self._scanning if self.feed.scanning else self._nothing
        self._pages.setCurrentWidget(empty if first is None else self.table)
        self._describe()

    def _describe(self) -> None:
        entry: LibraryEntry | None = self.table.chosen
        problem = entry.problem if entry else None
        self.notice.show_finding(
            replace(problem, fix="") if entry and problem and entry.replacement else problem
        )
        self._place.setText(without_surrogates(str(entry.path)) if entry else "")
        set_tooltip(self._place, self._place.text())
        self.chat.setEnabled(bool(entry and not entry.problem))
        self.adjust.setEnabled(self.chat.isEnabled())
        self.remedy.setVisible(bool(entry and (entry.replacement or entry.lacks_projector)))
        self.remedy.setText(
            "Get a version that runs" if entry and entry.replacement else "Let it see pictures"
        )
        self.delete.setEnabled(bool(entry and entry.deletable))
        set_tooltip(
            self.delete,
            "" if self.delete.isEnabled() else "Only RadeonChat's own downloads can be deleted here.",
        )

    def _remedy(self) -> None:
        entry: LibraryEntry = self.table.chosen
        if entry.replacement:
            self.wants_replacement.emit(entry.replacement)
        else:
            self._download_feed.downloads.start(
                f"Projector for {entry.title}", partial(order_projector, entry.path)
            )

    def _choose(self) -> None:
        if self.chat.isEnabled():
            self.model_chosen.emit(self.table.chosen.path)

    def _list_folders(self) -> None:
        self.folders.clear()
        self.folders.addAction("Add a folder…", self._pick_folder)
        self.folders.addSeparator()
        for folder in self._settings.current.model_folders:
            self.folders.addAction(literal(f"Stop looking in {folder}"), partial(self._remove_folder, folder))

    def _pick_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Look for models in"):
            self.add_folder(folder)

    def _remove_folder(self, folder: str) -> None:
        self._settings.update(model_folders=without_folder(self._settings.current, Path(folder)))
        self.feed.scan()

    def _ask_to_delete(self) -> None:
        entry: LibraryEntry = self.table.chosen
        question = f"Delete {entry.name} and free {format_bytes(entry.bytes)}? Your chats stay."
        confirm(self, "Delete the model", question, "Delete", partial(self._delete, entry.path))

    def _delete(self, path: Path) -> None:
        def delete() -> None:
            self._runtime.forget_model(path).result()  # Windows cannot delete a mapped file
            delete_model(path)

        run_in_background(self, delete, lambda _: self.feed.scan(), self.notice.show_finding)
