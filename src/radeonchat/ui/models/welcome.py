"""The page shown until a model is chosen: what was found, what is here, and what to download."""

from functools import cached_property, partial
from pathlib import Path

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QBoxLayout, QFileDialog, QFrame, QPushButton, QScrollArea, QWidget

from radeonchat.app.advice.first_download import Suggestion, greeting, order_starter, starter_fit, suggestions
from radeonchat.app.advice.recommend import Fit, best_first
from radeonchat.base.settings import SettingsStore
from radeonchat.base.text import format_bytes
from radeonchat.models import TINY_MODEL, Download, LibraryEntry, Starter, with_folder
from radeonchat.runtime import State
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.look import theme
from radeonchat.ui.models.dialog import ModelsDialog
from radeonchat.ui.models.download_list import DownloadList
from radeonchat.ui.models.engine_notice import EngineNotice
from radeonchat.ui.models.feeds import DownloadFeed, LibraryFeed
from radeonchat.ui.models.table import capability_words
from radeonchat.ui.widgets import (
    ElidedLabel,
    button,
    clear,
    column,
    label,
    primary_button,
    row,
    set_role,
    set_surface,
    set_tooltip,
)

MODELS_SHOWN = 3
WIDTH = 760


class Welcome(QScrollArea):
    model_chosen = Signal(object)  # Path
    model_to_adjust = Signal(object)  # Path
    doctor_wanted = Signal()
    open_file_wanted = Signal()

    def __init__(self, bridge: RuntimeBridge, settings: SettingsStore) -> None:
        super().__init__()
        self._bridge, self._settings = bridge, settings
        self._suggested_for: tuple[str, ...] | None = None
        self._listed: list[tuple[LibraryEntry, str]] = []
        self.download_buttons: dict[str, QPushButton] = {}  # by role
        self.chat_buttons: list[QPushButton] = []
        feed = DownloadFeed.of(bridge, settings)
        self._downloads = feed.downloads
        self._library = LibraryFeed(bridge, settings, self)

        self.headline = label("Looking at this computer…", "title", wrap=True)
        self.why_no_gpu = button("Why no GPU?", self.doctor_wanted.emit, icon="first-aid-kit", flat=True)
        self.why_no_gpu.hide()
        self.downloads = DownloadList(feed)
        self._here, self._choices = column(), row(spacing=12)
        self.tiny = button("Try a tiny model", partial(self._get, TINY_MODEL), icon="lightning", flat=True)
        set_tooltip(
            self.tiny,
            f"{TINY_MODEL.name}, {format_bytes(TINY_MODEL.bytes)}: quick to get, but it knows little.",
        )
        self.browse = button("Find another model…", self._browse_hub, icon="magnifying-glass", flat=True)
        self.engine = EngineNotice(bridge, settings)
        open_file = button("Open a file…", self.open_file_wanted.emit, icon="file", flat=True)
        add_folder = button("Add a folder…", self._add_folder, icon="folder-open", flat=True)
        self._others = QBoxLayout(QBoxLayout.Direction.TopToBottom)
        self._others.setSpacing(0)
        self._others.addLayout(row(self.tiny, self.browse, None, spacing=0))
        self._others.addLayout(row(open_file, add_folder, None, spacing=0), 1)
        heading = row(self.headline, self.why_no_gpu)
        heading.setStretch(0, 1)
        self._content = QWidget()
        self._content.setLayout(
            column(
                column(
                    heading,
                    label(
                        "Pick a model. It runs on this computer, and your chats stay here.",
                        "muted",
                        wrap=True,
                    ),
                    spacing=4,
                ),
                self.engine,
                self.downloads,
                self._here,
                column(
                    label("Download a model", "section"),
                    self._choices,
                    self._others,
                ),
                spacing=16,
            )
        )
        centred = row(None, self._content, None, spacing=0)
        centred.setStretch(1, 1000)
        page = QWidget()
        page.setLayout(column(None, centred, None, spacing=0, margin=16))
        self.setWidget(page)
        self.setWidgetResizable(True)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)

        self.downloads.model_chosen.connect(self._choose)
        self._library.changed.connect(self._show_library)
        feed.changed.connect(self._follow_download)
        bridge.state_changed.connect(self._show_state)
        theme.changed.connect(self._zoom)
        self._zoom()
        self._show_state(bridge.runtime.state)

    def showEvent(self, event: QShowEvent) -> None:
        super().showEvent(event)
        if not event.spontaneous():
            self._library.scan()

    def resizeEvent(self, event: QResizeEvent) -> None:
        narrow, directions = self.width() < theme.px(WIDTH), QBoxLayout.Direction
        self._others.setDirection(directions.TopToBottom if narrow else directions.LeftToRight)
        super().resizeEvent(event)

    @cached_property
    def dialog(self) -> ModelsDialog:
        dialog = ModelsDialog(self._bridge, self._settings, self.window())
        dialog.model_chosen.connect(self._choose)
        dialog.model_to_adjust.connect(self.model_to_adjust)
        dialog.rejected.connect(self._library.scan)
        return dialog

    def _browse_hub(self) -> None:
        self.dialog.show()
        self.dialog.show_hub()

    def _browse_library(self) -> None:
        self.dialog.tabs.setCurrentWidget(self.dialog.library)
        self.dialog.show()

    def _add_folder(self) -> None:
        if folder := QFileDialog.getExistingDirectory(self, "Look for models in"):
            self._settings.update(model_folders=with_folder(self._settings.current, Path(folder)))
            self._library.scan()

    def _get(self, starter: Starter) -> None:
        self._downloads.start(starter.name, partial(order_starter, starter))
        self.verticalScrollBar().setValue(0)

    def _follow_download(self, download: Download) -> None:
        if self._bridge.runtime.state.model is not None:
            return
        if download.phase == "running" and download.progress is None:
            self.engine.fetch()
        if download.phase == "done" and download.can_chat:
            self._downloads.cancel(download.number)
            for dialog in self.window().findChildren(ModelsDialog):
                dialog.accept()
            self.engine.once_fetched(partial(self.model_chosen.emit, download.path))

    def _show_state(self, state: State) -> None:
        if state.machine is None or state.budget is None:
            return
        self.headline.setText(greeting(state.machine, state.budget))
        self.why_no_gpu.setVisible(not state.budget.gpus)
        # Free memory moves all the time; the buttons should not move under the pointer.
        gpus = tuple(gpu.id for gpu in state.budget.gpus)
        if gpus != self._suggested_for:
            self._suggested_for = gpus
            clear(self._choices)
            self.download_buttons.clear()
            for suggestion in suggestions(state.budget):
                self._choices.addWidget(
                    self._choice(suggestion, starter_fit(suggestion.starter, state.budget)), 1
                )
            self._emphasise()

    def _choice(self, suggestion: Suggestion, fit: Fit) -> QFrame:
        starter = suggestion.starter
        get = self.download_buttons[suggestion.role] = button("Download", partial(self._get, starter))
        get.setAccessibleName(f"Download {starter.name}")
        words = column(
            label(suggestion.role.capitalize(), "caption"),
            label(starter.name, "heading", wrap=True),
            label(
                f"{format_bytes(starter.download_bytes)} · {fit.speed} · {starter.licence}",
                "caption",
                wrap=True,
            ),
            label(f"{starter.good_at} {suggestion.note}", wrap=True),
            label(capability_words(starter.capabilities), "caption", wrap=True),
            spacing=4,
        )
        frame = QFrame()
        set_surface(frame, "info" if suggestion.role == "recommended" else "card")
        frame.setLayout(column(words, None, get, margin=12))
        return frame

    def _show_library(self) -> None:
        usable = best_first(self._library.entries, self._library.fits)
        listed = [(entry, self._facts(entry)) for entry in usable]
        if listed == self._listed:
            return
        self._listed = listed
        clear(self._here)
        self.chat_buttons.clear()
        if listed:
            heading = row(label("Already on this computer", "section"), None)
            if len(listed) > MODELS_SHOWN:
                heading.addWidget(button(f"Show all {len(listed)}…", self._browse_library, flat=True))
            self._here.addLayout(heading)
        for entry, facts in listed[:MODELS_SHOWN]:
            self._here.addWidget(self._local_model(entry, facts))
        self._emphasise()

    def _facts(self, entry: LibraryEntry) -> str:
        fit = self._library.fits.get(entry.path)
        facts = (
            format_bytes(entry.bytes),
            entry.quantisation,
            entry.source,
            *((fit.text, fit.speed) if fit else ()),
            capability_words(entry.capabilities),
        )
        return " · ".join(filter(None, facts))

    def _local_model(self, entry: LibraryEntry, facts: str) -> QFrame:
        make = button if self.chat_buttons else primary_button
        chat = make("Chat", partial(self._choose, entry.path))
        chat.setAccessibleName(f"Chat with {entry.title}")
        self.chat_buttons.append(chat)
        layout = row(
            column(ElidedLabel(entry.title, "strong"), ElidedLabel(facts, "caption"), spacing=0), chat
        )
        layout.setStretch(0, 1)
        layout.setContentsMargins(12, 8, 12, 8)
        frame = QFrame()
        set_surface(frame, "card")
        frame.setLayout(layout)
        return frame

    def _choose(self, path: Path) -> None:
        self.engine.fetch()
        self.engine.once_fetched(partial(self.model_chosen.emit, path))

    def _emphasise(self) -> None:
        """One main button: a model that is already here beats any download."""
        if recommended := self.download_buttons.get("recommended"):
            set_role(recommended, "body" if self.chat_buttons else "primary")

    def _zoom(self) -> None:
        self._content.setMaximumWidth(theme.px(WIDTH))
