"""The line under a draft's files: that the model cannot see them, or that they will be searched."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from radeonchat.app.composer.costs import DraftCosts
from radeonchat.base.settings import Settings
from radeonchat.chat import ChatSession
from radeonchat.documents import no_vision
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.widgets import button, label, row, set_role, set_tooltip

if TYPE_CHECKING:
    from radeonchat.models import Download
    from radeonchat.models.hub.receipts import Receipt
    from radeonchat.ui.models.feeds import DownloadFeed

_SEARCHED = "The model will see only the passages that match each question"


class Advice(QWidget):
    action_clicked = Signal(str)

    def __init__(self, session: ChatSession, costs: DraftCosts, bridge: RuntimeBridge) -> None:
        super().__init__()
        self._session, self._costs, self._bridge, self._settings = session, costs, bridge, bridge.app.settings
        self._download: Download | None = None  # of the embedder, while it runs
        self._is_following = False
        self._click: Callable[[], None] = self._get_embedder
        self.words = label("", "caption", wrap=True)
        self.button = button("", lambda: self._click())
        layout = row(self.button)
        layout.insertWidget(0, self.words, 1)
        layout.setContentsMargins(8, 0, 0, 0)
        self.setLayout(layout)
        self.hide()

    def refresh(self) -> None:
        model, attachments = self._session.model, self._session.chat.draft.attachments
        is_blind = bool(
            model and "vision" not in model.capabilities and any(each.blob for each in attachments)
        )
        is_searched = self._costs.is_searched
        was_searched = any(message.sources for message in self._session.messages[-2:])
        could_do_better = was_searched and not self._settings.current.embedding_model
        self.setVisible(is_blind or is_searched or could_do_better)
        set_role(self.words, "warning" if is_blind else "caption")
        if model and is_blind:
            self.words.setText(no_vision(model.name).title)
            self._offer("Choose one that can", "", lambda: self.action_clicked.emit("pick_vision_model"))
        elif is_searched:
            has_folder = any(each.folder for each in attachments)
            words = (
                f"{_SEARCHED}, unless all fits." if has_folder else f"Too long to send whole. {_SEARCHED}."
            )
            self._show_search(
                words + " Click a file to choose pages." * any(each.pages > 1 for each in attachments)
            )
        elif could_do_better:
            self._show_search("This chat's files are searched by keywords.")

    def _show_search(self, words: str) -> None:
        from radeonchat.models import EMBEDDER

        self.words.setText(words)
        if self._download:
            done = self._download.progress.done / EMBEDDER.bytes if self._download.progress else 0
            self._offer(f"Downloading… {min(done, 1):.0%}", "Click to pause it.", self._pause)
        elif self._settings.current.embedding_model:
            hint = "Searching by meaning too finds more, but takes time for each new file."
            self._offer("Search by keywords only", hint, lambda: self._use_embedder(""))
        else:
            hint = f"Downloads {EMBEDDER.name} once. It finds passages in other words and other languages."
            self._offer(f"Search by meaning too ({EMBEDDER.bytes / 1e6:.0f} MB)", hint, self._get_embedder)

    def _offer(self, text: str, hint: str, click: Callable[[], None]) -> None:
        self.button.setText(text)
        set_tooltip(self.button, hint)
        self._click = click

    def _use_embedder(self, path: str) -> None:
        self._settings.update(embedding_model=path)
        self.refresh()

    def _get_embedder(self) -> None:
        from radeonchat.models import EMBEDDER

        self._feed().downloads.start(EMBEDDER.name, _order_embedder)

    def _pause(self) -> None:
        if self._download:
            self._feed().downloads.pause(self._download.number)

    def _feed(self) -> DownloadFeed:
        from radeonchat.ui.models.feeds import DownloadFeed

        feed = DownloadFeed.of(self._bridge, self._settings)
        if not self._is_following:
            self._is_following = True
            feed.changed.connect(self._follow)
        return feed

    def _follow(self, download: Download) -> None:
        from radeonchat.models import EMBEDDER

        if download.title == EMBEDDER.name:
            self._download = download if download.phase == "running" else None
            if download.phase == "failed" and download.problem:
                self._session.history.report(download.problem)
            if download.phase == "done":
                self._use_embedder(str(download.path))
            self.refresh()


def _order_embedder(settings: Settings, cancel: threading.Event) -> Receipt:
    """One that was downloaded before needs no network."""
    from radeonchat.app.advice.first_download import order_starter
    from radeonchat.models import EMBEDDER
    from radeonchat.models.hub.receipts import all_receipts

    repo = EMBEDDER.address.partition(":")[0]
    earlier = (each for each in all_receipts() if each.repo == repo and each.finished and each.path.exists())
    return next(earlier, None) or order_starter(EMBEDDER, settings, cancel)
