"""One repository: its licence, and each quantisation with its size and fit."""

import threading

from msgspec.structs import replace
from PySide6.QtCore import QUrl, Signal
from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QStackedWidget, QWidget

from radeonchat.app.advice.recommend import Offer, offers, preselect
from radeonchat.base.findings import Finding
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.models import Address, Hub, Repository, download_title, hub_endpoint, order
from radeonchat.runtime import current_budget
from radeonchat.ui.background import RuntimeBridge, on_gui_thread, run_in_background
from radeonchat.ui.models.card import ModelCard
from radeonchat.ui.models.feeds import DownloadFeed
from radeonchat.ui.models.table import Cell, Row, Table, capability_cell, fit_cells, problem_cells, size_cell
from radeonchat.ui.widgets import (
    BannerSlot,
    ElidedLabel,
    IconButton,
    button,
    column,
    primary_button,
    row,
)


class RepositoryPane(QWidget):
    back = Signal()

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self._downloads = DownloadFeed.of(bridge, settings).downloads
        self._cancel = threading.Event()
        self._address = Address("")
        self._repository: Repository | None = None
        self._failure: Finding | None = None
        self._name, self.licence = ElidedLabel(role="heading"), ElidedLabel(role="muted")
        self.table = Table("Quantisations", ("Quantisation", "Size", "Fit", "Speed", "Abilities"))
        self.table.currentItemChanged.connect(self._describe)
        self.notice = BannerSlot("retry")
        self.notice.action_clicked.connect(lambda: self.open(self._address))
        self.status = ElidedLabel(role="caption")
        self.download = primary_button("Download", self._download, icon="download-simple")
        page = button("Model page", self._open_page, icon="arrow-square-out", flat=True)
        self.card, self.show_card = ModelCard(), button("Model card", self._turn, flat=True)
        self._pages = QStackedWidget()
        self._pages.addWidget(self.table)
        self._pages.addWidget(self.card)
        top = row(
            IconButton("arrow-left", "Back", self.back.emit),
            column(self._name, self.licence, spacing=0),
            self.show_card,
            page,
        )
        top.setStretch(1, 1)
        bottom = row(self.status, self.download)
        bottom.setStretch(0, 1)
        self.setLayout(column(top, self._pages, self.notice, bottom, spacing=12))

    def open(self, address: Address) -> None:
        self.stop()
        self._address, self._repository, self._failure = address, None, None
        self._name.setText(address.repo)
        self.licence.clear()
        self.status.setText("Asking Hugging Face…")
        self.table.clear()
        self.show_card.hide()
        self._show_table()
        self._describe()
        settings, budget, cancel = self._settings.current, self._runtime.state.budget, self._cancel
        post = on_gui_thread(self, lambda show, *values: cancel.is_set() or show(*values))

        def look() -> None:
            with Hub(settings, cancel) as hub:
                repository = hub.repository(address)
                post(self._list, repository)
                if address.wanted:
                    post(self._select, repository.variants.index(repository.variant(address.wanted)))
                found: list[Offer] = []
                for offer in offers(hub, repository, budget or current_budget(settings)):
                    post(self._rate, len(found), offer)
                    found.append(offer)
                post(self._recommend, found.index(preselect(found)))

        run_in_background(self, look, on_error=lambda finding: post(self._fail, finding))

    def stop(self) -> None:
        self._cancel.set()
        self._cancel = threading.Event()

    def _show_table(self) -> None:
        self._pages.setCurrentWidget(self.table)
        self.show_card.setText("Model card")

    def _turn(self) -> None:
        repository, settings, cancel = self._repository, self._settings.current, self._cancel
        if repository is None or self._pages.currentWidget() is self.card:
            return self._show_table()

        def read() -> str:
            with Hub(settings, cancel) as hub:
                return hub.model_card(repository)

        def show(text: str) -> None:
            if not cancel.is_set():
                self.card.set_text(text)

        self._pages.setCurrentWidget(self.card)
        self.show_card.setText("Quantisations")
        show("Asking Hugging Face…")
        run_in_background(self, read, show, lambda finding: show(f"No model card. {finding.title}"))

    def _list(self, repository: Repository) -> None:
        self._repository = repository
        self.show_card.show()
        self.licence.setText(f"Licence: {repository.licence or 'not stated; see the model page'}")
        self.status.setText("Working out what fits…")
        self.table.addTopLevelItems(
            [Row(Offer(variant), _cells(Offer(variant))) for variant in repository.variants]
        )
        self.table.fit_columns()

    def _rate(self, index: int, offer: Offer) -> None:
        self.table.rows[index].fill(offer, _cells(offer))
        self.table.fit_columns()
        self._describe()

    def _select(self, index: int) -> None:
        self.table.setCurrentItem(self.table.rows[index])

    def _recommend(self, index: int) -> None:
        best = self.table.rows[index]
        offer: Offer = best.value
        if offer.problem is None and not (offer.fit and offer.fit.level == "too_big"):
            best.fill(offer, (Cell(f"{offer.variant.label} · recommended"), *_cells(offer)[1:]))
        self.status.setText("Larger files answer more exactly; smaller ones are faster.")
        if not self.table.selectedItems():
            self._select(index)

    def _fail(self, finding: Finding) -> None:
        self._failure = finding
        self.status.clear()
        self._describe()

    def _describe(self) -> None:
        offer: Offer | None = self.table.chosen
        warning = replace(offer.problem, severity="warning") if offer and offer.problem else None
        self.notice.show_finding(replace(self._failure, action="retry") if self._failure else warning)
        # Until its header has been read, there would be no warning to go with the download.
        self.download.setEnabled(bool(offer and (offer.fit or offer.variant.converted)))
        companions = sum(file.size for file in self._repository.companions) if self._repository else 0
        size = format_bytes(offer.variant.bytes + companions) if offer else ""
        self.download.setText("Download anyway" if offer and offer.problem else f"Download {size}".strip())

    def _download(self) -> None:
        repository, variant = self._repository, self.table.chosen.variant
        if repository is not None:
            title = download_title(repository.name, variant)
            self._downloads.start(title, lambda settings, cancel: order(repository, variant, settings))

    def _open_page(self) -> None:
        QDesktopServices.openUrl(QUrl(f"{hub_endpoint()}/{self._address.repo}"))


def _cells(offer: Offer) -> tuple[Cell, ...]:
    if offer.problem is not None:
        verdict = problem_cells(offer.verdict, offer.problem.message)
    else:
        verdict = fit_cells(offer.fit) if offer.fit else (Cell(offer.verdict or "…"), Cell(""))
    return (
        Cell(offer.variant.label, hint=offer.variant.files[-1].path),
        size_cell(offer.variant.bytes),
        *verdict,
        capability_cell(offer.capabilities),
    )
