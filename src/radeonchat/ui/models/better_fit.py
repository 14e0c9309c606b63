"""For a model that fits the GPU only in part: the quantisation of it that fits wholly."""

import threading

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from radeonchat.app.advice.recommend import Offer, better_fit
from radeonchat.base.findings import Finding
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.models import ModelInfo, Repository, download_title, order
from radeonchat.ui.background import RuntimeBridge, run_in_background
from radeonchat.ui.models.download_list import DownloadList
from radeonchat.ui.models.feeds import DownloadFeed
from radeonchat.ui.widgets import button, column, label, row, set_tooltip


class BetterFit(QWidget):
    model_chosen = Signal(object)  # Path

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._runtime, self._settings = bridge.runtime, settings
        self._feed = DownloadFeed.of(bridge, settings)
        self._model: ModelInfo | None = None
        self._found: tuple[Repository, Offer] | None = None
        self._cancel = threading.Event()
        self.search = button("Find a version that fits", self._search, icon="magnifying-glass", flat=True)
        set_tooltip(self.search, "Asks Hugging Face for this model's other quantisations.")
        self.verdict, self.download = label(wrap=True), button("Download", self._download)
        downloads = DownloadList(self._feed)
        downloads.model_chosen.connect(self.model_chosen)
        self.setLayout(column(row(self.search, None), self.verdict, row(self.download, None), downloads))
        self._say("")
        self.hide()

    def offer_for(self, model: ModelInfo | None) -> None:
        """None where the model fits, or there is no GPU."""
        if (model and model.path) != (self._model and self._model.path):
            self._cancel.set()
            self._model, self._cancel = model, threading.Event()
            self._say("")
        self.setVisible(model is not None)

    def _say(self, text: str, *, may_search: bool = True) -> None:
        self.verdict.setText(text)
        self.verdict.setVisible(bool(text))
        self.search.setVisible(may_search)
        self.download.hide()

    def _search(self) -> None:
        model, budget, cancel = self._model, self._runtime.state.budget, self._cancel
        if model is None or budget is None:
            return

        def show(found: tuple[Repository, Offer]) -> None:
            repository, offer = self._found = found
            if offer.fit and not cancel.is_set():
                fits = f"{offer.variant.label} from {repository.name} fits wholly, at {offer.fit.speed}."
                self._say(f"{fits} Its answers are a little less exact.", may_search=False)
                self.download.setText(f"Download {format_bytes(offer.variant.bytes)}")
                self.download.show()

        def fail(finding: Finding) -> None:
            if not cancel.is_set():
                self._say(finding.message)

        self._say("Asking Hugging Face…", may_search=False)
        run_in_background(self, lambda: better_fit(model, self._settings.current, budget, cancel), show, fail)

    def _download(self) -> None:
        if self._found:
            repository, variant = self._found[0], self._found[1].variant
            title = download_title(repository.name, variant)
            self._feed.downloads.start(title, lambda settings, _cancel: order(repository, variant, settings))
            self.download.hide()
