"""Get models: search the hub or paste an address; where downloads go; the access token."""

import threading

from msgspec.structs import replace
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QFileDialog, QLineEdit, QStackedWidget, QWidget

from radeonchat.app.advice.first_download import starter_fit
from radeonchat.base.findings import Finding, RadeonChatError
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.models import (
    Address,
    Hub,
    SearchPage,
    download_folder,
    looks_like_address,
    parse_address,
    starters,
)
from radeonchat.ui.background import RuntimeBridge, run_in_background
from radeonchat.ui.models.repository_pane import RepositoryPane
from radeonchat.ui.models.table import Cell, Row, Table, capability_cell, fit_cells
from radeonchat.ui.widgets import (
    BannerSlot,
    ElidedLabel,
    FoldButton,
    button,
    column,
    label,
    row,
)


class HubPage(QWidget):
    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self._cancel = threading.Event()
        self._next_page = ("", "")
        self.search = QLineEdit(
            placeholderText="Search Hugging Face, or paste an address", clearButtonEnabled=True
        )
        self.search.setAccessibleName(self.search.placeholderText())
        self.search.returnPressed.connect(self._look_up)
        self.search.textChanged.connect(self._follow_typing)
        self.results = Table("Search results", ("",) * 6)
        self.results.itemClicked.connect(self._open_chosen)
        self.results.itemActivated.connect(self._open_chosen)
        self.notice = BannerSlot("retry")
        self.notice.action_clicked.connect(lambda: self._search(*self._next_page))
        self.status = ElidedLabel(role="caption")
        self.more = button("Show more", lambda: self._search(*self._next_page))
        self._listing = QWidget()
        self._listing.setLayout(
            column(self.notice, self.results, row(self.status, None, self.more), spacing=12)
        )
        self.repository = RepositoryPane(bridge, settings)
        self.repository.back.connect(self._show_listing)
        self._pages = QStackedWidget()
        self._pages.addWidget(self._listing)
        self._pages.addWidget(self.repository)
        options = self._options()
        top = row(self.search, button("Search", self._look_up), FoldButton("Folder and token", options))
        layout = column(top, options, self._pages, spacing=12)
        layout.setStretch(2, 1)
        layout.setContentsMargins(0, 12, 0, 0)
        self.setLayout(layout)
        self._show_starters()

    def stop(self) -> None:
        """Ends a search. Downloads go on."""
        self._cancel.set()
        self._cancel = threading.Event()

    def look_up(self, text: str) -> None:
        self.search.setText(text)
        self._look_up()

    def showEvent(self, event: QShowEvent) -> None:
        if not (event.spontaneous() or self.search.text()) and self._pages.currentWidget() is self._listing:
            self._show_starters()  # the GPU may have been found since

    def set_download_folder(self, folder: str) -> None:
        self._settings.update(download_folder=folder)
        self._show_folder()

    def _options(self) -> QWidget:
        self._folder = ElidedLabel(role="muted")
        self._reset = button("Use the default", lambda: self.set_download_folder(""))
        self.token = QLineEdit(self._settings.current.hub_token, echoMode=QLineEdit.EchoMode.Password)
        self.token.setPlaceholderText("Only for gated or private models: huggingface.co/settings/tokens")
        self.token.setAccessibleName("Hugging Face access token")
        self.token.textEdited.connect(lambda text: self._settings.update(hub_token=text.strip()))
        place = row(label("Save to"), self._folder, self._reset, button("Change…", self._pick_folder))
        place.setStretch(1, 1)
        options = QWidget()
        options.setLayout(column(place, row(label("Access token"), self.token)))
        self._show_folder()
        return options

    def _show_folder(self) -> None:
        self._folder.setText(str(download_folder(self._settings.current)))
        self._reset.setVisible(bool(self._settings.current.download_folder))

    def _pick_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Save downloads in"):
            self.set_download_folder(folder)

    def _show_listing(self) -> None:
        self.repository.stop()
        self._pages.setCurrentWidget(self._listing)

    def _begin(self, status: str) -> None:
        self.stop()
        self._show_listing()
        self.notice.show_finding(None)
        self.more.hide()
        self.status.setText(status)

    def _follow_typing(self, text: str) -> None:
        if not text:
            self._show_starters()

    def _show_starters(self) -> None:
        self._begin("Some good models to begin with. Choose one to see how it fits.")
        self.results.clear()
        self.results.setHeaderLabels(["Model", "Size", "Fit", "Speed", "Abilities", "Good at"])
        budget = self._runtime.state.budget
        for starter in starters():
            address = replace(parse_address(starter.address), wanted="")
            cells = (
                Cell(starter.name, hint=f"{address.repo}, {starter.licence}"),
                Cell(format_bytes(starter.download_bytes)),
                *fit_cells(starter_fit(starter, budget) if budget else None),
                capability_cell(starter.capabilities),
                Cell(starter.good_at, hint=starter.good_at),
            )
            self.results.addTopLevelItem(Row(address, cells))
        self.results.fit_columns()

    def _look_up(self) -> None:
        text = self.search.text().strip()
        if not looks_like_address(text):
            self.results.clear()
            self.results.setHeaderLabels(["Repository", "Downloads", "Updated", "Licence", "Abilities", ""])
            self._search(text, "")
            return
        self._begin("")
        try:
            self._open(parse_address(text))
        except RadeonChatError as error:
            self.notice.show_finding(error.finding)

    def _search(self, text: str, more: str) -> None:
        self._begin("Searching…")
        settings, cancel = self._settings.current, self._cancel

        def search() -> SearchPage:
            with Hub(settings, cancel) as hub:
                return hub.search(text, more)

        def fail(finding: Finding) -> None:
            if not cancel.is_set():
                self.status.clear()
                self._next_page = (text, more)
                self.notice.show_finding(replace(finding, action="retry"))

        def show(page: SearchPage) -> None:
            if not cancel.is_set():
                self._next_page = (text, page.more)
                self._add_hits(page)

        run_in_background(self, search, show, fail)

    def _add_hits(self, page: SearchPage) -> None:
        for hit in page.hits:
            cells = (
                Cell(hit.repo),
                Cell(f"{hit.downloads:,}"),
                Cell(hit.updated),
                Cell(hit.licence),
                capability_cell(hit.capabilities),
                Cell(hit.caveat),
            )
            self.results.addTopLevelItem(Row(Address(hit.repo), cells))
        self.results.fit_columns()
        self.more.setVisible(bool(page.more))
        found = self.results.topLevelItemCount()
        self.status.setText("Choose one to see how it fits." if found else "Nothing found. Try fewer words.")

    def _open_chosen(self) -> None:
        if self._pages.currentWidget() is self._listing and self.results.chosen:
            self._open(self.results.chosen)

    def _open(self, address: Address) -> None:
        self.repository.open(address)
        self._pages.setCurrentWidget(self.repository)
