"""Where a message is written: its text and attachments, what they will cost, and Send."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace
from PySide6.QtCore import QEvent, QObject, QRectF, Qt, QTimer, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QTextCursor
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from radeonchat.base.findings import Finding
from radeonchat.chat import (
    Attachment,
    Chat,
    ChatSession,
    Draft,
    has_reasoning_switch,
    pasted_attachment,
    read_attachment,
)
from radeonchat.ui import theme
from radeonchat.ui.background import run_in_background, when_done
from radeonchat.ui.composer.attachment_strip import AttachmentStrip
from radeonchat.ui.composer.message_box import MessageBox
from radeonchat.ui.composer.meter import ContextMeter
from radeonchat.ui.widgets import IconButton, column, literal, row, set_role, set_tooltip
from radeonchat.ui.window.actions import Actions
from radeonchat.ui.window.runtime_link import RuntimeLink

if TYPE_CHECKING:
    from radeonchat.runtime import State

MAX_ATTACHMENTS = 100
_COUNT_DELAY_MS = 300


class Composer(QWidget):
    files_given = Signal(object)  # list[Path]

    def __init__(self, session: ChatSession, link: RuntimeLink, actions: Actions) -> None:
        super().__init__()
        self._session, self._link, self._actions = session, link, actions
        self._context: int | None = None
        self._counter: object = None  # what the counts were made with
        self._counts: dict[str, int] = {}  # tokens, by text
        self._typed_tokens = 0
        self._counting = False
        self._reading: list[tuple[Chat, str, Callable[[], Attachment]]] = []
        self.box = MessageBox()
        self.box.textChanged.connect(self._typed)
        self.box.submitted.connect(self.send)
        self.box.files_given.connect(self.files_given)
        self.box.long_text_pasted.connect(self._attach_text)
        self.box.installEventFilter(self)
        self.setFocusProxy(self.box)
        self.strip = AttachmentStrip()
        self.strip.removed.connect(self._detach)
        self.preset = _small_button("chat-centered-text", "Preset: system prompt and sampling")
        self.preset.setMenu(menu := QMenu(self))
        self.preset.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu.aboutToShow.connect(self._fill_presets)
        self.think = _small_button("lightbulb", "Let the model reason before it answers: better, but slower")
        self.think.setCheckable(True)
        set_role(self.think, "switch")
        self.think.hide()
        self.think.clicked.connect(lambda on: session.set_options(replace(session.chat.options, thinking=on)))
        self.meter = ContextMeter()
        self.meter.clicked.connect(actions.gpu_panel.trigger)
        self.send_button = IconButton("arrow-up-bold", "Send", self._send_or_stop)
        set_role(self.send_button, "primary")
        self._pause = QTimer(self, singleShot=True, interval=_COUNT_DELAY_MS)
        self._pause.timeout.connect(self._count)
        attach = actions.button(actions.attach)
        tools = row(attach, self.preset, self.think, None, self.meter, self.send_button, spacing=4)
        text = row(self.box)
        text.setContentsMargins(4, 0, 0, 0)
        self.setLayout(column(self.strip, text, tools, spacing=4, margin=8))

    def send(self) -> None:
        if not self._being_read():
            self._session.send()

    def attach(self, paths: list[Path]) -> None:
        if len(paths) + len(self._session.chat.draft.attachments) + len(self._being_read()) > MAX_ATTACHMENTS:
            title = f"A message can carry at most {MAX_ATTACHMENTS} files."
            return self._session.history.report(Finding("too_many_attachments", title, "Choose fewer."))
        for path in paths:
            self._attach(path.name, partial(read_attachment, path))

    def show_draft(self) -> None:
        text = self._session.chat.draft.text
        if text != self.box.text():
            self._typed_tokens = 0
            self.box.setPlainText(text)
            self.box.moveCursor(QTextCursor.MoveOperation.End)
        self._draft_changed()

    def show_state(self, state: State) -> None:
        self.think.setVisible(has_reasoning_switch(state))
        counter = (state.model and state.model.path, state.loaded is None)
        if counter != self._counter:
            self._counter, self._counts = counter, {}
            self._pause.start()
        if state.loaded:
            self._context = state.loaded.placement.context
        elif state.phase == "idle":
            self._context = plan.context if (plan := self._link.runtime.preview(state.options)) else None
        self.refresh()

    def refresh(self) -> None:
        session, reading = self._session, self._being_read()
        draft, options = session.chat.draft, session.chat.options
        look = ("stop-fill", "Stop (Esc)") if session.busy else ("arrow-up-bold", "Send (Enter)")
        self.send_button.set_icon(*look, "on_accent")
        self.send_button.setEnabled(session.busy or not (draft.empty or reading))
        self.preset.setText(literal(f" {(session.preset or 'Custom')[:24]}"))
        thinking = options.thinking is not False
        self.think.setChecked(thinking)
        self.think.setText(" Think" if thinking else " Think: off")
        self.think.setIcon(
            theme.icon("lightbulb-fill", "accent") if thinking else theme.icon("lightbulb", "muted")
        )
        costs = [(attachment.name, self._cost(attachment)) for attachment in draft.attachments]
        self.strip.show_files(costs, reading)
        self.show_use()

    @property
    def tokens_needed(self) -> int:
        """What the context must hold for the chat and its draft."""
        return self._session.used_tokens + self._draft_tokens()

    def show_use(self) -> None:
        self.meter.show_use(self._session.used_tokens, self._draft_tokens(), self._context)

    def _draft_tokens(self) -> int:
        attachments = self._session.chat.draft.attachments
        return self._typed_tokens + sum(self._counts.get(item.text, 0) for item in attachments)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() in (QEvent.Type.FocusIn, QEvent.Type.FocusOut):
            self.update()
        return False

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.box.setFocus()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(QPen(theme.colour("accent" if self.box.hasFocus() else "outline"), 1))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 14, 14)

    def _send_or_stop(self) -> None:
        (self._session.stop if self._session.busy else self.send)()

    def _typed(self) -> None:
        self._session.set_draft(Draft(self.box.text(), self._session.chat.draft.attachments))
        self._draft_changed()

    def _draft_changed(self) -> None:
        self.refresh()
        self._pause.start()

    def _being_read(self) -> list[str]:
        return [name for chat, name, _ in self._reading if chat.id == self._session.chat.id]

    def _attach_text(self, text: str) -> None:
        self._attach("Pasted text", partial(pasted_attachment, text))

    def _attach(self, name: str, read: Callable[[], Attachment]) -> None:
        self._reading.append((self._session.chat, name, read))
        self.refresh()
        if len(self._reading) == 1:
            run_in_background(self, read, self._read, self._read)

    def _read(self, outcome: Attachment | Finding) -> None:
        """Files are read one by one, so they keep their order."""
        chat, _, _ = self._reading.pop(0)
        if self._reading:
            run_in_background(self, self._reading[0][2], self._read, self._read)
        if isinstance(outcome, Finding):
            self._session.history.report(outcome)
        else:
            self._session.attach(chat, outcome)
        self.refresh()

    def _detach(self, number: int) -> None:
        draft = self._session.chat.draft
        self._session.set_draft(
            Draft(draft.text, draft.attachments[:number] + draft.attachments[number + 1 :])
        )
        self.refresh()

    def _count(self) -> None:
        """One text at a time, so that counting never piles up in front of a reply."""
        if self._counting:
            return
        draft = self._session.chat.draft
        texts = [attachment.text for attachment in draft.attachments] + [draft.text]
        self._counts = {"": 0} | {text: self._counts[text] for text in texts if text in self._counts}
        self._typed_tokens = self._counts.get(draft.text, self._typed_tokens)
        self.refresh()
        if (text := next((text for text in texts if text not in self._counts), None)) is None:
            return
        counts, self._counting = self._counts, True

        def counted(tokens: int) -> None:
            counts[text], self._counting = tokens, False
            self._count()

        def failed(_: Finding) -> None:
            self._counting = False

        def cancelled() -> None:
            self._counting = False
            self._pause.start()

        when_done(self, self._link.runtime.count_tokens(text), counted, failed, cancelled)

    def _cost(self, attachment: Attachment) -> str:
        if (tokens := self._counts.get(attachment.text)) is None:
            return "Counting…"
        return f"{tokens:,} tokens" if self._link.state.loaded else f"about {tokens:,} tokens"

    def _fill_presets(self) -> None:
        menu = self.preset.menu()
        menu.clear()
        for name in self._session.history.presets:
            action = menu.addAction(literal(name), partial(self._session.use_preset, name))
            if name == self._session.preset:
                action.setIcon(theme.icon("check"))
        menu.addSeparator()
        menu.addAction(self._actions.chat_panel)


def _small_button(icon: str, name: str) -> QToolButton:
    widget = QToolButton()
    widget.setIcon(theme.icon(icon, "muted"))
    widget.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
    widget.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    widget.setCursor(Qt.CursorShape.PointingHandCursor)
    widget.setAccessibleDescription(name)
    set_tooltip(widget, name)
    set_role(widget, "fold")
    return widget
