"""Where a message is written: its text and attachments, what they will cost, and Send."""

from __future__ import annotations

from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QEvent, QMimeData, QObject, QRectF, QTimer, Signal
from PySide6.QtGui import QMouseEvent, QPainter, QPaintEvent, QPen, QTextCursor
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from radeonchat.app.composer.costs import DraftCosts
from radeonchat.app.composer.files import DraftFiles
from radeonchat.chat import ChatSession, Draft
from radeonchat.ui.actions import Actions
from radeonchat.ui.background import RuntimeBridge, on_gui_thread
from radeonchat.ui.composer.advice import Advice
from radeonchat.ui.composer.message_box import MessageBox
from radeonchat.ui.composer.meter import ContextMeter
from radeonchat.ui.composer.think_button import ThinkButton
from radeonchat.ui.look import theme
from radeonchat.ui.widgets import IconButton, SmallButton, column, literal, row, set_role

if TYPE_CHECKING:
    from radeonchat.runtime import State
    from radeonchat.ui.composer.attachment_strip import AttachmentStrip
    from radeonchat.ui.tools import ToolPicker

_COUNT_DELAY_MS = 300


class Composer(QWidget):
    files_given = Signal(object)  # list[Path]
    action_clicked = Signal(str)  # as on a banner

    def __init__(self, session: ChatSession, bridge: RuntimeBridge, actions: Actions) -> None:
        super().__init__()
        self._session, self._bridge, self._actions = session, bridge, actions
        post = on_gui_thread(self, lambda call: call())
        self.files = DraftFiles(session, post, self._draft_changed)
        self.costs = DraftCosts(session, post, self.refresh)
        self.box = MessageBox()
        self.box.textChanged.connect(self._typed)
        self.box.submitted.connect(self.send)
        self.box.files_given.connect(self.files_given)
        self.box.long_text_pasted.connect(self.files.attach_text)
        self.box.picture_given.connect(self.files.attach_picture)
        self.box.installEventFilter(self)
        self.setFocusProxy(self.box)
        self.advice = Advice(session, self.costs, bridge)
        self.advice.action_clicked.connect(self.action_clicked)
        self.preset = SmallButton("chat-centered-text", "Preset: system prompt and sampling")
        self.preset.setMenu(menu := QMenu(self))
        self.preset.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        menu.aboutToShow.connect(self._fill_presets)
        self.think = ThinkButton(session)
        self.meter = ContextMeter()
        self.meter.clicked.connect(actions.gpu_panel.trigger)
        self.send_button = IconButton("arrow-up-bold", "Send", self._send_or_stop)
        set_role(self.send_button, "primary")
        self._pause = QTimer(self, singleShot=True, interval=_COUNT_DELAY_MS)
        self._pause.timeout.connect(self.costs.count)
        self._buttons = row(actions.button(actions.attach), self.preset, self.think, spacing=4)
        text = row(self.box)
        text.setContentsMargins(4, 0, 0, 0)
        tools = row(self._buttons, None, self.meter, self.send_button, spacing=4)
        self._column = column(self.advice, text, tools, spacing=4, margin=8)
        self.setLayout(self._column)

    @cached_property
    def strip(self) -> AttachmentStrip:
        from radeonchat.ui.composer.attachment_strip import AttachmentStrip

        strip = AttachmentStrip(self.files, self.costs, self._session.history.blob)
        self._column.insertWidget(0, strip)
        return strip

    @cached_property
    def tool_picker(self) -> ToolPicker:
        from radeonchat.ui.tools import ToolPicker

        picker = ToolPicker(self._session)
        self._buttons.addWidget(picker)
        return picker

    def send(self) -> None:
        """During a reply, the message waits its turn."""
        if not self.files.pending:
            self._session.send()

    def attach(self, paths: list[Path]) -> None:
        self.files.attach(paths)

    def attach_mime(self, data: QMimeData) -> None:
        """What was dropped, if `can_attach` holds for it."""
        self.box.insertFromMimeData(data)

    def show_draft(self) -> None:
        text = self._session.chat.draft.text
        if text != self.box.text():
            self.box.setPlainText(text)
            self.box.moveCursor(QTextCursor.MoveOperation.End)
        self._draft_changed()

    def show_state(self, state: State) -> None:
        context = self.costs.context
        if state.loaded or state.phase == "idle":
            context = self._bridge.runtime.context or None
        self.costs.follow_model(context, is_loaded=state.loaded is not None)
        self.refresh()

    def refresh(self) -> None:
        session, pending = self._session, self.files.pending
        draft = session.chat.draft
        look = ("stop-fill", "Stop (Esc)") if session.busy else ("arrow-up-bold", "Send (Enter)")
        self.send_button.set_icon(*look, "on_accent")
        self.send_button.setEnabled(session.busy or not (draft.empty or pending))
        self.preset.setText(literal(f" {(session.preset or 'Custom')[:24]}"))
        self.think.refresh()
        self.advice.refresh()
        # These two are made when first needed, which keeps the window's start quick.
        if session.toolbox.servers or session.chat.options.tools or "tool_picker" in vars(self):
            self.tool_picker.refresh()
        if draft.attachments or pending or "strip" in vars(self):
            self.strip.show_files(draft.attachments)
        self.show_use()

    @property
    def tokens_needed(self) -> int:
        """What the context must hold for the chat and its draft."""
        return self._session.used_tokens + self.costs.tokens

    def show_use(self) -> None:
        self.meter.show_use(self._session.used_tokens, self.costs.tokens, self.costs.context)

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

    def _fill_presets(self) -> None:
        menu = self.preset.menu()
        menu.clear()
        for name in self._session.history.presets:
            action = menu.addAction(literal(name), partial(self._session.use_preset, name))
            if name == self._session.preset:
                action.setIcon(theme.icon("check"))
        menu.addSeparator()
        menu.addAction(self._actions.chat_panel)
