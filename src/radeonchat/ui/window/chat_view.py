"""The middle of the window: the conversation, its banners and the composer."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QWidget

from radeonchat.base.settings import SettingsStore
from radeonchat.chat import Change, ChatSession
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge
from radeonchat.ui.composer.composer import Composer
from radeonchat.ui.header.phases import wait_of
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import column, empty_state, row, set_surface
from radeonchat.ui.window.banners import Banners, QueuedBar, UndoBar
from radeonchat.ui.window.new_chat_page import NewChatPage

if TYPE_CHECKING:
    from radeonchat.runtime import State
    from radeonchat.ui.tools import ConsentCard
    from radeonchat.ui.transcript import FindBar, Transcript

COLUMN_WIDTH = 760


class ChatView(QWidget):
    """Its pages are built, and their code imported, when they are first shown."""

    model_chosen = Signal(object)  # Path
    model_to_adjust = Signal(object)  # Path

    def __init__(
        self, bridge: RuntimeBridge, settings: SettingsStore, session: ChatSession, actions: Actions
    ) -> None:
        super().__init__()
        self._bridge, self._settings, self._session = bridge, settings, session
        self._actions = actions
        self._expects_model = True
        self._transcript_chat = ""
        self.pages = QStackedWidget()
        self.pages.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)  # banners come first
        self.banners = Banners()
        self.undo_bar = UndoBar(actions.undo_delete)
        self.queued_bar = QueuedBar(self._unqueue)
        self.composer = Composer(session, bridge, actions)
        self.composer.box.up_while_empty.connect(self._edit_last)
        self.composer.box.paged.connect(self._scroll)
        self._bottom = QWidget()
        self._consent: ConsentCard | None = None
        self._bars = column(self.banners, self.undo_bar, self.queued_bar, self.composer)
        self._bottom.setLayout(self._bars)
        centred = row(None, spacing=0)
        centred.addWidget(self._bottom, 1000)
        centred.addStretch(1)
        centred.setContentsMargins(24, 8, 24, 16)
        self._find_bar: FindBar | None = None
        self._column = layout = column(spacing=0)
        layout.addWidget(self.pages, 1)
        layout.addLayout(centred)
        self.setLayout(layout)
        theme.changed.connect(self._zoom)
        self._zoom()

    @cached_property
    def transcript(self) -> Transcript:
        from radeonchat.ui.transcript import Transcript

        transcript, session = Transcript(self._session.call_of, self._session.history.blob), self._session
        transcript.set_markdown(self._settings.current.render_markdown)
        transcript.edited.connect(session.edit)
        transcript.editing_ended.connect(self.composer.setFocus)
        transcript.regenerate.connect(session.regenerate)
        transcript.resume.connect(session.resume)
        transcript.switch_branch.connect(session.switch_branch)
        transcript.fork.connect(session.fork)
        transcript.delete.connect(session.delete_message)
        self.pages.addWidget(transcript)
        return transcript

    @property
    def find_bar(self) -> FindBar:
        if self._find_bar is None:
            from radeonchat.ui.transcript import FindBar

            self._find_bar = FindBar(self.transcript)
            self._find_bar.closed.connect(self.composer.setFocus)
            self._column.insertWidget(0, self._find_bar)
        return self._find_bar

    def end_search(self) -> bool:
        """Clears the highlights, and says whether the find bar was open."""
        if was_open := bool(self._find_bar and self._find_bar.isVisible()):
            self.find_bar.dismiss()
        elif self._transcript_chat:
            self.transcript.mark()
        return was_open

    @cached_property
    def new_chat_page(self) -> NewChatPage:
        page = NewChatPage()
        page.sample_chosen.connect(self._use_sample)
        self.pages.addWidget(page)
        return page

    @cached_property
    def welcome(self) -> QWidget:
        from radeonchat.ui.models import Welcome

        welcome = Welcome(self._bridge, self._settings)
        welcome.model_chosen.connect(self.model_chosen)
        welcome.model_to_adjust.connect(self.model_to_adjust)
        welcome.open_file_wanted.connect(self._actions.open_model.trigger)
        welcome.engine.warned.connect(self._session.history.report)
        welcome.doctor_wanted.connect(self._actions.doctor.trigger)
        self.pages.addWidget(welcome)
        return welcome

    def expect_model(self, expected: bool) -> None:
        """While a model is on its way, an empty chat does not offer to get one."""
        self._expects_model = expected
        self._choose_page()

    @cached_property
    def drop_hint(self) -> QWidget:
        hint = empty_state(
            "file-arrow-down",
            "Drop documents, pictures or folders to attach them, or a GGUF model to load it.",
        )
        set_surface(hint, "info")
        hint.setParent(self)
        return hint

    def show_drop_hint(self) -> None:
        self.drop_hint.setGeometry(self.rect().adjusted(8, 8, -8, -8))
        self.drop_hint.raise_()
        self.drop_hint.show()

    def regions(self) -> list[QWidget]:
        return [self, self.pages, self._bottom, self.composer]

    def switch_focus(self) -> None:
        (self.transcript if self.composer.box.hasFocus() else self.composer).setFocus()

    def show_markdown(self, formatted: bool) -> None:
        self.transcript.set_markdown(formatted)

    def show_change(self, change: Change) -> None:
        session = self._session
        if change & Change.REPLY:
            self.transcript.update_message(session.messages[-1])
            self.composer.show_use()
        if change & (Change.OPENED | Change.MESSAGES):
            self._show_messages()
        if change != Change.REPLY:
            self._show_consent()
        if change & Change.ACTIVITY and session.busy:
            self._show_wait(self._bridge.state)
        if change & Change.DRAFT:
            self.queued_bar.show_draft(session.chat.queued)
            self.composer.show_draft()
        if change & Change.OPENED:
            self.composer.box.document().clearUndoRedoStacks()
        if change & (Change.MESSAGES | Change.OPTIONS | Change.PRESETS | Change.TOOLS):
            self.composer.refresh()

    def show_state(self, state: State) -> None:
        self.composer.show_state(state)
        self._choose_page()
        self._show_wait(state)

    def _show_messages(self) -> None:
        session = self._session
        self._choose_page()
        same_chat = self._transcript_chat == session.chat.id and bool(session.messages)
        if not same_chat:
            self.end_search()
        if not session.messages:
            self._transcript_chat = ""
            return
        self._transcript_chat = session.chat.id
        (self.transcript.update_messages if same_chat else self.transcript.set_messages)(
            tuple(session.messages)
        )
        self.transcript.set_busy(session.busy)
        self._show_wait(self._bridge.state)
        if self._find_bar and self._find_bar.isVisible():
            self._find_bar.recount()
        elif same_chat and session.busy:
            self.transcript.mark()  # what a search of all chats left behind

    def _show_wait(self, state: State) -> None:
        if activity := self._session.activity:
            self.transcript.set_waiting(*wait_of(activity, state, others=len(self._session.writing) > 1))

    def _show_consent(self) -> None:
        if self._consent is None and self._session.approval:
            from radeonchat.ui.tools import ConsentCard

            self._consent = ConsentCard(self._session)
            self._bars.insertWidget(self._bars.indexOf(self.composer), self._consent)
        if self._consent:
            self._consent.refresh()

    def _unqueue(self) -> None:
        self._session.unqueue()
        self.composer.setFocus()

    def _choose_page(self) -> None:
        if self._session.messages:
            self.pages.setCurrentWidget(self.transcript)
        elif self._session.restoring:
            return
        elif self._expects_model or self._bridge.state.model:
            self.pages.setCurrentWidget(self.new_chat_page)
        else:
            self.pages.setCurrentWidget(self.welcome)

    def _edit_last(self) -> None:
        if self._session.messages:
            self.transcript.edit_last()

    def _scroll(self, step: int) -> None:
        if self._session.messages:
            self.transcript.scroll_page(step)

    def _use_sample(self, prompt: str) -> None:
        typed = not self._session.chat.draft.empty
        self.composer.box.insertPlainText(prompt)
        if not typed:
            self.composer.send()
        self.composer.setFocus()

    def _zoom(self) -> None:
        self._bottom.setMaximumWidth(theme.px(COLUMN_WIDTH))
